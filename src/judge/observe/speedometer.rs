//! Measures a server's speed as a user meets it, on real text and as often as is needed.

use std::time::Instant;

use super::PROSE;
use crate::judge::settings::SpeedSettings;
use crate::judge::speeds::{Speeds, Test};
use crate::server::client::{RequestError, ServerClient};
use crate::server::workload::Purpose;

const PROMPT: usize = 2048;
const GENERATED: usize = 128;
/// Unless told otherwise, the prompt comes after half of the context, but after no more tokens than this.
const DEEPEST: usize = 8192;
/// A draft gains most on text that only has to be copied, so the prompt ends by asking for something new.
const TOPICS: [&str; 7] = [
    "a robot that learns to cook",
    "the first city on Mars",
    "a detective who is afraid of cats",
    "an expedition to the deep sea",
    "a violin that was lost on a train",
    "two rival inventors",
    "a dragon that keeps a library",
];

#[derive(Debug, thiserror::Error)]
pub enum SpeedError {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("its context of {context} tokens has no room for a depth of {depth}")]
    NoRoom { context: usize, depth: usize },
    #[error("it reported no speed")]
    NoSpeed,
}

/// It serves one load of a server.
#[derive(Default)]
pub struct Speedometer {
    /// There is none before the first run.
    context: Option<usize>,
    prose: Vec<u32>,
    /// The depth to which the server's cache is filled already.
    filled: Option<usize>,
    /// Each run reads from another place in the prose, since the server would reuse a prompt that it knows.
    place: usize,
}

impl Speedometer {
    pub fn run(
        &mut self,
        client: &ServerClient,
        settings: &SpeedSettings,
    ) -> Result<Speeds, SpeedError> {
        let context = match self.context {
            Some(context) => context,
            None => self.warm_up(client, settings)?,
        };
        if client.purpose != Purpose::Chat {
            return self.read_passages(client);
        }
        if settings.depths.is_empty() {
            return self.read_and_write(client, context, DEEPEST.min(rounded(context) / 2));
        }
        let mut speeds = Speeds::new();
        for depth in &settings.depths {
            speeds.extend(self.read_and_write(client, context, *depth as usize)?);
        }
        Ok(speeds)
    }

    /// The first request pays for things that no later one does. This gives the size of the context.
    fn warm_up(
        &mut self,
        client: &ServerClient,
        settings: &SpeedSettings,
    ) -> Result<usize, SpeedError> {
        let context = client.context()?.min(settings.largest_context);
        self.context = Some(context);
        self.prose = client.tokenize(PROSE)?;
        // The service may still hold the prompts of an earlier night.
        self.place = jiff::Timestamp::now().subsec_microsecond().unsigned_abs() as usize;
        if client.purpose == Purpose::Chat {
            client.complete(&self.fresh_prose(64.min(context / 4)), 4)?;
        } else {
            self.read_passages(client)?;
        }
        Ok(context)
    }

    fn read_and_write(
        &mut self,
        client: &ServerClient,
        context: usize,
        depth: usize,
    ) -> Result<Speeds, SpeedError> {
        let generated = GENERATED.min(rounded(context) / 8);
        let length = PROMPT.min(rounded(context) / 4);
        if depth + length + generated >= context {
            return Err(SpeedError::NoRoom { context, depth });
        }
        let mut prompt: Vec<_> = self.prose.iter().copied().cycle().take(depth).collect();
        if depth > 0 && self.filled != Some(depth) {
            client.complete(&prompt, 1)?;
        }
        self.filled = Some(depth);

        let topic = TOPICS[self.place % TOPICS.len()];
        let task = format!("\n\nNow for something else. Write a long story about {topic}.\n\n");
        let mut task = client.tokenize(&task)?;
        // In a very small context, half of the prompt must still be new to the server.
        task.drain(..task.len().saturating_sub(length / 2));
        prompt.extend(self.fresh_prose(length - task.len()));
        prompt.extend(task);
        let timings = client.complete(&prompt, generated)?;

        let test = |n_prompt: usize, n_gen: usize| Test {
            n_prompt: n_prompt as u32,
            n_gen: n_gen as u32,
            n_depth: depth as u32,
        };
        Ok(vec![
            (test(length, 0), positive(timings.prompt_per_second)?),
            (test(0, generated), positive(timings.predicted_per_second)?),
        ])
    }

    fn fresh_prose(&mut self, length: usize) -> Vec<u32> {
        self.place += 101;
        let start = self.place % self.prose.len().max(1);
        let tokens = self.prose.iter().copied().cycle();
        tokens.skip(start).take(length).collect()
    }

    /// A server for embeddings or ranking writes nothing, and reports no times.
    fn read_passages(&mut self, client: &ServerClient) -> Result<Speeds, SpeedError> {
        self.place += 1;
        // A line of the prose fits into any micro-batch. The number in front makes it new to the server.
        let lines = PROSE.lines().filter(|line| !line.is_empty()).take(16);
        let passages: Vec<_> = lines
            .map(|line| format!("{}. {line:.100}", self.place))
            .collect();
        let passages: Vec<_> = passages.iter().map(String::as_str).collect();
        let query = format!("{}. What happens in spring?", self.place);
        let start = Instant::now();
        let tokens = client
            .likeness(&query, &passages, client.limit)?
            .tokens_read;
        let speed = positive(Some(tokens / start.elapsed().as_secs_f64()))?;
        let test = Test {
            n_prompt: passages.len() as u32,
            n_gen: 0,
            n_depth: 0,
        };
        Ok(vec![(test, speed)])
    }
}

/// The power of two at or below it. A server that fits its context to the free memory gets another size at each start.
fn rounded(context: usize) -> usize {
    1 << context.max(1).ilog2()
}

fn positive(figure: Option<f64>) -> Result<f64, SpeedError> {
    figure
        .filter(|speed| *speed > 0.0)
        .ok_or(SpeedError::NoSpeed)
}
