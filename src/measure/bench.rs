//! Runs llama-bench with the user's model, and reads the speeds that it prints.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::FailedRun;
use super::help::Help;
use super::model_args::{
    CONTEXT, FIT, FIT_TARGET, GPU_LAYERS, LeftOut, MODEL, ModelArgs, PLACEMENT,
};
use crate::context::Context;
use crate::process::{Failure, Finished};
use crate::runtime::Runtime;
use crate::types::{Check, text};

pub const PROGRAM: &str = "llama-bench";
const PROMPT_LENGTH: &[&str] = &["-p", "--n-prompt"];

/// One thing that llama-bench measures, in its own keys.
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

pub struct Bench {
    pub program: PathBuf,
    pub runtime: Runtime,
    pub arguments: Vec<String>,
}

impl Bench {
    pub fn run(&self, limit: Duration) -> std::io::Result<Result<Speeds, FailedRun>> {
        let finished = self
            .runtime
            .job(&self.program, limit)
            .args(&self.arguments)
            .run()?;
        let speeds = finished
            .success()
            .and_then(|()| speeds(&finished).ok_or_else(|| Failure::own("it printed no result")));
        Ok(speeds.map_err(|failure| FailedRun {
            failure,
            log: finished.output(),
        }))
    }
}

pub fn arguments(
    cx: &Context,
    check: &Check,
    help: &Help,
    model: &Path,
    devices: Option<&str>,
    left_out: &mut LeftOut,
) -> Vec<String> {
    let mut arguments = test_arguments(cx, check, help, left_out);
    arguments.force(MODEL, &model.to_string_lossy());
    arguments.force(&["-o", "--output"], "jsonl");
    if let Some(depths) = depths(check) {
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
    arguments
}

/// The user's arguments as llama-bench takes them, with defaults for the tests.
fn test_arguments(cx: &Context, check: &Check, help: &Help, left_out: &mut LeftOut) -> ModelArgs {
    let mut arguments = ModelArgs::parse(check.args.as_deref().unwrap_or_default());
    hint_at_depth(cx, check, &mut arguments);
    drop_the_servers_length_limit(&mut arguments);
    if help.lists(FIT_TARGET[0]) {
        fit_as_the_server_does(&mut arguments);
    }
    let mut arguments = arguments.fit(help, left_out);

    // A flag that is given twice makes two tests, so each default yields to the user's.
    arguments.default(PROMPT_LENGTH, "2048");
    arguments.default(&["-n", "--n-gen"], "128");
    arguments.default(&["-fa", "--flash-attn"], "1");
    arguments.default(&["-r", "--repetitions"], "2");
    arguments
}

/// The depths to ask for. An empty context is what llama-bench measures unasked.
fn depths(check: &Check) -> Option<&[u32]> {
    let depths = check.depths.as_deref()?;
    depths.iter().any(|depth| *depth > 0).then_some(depths)
}

/// llama-bench sizes its own context. What a long one costs shows only once it is filled.
fn hint_at_depth(cx: &Context, check: &Check, arguments: &mut ModelArgs) {
    if let Some(size) = arguments.value(CONTEXT)
        && size != "0"
        && depths(check).is_none()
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
    /// The server leaves this many MiB free.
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

fn speeds(finished: &Finished) -> Option<Speeds> {
    #[derive(Deserialize)]
    struct Line {
        #[serde(flatten)]
        test: Test,
        avg_ts: f64,
    }
    let mut speeds = Speeds::new();
    for line in finished.stdout.lines() {
        if let Ok(line) = serde_json::from_str::<Line>(line)
            && line.avg_ts > 0.0
        {
            speeds.push((line.test, line.avg_ts));
        }
    }
    (!speeds.is_empty()).then_some(speeds)
}
