//! Measures a server's speed as a user meets it, on real text and as often as is needed.

use std::time::Instant;

use serde::Deserialize;
use serde_json::json;

use super::PROSE;
use super::bench::{Speeds, Test};
use crate::server::client::ServerClient;
use crate::server::connection::RequestError;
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

#[derive(Deserialize)]
struct Timings {
    prompt_per_second: Option<f64>,
    predicted_per_second: Option<f64>,
}

pub struct Speedometer<'a> {
    client: &'a ServerClient,
    context: usize,
    depths: Vec<usize>,
    prose: Vec<u32>,
    /// The depth to which the server's cache is filled already.
    filled: Option<usize>,
    /// Each run reads from another place in the prose, since the server would reuse a prompt that it knows.
    place: usize,
}

impl<'a> Speedometer<'a> {
    pub fn new(client: &'a ServerClient, depths: Option<&[u32]>) -> Result<Self, SpeedError> {
        let context = client.context()?;
        let depths = match depths {
            Some(depths) => depths.iter().map(|depth| *depth as usize).collect(),
            None => vec![DEEPEST.min(rounded(context) / 2)],
        };
        let mut speedometer = Self {
            client,
            context,
            depths,
            prose: client.tokenize(PROSE)?,
            filled: None,
            // The service may still hold the prompts of an earlier night.
            place: jiff::Timestamp::now().subsec_microsecond().unsigned_abs() as usize,
        };
        // The first request pays for things that no later one does.
        if client.purpose == Purpose::Chat {
            let prompt = speedometer.fresh_prose(64.min(context / 4));
            speedometer.complete(&prompt, 4)?;
        } else {
            speedometer.read_passages()?;
        }
        Ok(speedometer)
    }

    pub fn run(&mut self) -> Result<Speeds, SpeedError> {
        if self.client.purpose != Purpose::Chat {
            return self.read_passages();
        }
        let mut speeds = Speeds::new();
        for depth in self.depths.clone() {
            speeds.extend(self.read_and_write_at(depth)?);
        }
        Ok(speeds)
    }

    fn read_and_write_at(&mut self, depth: usize) -> Result<Speeds, SpeedError> {
        let context = self.context;
        let generated = GENERATED.min(rounded(context) / 8);
        let length = PROMPT.min(rounded(context) / 4);
        if depth + length + generated >= context {
            return Err(SpeedError::NoRoom { context, depth });
        }
        let mut prompt: Vec<_> = self.prose.iter().copied().cycle().take(depth).collect();
        if depth > 0 && self.filled != Some(depth) {
            self.complete(&prompt, 1)?;
        }
        self.filled = Some(depth);

        let topic = TOPICS[self.place % TOPICS.len()];
        let task = format!("\n\nNow for something else. Write a long story about {topic}.\n\n");
        let mut task = self.client.tokenize(&task)?;
        // In a very small context, half of the prompt must still be new to the server.
        task.drain(..task.len().saturating_sub(length / 2));
        prompt.extend(self.fresh_prose(length - task.len()));
        prompt.extend(task);
        let timings = self.complete(&prompt, generated)?;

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

    /// The sampling stays the server's own, since it decides how much of a draft is kept.
    fn complete(&self, prompt: &[u32], length: usize) -> Result<Timings, RequestError> {
        let request = json!({
            "prompt": prompt,
            "n_predict": length,
            "ignore_eos": true,
            "cache_prompt": true,
            "id_slot": 0,
        });
        self.client.post("/completion", &request, "/timings")
    }

    /// A server for embeddings or ranking writes nothing, and reports no times.
    fn read_passages(&mut self) -> Result<Speeds, SpeedError> {
        self.place += 1;
        // A line of the prose fits into any micro-batch. The number in front makes it new to the server.
        let lines = PROSE.lines().filter(|line| !line.is_empty()).take(16);
        let passages: Vec<_> = lines
            .map(|line| format!("{}. {line:.100}", self.place))
            .collect();
        let (path, request) = if self.client.purpose == Purpose::Ranking {
            let query = format!("{}. What happens in spring?", self.place);
            (
                "/v1/rerank",
                json!({ "query": query, "documents": passages }),
            )
        } else {
            ("/v1/embeddings", json!({ "input": passages }))
        };
        let start = Instant::now();
        let tokens: f64 = self.client.post(path, &request, "/usage/prompt_tokens")?;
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
