//! llama-bench on two builds in turn, and what can be concluded from that.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::help::Help;
use super::model_args::{
    CONTEXT, FIT, FIT_TARGET, GPU_LAYERS, LeftOut, MODEL, ModelArgs, PLACEMENT,
};
use crate::context::Context;
use crate::error::Result;
use crate::gates::{CheckError, time_limit};
use crate::model::{Check, Settings, text};
use crate::process::Finished;
use crate::runtime::Runtime;
use crate::store::Build;

pub const PROGRAM: &str = "llama-bench";
const PROMPT_LENGTH: &[&str] = &["-p", "--n-prompt"];

/// In llama-bench's own keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Test {
    pub n_gen: u32,
    #[serde(default)]
    pub n_depth: u32,
    pub n_prompt: u32,
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at depth {}", self.kind(), self.n_depth)
    }
}

impl Test {
    pub fn kind(&self) -> &'static str {
        if self.n_gen == 0 {
            "prompt"
        } else {
            "generation"
        }
    }
}

/// Tokens a second.
pub type Speeds = Vec<(Test, f64)>;

pub fn rounds(check: &Check) -> u32 {
    // One round would show no noise at all.
    check.rounds.map_or(3, |rounds| rounds.get().max(2))
}

pub struct Runner {
    program: PathBuf,
    runtime: Runtime,
    arguments: Vec<String>,
    limit: Duration,
}

impl Runner {
    /// `devices` is a list with commas. Without one, llama-bench takes every device.
    pub fn new(
        cx: &Context,
        build: &Build,
        settings: &Settings,
        model: &Path,
        devices: Option<&str>,
        left_out: &mut LeftOut,
    ) -> Result<Self> {
        let program = build
            .program(PROGRAM)
            .ok_or_else(|| CheckError::NoBench(build.variant.clone()))?;
        let check = &settings.check;
        let runtime = Runtime::new(cx, build, &settings.env)?;
        let limit = time_limit(check);
        let help = Help::of(&program, &runtime, limit)?;

        let mut arguments = ModelArgs::parse(check.args.as_deref().unwrap_or_default());
        hint_at_depth(cx, check, &mut arguments);
        drop_the_servers_length_limit(&mut arguments);
        if help.lists(FIT_TARGET[0]) {
            fit_as_the_server_does(&mut arguments);
        }
        let mut arguments = arguments.fit(&help, left_out);

        // A flag that is given twice makes two tests, so each default yields to the user's.
        arguments.default(PROMPT_LENGTH, "2048");
        arguments.default(&["-n", "--n-gen"], "128");
        arguments.default(&["-fa", "--flash-attn"], "1");
        arguments.default(&["-r", "--repetitions"], "2");
        arguments.force(MODEL, &model.to_string_lossy());
        arguments.force(&["-o", "--output"], "jsonl");
        if let Some(depths) = check
            .depths
            .as_ref()
            .filter(|depths| depths.iter().any(|depth| *depth > 0))
        {
            arguments.force(&["-d", "--n-depth"], &text::join(depths, ","));
        }
        if let Some(devices) = devices {
            arguments.force(&["-dev", "--device"], &devices.replace(',', "/"));
        }
        let mut arguments = arguments.words();
        // Without this it keeps to itself why a model did not load, and a busy GPU would look like a bad build.
        if help.lists("--verbose") {
            arguments.push("--verbose".into());
        }
        Ok(Self {
            program,
            runtime,
            arguments,
            limit,
        })
    }

    pub fn run(&self) -> std::io::Result<Finished> {
        self.runtime
            .job(&self.program, self.limit)
            .args(&self.arguments)
            .run()
    }
}

/// llama-bench sizes its own context. What a long one costs shows only once it is filled.
fn hint_at_depth(cx: &Context, check: &Check, arguments: &mut ModelArgs) {
    if let Some(size) = arguments.value(CONTEXT).filter(|size| *size != "0")
        && check.depths.iter().flatten().all(|depth| *depth == 0)
    {
        cx.progress.warn(format!(
            "`-c` does not reach llama-bench; to measure with a full context, add `--depth {size}`"
        ));
    }
    arguments.remove(CONTEXT);
}

/// To the server `-n` is only a limit, and llama-bench would generate that many tokens in every run.
fn drop_the_servers_length_limit(arguments: &mut ModelArgs) {
    // The server has no `-p`, so whoever gives one is speaking to llama-bench.
    if !arguments.has(PROMPT_LENGTH) {
        arguments.remove(&["-n", "--predict", "--n-predict"]);
    }
}

/// The server fits a model into the GPU unless it is told where things go. llama-bench does so only when asked, and
/// then discards what it was told.
fn fit_as_the_server_does(arguments: &mut ModelArgs) {
    /// In MiB.
    const SERVERS_MARGIN: &str = "1024";
    if matches!(arguments.value(GPU_LAYERS), Some("auto" | "-1")) {
        arguments.remove(GPU_LAYERS);
    }
    let is_placed_by_hand = PLACEMENT.iter().any(|flag| arguments.has(flag));
    if is_placed_by_hand || arguments.value(FIT) == Some("off") {
        arguments.remove(FIT_TARGET);
    } else {
        arguments.default(FIT_TARGET, SERVERS_MARGIN);
    }
    arguments.remove(FIT);
}

pub fn speeds(finished: &Finished) -> Option<Speeds> {
    #[derive(Deserialize)]
    struct Line {
        #[serde(flatten)]
        test: Test,
        avg_ts: f64,
    }
    let lines = finished
        .stdout
        .lines()
        .filter_map(|line| serde_json::from_str::<Line>(line).ok());
    let speeds: Speeds = lines
        .filter(|line| line.avg_ts > 0.0)
        .map(|line| (line.test, line.avg_ts))
        .collect();
    (!speeds.is_empty()).then_some(speeds)
}

/// One figure per run, for each test and side. Repetitions within a run share its luck, so they count as one.
#[derive(Default)]
pub struct Race(BTreeMap<Test, [Vec<f64>; 2]>);

#[derive(Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub test: Test,
    pub a: Spread,
    pub b: Spread,
    /// B against A, as a fraction.
    pub change: f64,
    /// The change that chance alone exceeds once in a hundred times.
    pub noise: f64,
    #[serde(rename = "tie")]
    pub is_tie: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub deviation: f64,
}

impl Spread {
    fn of(samples: impl ExactSizeIterator<Item = f64> + Clone) -> Self {
        let count = samples.len() as f64;
        let mean = samples.clone().sum::<f64>() / count;
        Self {
            mean,
            deviation: (samples.map(|sample| (sample - mean).powi(2)).sum::<f64>() / (count - 1.0))
                .sqrt(),
        }
    }
}

impl Race {
    /// Runs A B, B A, A B and so on, so that a GPU that warms up favours neither.
    pub fn run<E>(
        &mut self,
        rounds: u32,
        sides: [&dyn Fn() -> Result<Speeds, E>; 2],
    ) -> Result<(), E> {
        for side in (0..rounds).flat_map(|round| if round % 2 == 0 { [0, 1] } else { [1, 0] }) {
            for (test, speed) in sides[side]()? {
                self.0.entry(test).or_default()[side].push(speed);
            }
        }
        Ok(())
    }

    pub fn results(&self) -> Vec<Comparison> {
        let measured = self
            .0
            .iter()
            .filter(|(_, sides)| sides.iter().all(|samples| samples.len() > 1));
        measured
            .map(|(test, [a, b])| compare(*test, a, b))
            .collect()
    }
}

/// Student's t-test on the logarithms, since a speed's noise grows with the speed.
fn compare(test: Test, a: &[f64], b: &[f64]) -> Comparison {
    /// Two-sided at 99%, for 2, 3, 4 and more runs a side.
    const T: [f64; 9] = [9.92, 4.60, 3.71, 3.36, 3.17, 3.05, 2.98, 2.92, 2.88];
    /// Runs can agree better than their clock is worth.
    const LEAST_NOISE: f64 = 0.005;
    let [log_a, log_b] = [a, b].map(|samples| Spread::of(samples.iter().map(|speed| speed.ln())));
    let error = (log_a.deviation.powi(2) / a.len() as f64
        + log_b.deviation.powi(2) / b.len() as f64)
        .sqrt();
    let margin = (T[(a.len().min(b.len()) - 2).min(T.len() - 1)] * error).max(LEAST_NOISE);
    let [a, b] = [a, b].map(|samples| Spread::of(samples.iter().copied()));
    Comparison {
        test,
        a,
        b,
        change: b.mean / a.mean - 1.0,
        noise: margin.exp_m1(),
        is_tie: (log_b.mean - log_a.mean).abs() <= margin,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_change_is_real_in_quiet_runs_and_a_tie_in_noisy_ones() {
        let test = Test {
            n_gen: 0,
            n_depth: 0,
            n_prompt: 512,
        };
        let quiet = compare(test, &[99.0, 100.0, 101.0], &[79.0, 80.0, 81.0]);
        let noisy = compare(test, &[80.0, 100.0, 120.0], &[60.0, 80.0, 100.0]);
        assert_eq!((quiet.is_tie, noisy.is_tie), (false, true));
        assert!((quiet.change + 0.2).abs() < 1e-9 && (noisy.change + 0.2).abs() < 1e-9);
    }
}
