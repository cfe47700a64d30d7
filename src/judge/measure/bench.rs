//! Runs llama-bench with the user's model, and reads the speeds that it prints.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fit::{PLACEMENT, fit};
use super::{CheckSetup, Measured};
use crate::base::flags::ServerArgs;
use crate::base::process::{Failure, Finished};
use crate::base::types::{Check, text};
use crate::build::runtime::Runtime;
use crate::server::FailedRun;
use crate::server::help::Help;

pub const PROGRAM: &str = "llama-bench";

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

pub struct Bench<'a> {
    pub program: PathBuf,
    pub runtime: &'a Runtime,
    pub arguments: Vec<String>,
}

impl Bench<'_> {
    pub fn run(&self, limit: Duration) -> std::io::Result<Measured> {
        let finished = self
            .runtime
            .job(&self.program, limit)
            .args(&self.arguments)
            .run()?;
        let speeds = finished
            .success()
            .and_then(|()| speeds(&finished).ok_or_else(|| Failure::own("it printed no result")));
        Ok(match speeds {
            Ok(speeds) => Measured::Speeds(speeds),
            Err(failure) => Measured::Failed(FailedRun {
                failure,
                log: finished.output(),
            }),
        })
    }
}

pub fn arguments(setup: &CheckSetup, help: &Help) -> Vec<String> {
    let mut arguments = test_arguments(setup, help);
    if let Some(model) = &setup.workload.model {
        arguments.set("-m", &model.to_string_lossy());
    }
    arguments.set("-o", "jsonl");
    if let Some(depths) = depths(&setup.check) {
        arguments.set("-d", &text::join(depths, ","));
    }
    if let Some(devices) = setup.workload.value("--device") {
        arguments.set("-dev", &devices.replace(',', "/"));
    }
    let mut arguments = arguments.words();
    // Without this it keeps to itself why a model did not load, and a busy GPU would look like a bad build.
    if help.lists("--verbose") {
        arguments.push("--verbose".into());
    }
    arguments
}

/// The user's arguments as llama-bench takes them, with defaults for the tests.
fn test_arguments(setup: &CheckSetup, help: &Help) -> ServerArgs {
    let mut arguments = setup.workload.args.clone();
    // llama-bench sizes its own context, and takes no count of threads that means "all".
    arguments.remove("-c");
    if matches!(arguments.value("-t"), Some("-1" | "0")) {
        arguments.remove("-t");
    }
    drop_the_servers_length_limit(&mut arguments);
    if help.lists("-fitt") {
        fit_as_the_server_does(&mut arguments);
    }
    let mut arguments = fit(&arguments, help);

    // A flag that is given twice makes two tests, so each default yields to the user's.
    arguments.set_default("-p", "2048");
    arguments.set_default("-n", "128");
    arguments.set_default("-fa", "1");
    arguments.set_default("-r", "2");
    arguments
}

/// The depths to ask for. An empty context is what llama-bench measures unasked.
fn depths(check: &Check) -> Option<&[u32]> {
    let depths = check.depths.as_deref()?;
    depths.iter().any(|depth| *depth > 0).then_some(depths)
}

/// To the server `-n` is only a limit, and llama-bench would generate that many tokens in every run.
fn drop_the_servers_length_limit(arguments: &mut ServerArgs) {
    // The server has no `-p`, so whoever gives one is speaking to llama-bench.
    if !arguments.has("-p") {
        arguments.remove("-n");
    }
}

/// The server fits a model into the GPU unless it is told where things go. llama-bench does so only when asked, and
/// then discards what it was told.
fn fit_as_the_server_does(arguments: &mut ServerArgs) {
    /// The server leaves this many MiB free.
    const SERVERS_MARGIN: &str = "1024";
    if matches!(arguments.value("-ngl"), Some("auto" | "-1")) {
        arguments.remove("-ngl");
    }
    let is_placed_by_hand = PLACEMENT.iter().any(|flag| arguments.has(flag));
    if is_placed_by_hand || arguments.value("-fit") == Some("off") {
        arguments.remove("-fitt");
    } else {
        arguments.set_default("-fitt", SERVERS_MARGIN);
    }
    arguments.remove("-fit");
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
