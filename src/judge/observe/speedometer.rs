//! Measures a server's speed as a user meets it, on real text and as often as is needed.

use std::time::Instant;

use super::grading::is_garbage;
use super::{Breakdown, PROSE};
use crate::judge::Fault;
use crate::judge::settings::SpeedSettings;
use crate::judge::speeds::{Speeds, Test};
use crate::server::client::{Completion, RequestError, ServerClient, Timings};
use crate::server::workload::Purpose;

const PROMPT: usize = 2048;
const GENERATED: usize = 128;
const MOST_TRIES: usize = 3;
/// By default the depth is half of the context, but at most this many tokens.
const DEEPEST: usize = 8192;
/// The prompt ends by asking for a new story, since a draft model would be unusually fast on text that is only copied.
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

impl SpeedError {
    /// If the server has not crashed, but answers in a form that rocbake does not know, this blames
    /// rocbake and not the build.
    pub fn weigh(&self, breakdown: Breakdown) -> Breakdown {
        let is_another_form = matches!(
            self,
            Self::NoSpeed | Self::Request(RequestError::Unreadable(..))
        );
        if is_another_form && breakdown.fault == Fault::Broken {
            return Breakdown::outdated(&self.to_string());
        }
        breakdown
    }
}

#[derive(Default)]
pub struct Run {
    pub speeds: Speeds,
    pub is_garbled: bool,
}

/// A speedometer is valid for one load of a server.
#[derive(Default)]
pub struct Speedometer {
    /// The size of the context. `None` before the first run.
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
    ) -> Result<Run, SpeedError> {
        let context = match self.context {
            Some(context) => context,
            None => self.warm_up(client, settings)?,
        };
        if client.purpose != Purpose::Chat {
            let speeds = self.read_passages(client)?;
            return Ok(Run {
                speeds,
                is_garbled: false,
            });
        }
        if settings.depths.is_empty() {
            return self.read_and_write(client, context, DEEPEST.min(rounded(context) / 2));
        }
        let mut whole = Run::default();
        for depth in &settings.depths {
            let run = self.read_and_write(client, context, *depth as usize)?;
            whole.speeds.extend(run.speeds);
            whole.is_garbled |= run.is_garbled;
        }
        Ok(whole)
    }

    /// Sends a request that is not measured, since the first request has one-time costs.
    /// Returns the size of the context.
    fn warm_up(
        &mut self,
        client: &ServerClient,
        settings: &SpeedSettings,
    ) -> Result<usize, SpeedError> {
        let context = client.context()?.min(settings.largest_context);
        self.context = Some(context);
        self.prose = client.tokenize(PROSE)?;
        // Start at a random place in the prose, since the service may still have an earlier night's
        // prompts in its cache.
        self.place = jiff::Timestamp::now().subsec_microsecond().unsigned_abs() as usize;
        if client.purpose == Purpose::Chat {
            self.complete(client, &[], 64.min(context / 4), 4)?;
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
    ) -> Result<Run, SpeedError> {
        let generated = GENERATED.min(rounded(context) / 8);
        let length = PROMPT.min(rounded(context) / 4);
        if depth + length + generated >= context {
            return Err(SpeedError::NoRoom { context, depth });
        }
        let start: Vec<_> = self.prose.iter().copied().cycle().take(depth).collect();
        if depth > 0 && self.filled != Some(depth) {
            self.complete(client, &start, 0, 1)?;
        }
        self.filled = Some(depth);

        let completion = self.complete(client, &start, length, generated)?;
        let seconds = completion.time.as_secs_f64();
        let [prompt, generation] = match &completion.timings {
            Some(timings) => held_to_the_clock(timings, length, generated, seconds),
            None => {
                let reading = self.complete(client, &start, length, 1)?.time.as_secs_f64();
                // Give writing at least 1% of the time, so that its speed stays finite even if
                // reading seems to take it all.
                let writing = (seconds - reading).max(seconds / 100.0);
                [length as f64 / reading, generated as f64 / writing]
            }
        };
        let test = |n_prompt: usize, n_gen: usize| Test {
            n_prompt: n_prompt as u32,
            n_gen: n_gen as u32,
            n_depth: depth as u32,
        };
        Ok(Run {
            speeds: vec![
                (test(length, 0), positive(prompt)?),
                (test(0, generated), positive(generation)?),
            ],
            is_garbled: is_garbage(&completion.text),
        })
    }

    /// Has the server read `length` new tokens after `start`, and write on.
    ///
    /// Before b11063, the server refuses to return sampled text with one stray byte in it. A retry samples other text.
    fn complete(
        &mut self,
        client: &ServerClient,
        start: &[u32],
        length: usize,
        generated: usize,
    ) -> Result<Completion, RequestError> {
        let mut tries = 1;
        loop {
            let topic = TOPICS[self.place % TOPICS.len()];
            let task = format!("\n\nNow for something else. Write a long story about {topic}.\n\n");
            let mut task = client.tokenize(&task)?;
            // In a very small context, half of the prompt must still be new to the server.
            task.drain(..task.len().saturating_sub(length / 2));
            let prompt = [start, &self.fresh_prose(length - task.len()), &task].concat();
            match client.complete(&prompt, generated) {
                Err(RequestError::Refused(..)) if tries < MOST_TRIES => tries += 1,
                completion => return completion,
            }
        }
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
        let speed = positive(tokens / start.elapsed().as_secs_f64())?;
        let test = Test {
            n_prompt: passages.len() as u32,
            n_gen: 0,
            n_depth: 0,
        };
        Ok(vec![(test, speed)])
    }
}

/// Rounds down to a power of two. A server that fits its context to the free memory gets another size at each start.
fn rounded(context: usize) -> usize {
    1 << context.max(1).ilog2()
}

/// The speeds of reading and of writing. If the request took longer than the server reports, both are lowered to match.
fn held_to_the_clock(timings: &Timings, length: usize, generated: usize, seconds: f64) -> [f64; 2] {
    let reading = timings.prompt_n.unwrap_or(length as f64) / timings.prompt_per_second;
    let writing = generated as f64 / timings.predicted_per_second;
    let share = ((reading + writing) / seconds).min(1.0);
    [
        timings.prompt_per_second * share,
        timings.predicted_per_second * share,
    ]
}

fn positive(speed: f64) -> Result<f64, SpeedError> {
    if speed > 0.0 && speed.is_finite() {
        return Ok(speed);
    }
    Err(SpeedError::NoSpeed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_the_server_does_not_report_counts_all_the_same() {
        let timings = Timings {
            prompt_n: None,
            prompt_per_second: 1000.0,
            predicted_per_second: 100.0,
        };
        assert_eq!(held_to_the_clock(&timings, 1000, 100, 2.0), [1000.0, 100.0]);
        assert_eq!(held_to_the_clock(&timings, 1000, 100, 8.0), [250.0, 25.0]);
    }
}
