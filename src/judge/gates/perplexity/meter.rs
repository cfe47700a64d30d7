//! Runs one build's llama-perplexity with the user's model, and reads its figure.

use std::path::{Path, PathBuf};

use crate::base::flags::{self, Argument, ServerArgs};
use crate::base::process::{Finished, Job};
use crate::base::store::{Build, Scratch};
use crate::build::runtime::Runtime;
use crate::judge::gates::GateRunner;
use crate::judge::gates::error::GateError;
use crate::judge::measure::PROSE;
use crate::judge::measure::fit::{PLACEMENT, fit};
use crate::server::help::Help;

pub const PROGRAM: &str = "llama-perplexity";
const NO_FIGURE: &str = "no figure; is the text 2048 tokens long?";
const MOST_RUNS: u32 = 6;

/// With no device, these and the flags for placement can keep the program from starting.
const FOR_A_GPU: [&str; 6] = ["-sm", "-fit", "-fitt", "-mg", "--moe-cache-mib", "--device"];

/// The user's text, or else the built-in one, written into `scratch`.
fn text_file(gates: &GateRunner<'_>, scratch: &Path) -> Result<PathBuf, GateError> {
    let Some(text) = &gates.setup.check.text else {
        let text = scratch.join("text");
        // Any prose serves, since both figures come from the same text.
        fs_err::write(&text, PROSE)?;
        return Ok(text);
    };
    if !text.is_file() {
        let reason = format!("the text {} does not exist", text.display());
        return Err(GateError::CannotRun(reason));
    }
    Ok(text.clone())
}

fn arguments(gates: &GateRunner<'_>, help: &Help, model: &Path, text: &Path) -> ServerArgs {
    let fitted = fit(&gates.setup.workload.args, help);
    // The figure is a line of the log, which these would hide.
    let changes_the_log = |it: &&Argument| it.flag.starts_with("--log-") || it.is("--verbosity");
    let mut arguments: ServerArgs = fitted
        .iter()
        .filter(|it| !changes_the_log(it))
        .cloned()
        .collect();
    // Wrong output has shown only with a prompt that is longer than one micro-batch.
    arguments.set("-c", "1024");
    arguments.set("-ub", "256");
    arguments.set_default("--chunks", "2");
    arguments.set("-m", &model.to_string_lossy());
    arguments.set("-f", &text.to_string_lossy());
    arguments
}

pub struct Meter<'a> {
    gates: &'a GateRunner<'a>,
    program: PathBuf,
    runtime: Runtime,
    arguments: ServerArgs,
    /// It may hold the text.
    _scratch: Scratch,
}

impl<'a> Meter<'a> {
    pub fn new(gates: &'a GateRunner<'a>, build: &Build) -> Result<Self, GateError> {
        let program = build.bin().join(PROGRAM);
        let runtime = gates.setup.workload.runtime(gates.cx, build)?;
        let help = Help::of(&program, &runtime, gates.limit)?;
        let scratch = gates.cx.store.scratch()?;
        let text = text_file(gates, scratch.path())?;
        Ok(Self {
            gates,
            arguments: arguments(gates, &help, gates.model()?, &text),
            program,
            runtime,
            _scratch: scratch,
        })
    }

    /// Without `devices`, the flags choose. The figure is finite.
    pub fn figure(&self, devices: Option<&str>) -> Result<f64, GateError> {
        let mut arguments = self.arguments.clone();
        if let Some(devices) = devices {
            arguments.set("--device", devices);
        }
        let finished = until_it_answers(|| self.job(&arguments))?;
        self.gates.require_success(PROGRAM, &finished)?;
        match estimate(&finished.output()) {
            Some(figure) if figure.is_finite() => Ok(figure),
            Some(_) => Err(GateError::bad_build("its figure is not a number".into())),
            None => Err(GateError::inconclusive(NO_FIGURE.into())),
        }
    }

    /// The error says why there is no figure to compare with.
    pub fn on_cpu(&self) -> Result<f64, String> {
        let mut arguments = self.arguments.clone();
        let mut variables = Vec::new();
        for flag in PLACEMENT.into_iter().chain(FOR_A_GPU) {
            arguments.remove(flag);
            variables.extend(flags::variable(flag));
        }
        arguments.set("--device", "none");
        let job = || self.job(&arguments).without_env(&variables);
        let finished = until_it_answers(job).map_err(|error| error.to_string())?;
        if finished.was_cut_short() {
            let reason = "the run on the CPU was killed or timed out; \
                          check with a smaller model, or raise `timeout`";
            return Err(reason.into());
        }
        finished.success().map_err(|reason| {
            format!("the run on the CPU, which gives the right figure, failed: {reason}")
        })?;
        let figure = estimate(&finished.output()).filter(|figure| figure.is_finite());
        figure.ok_or_else(|| format!("on the CPU: {NO_FIGURE}"))
    }

    fn job(&self, arguments: &ServerArgs) -> Job {
        let job = self
            .runtime
            .job(&self.program, self.gates.limit)
            .args(arguments.words());
        job.without_env(&["LLAMA_LOG_VERBOSITY", "LLAMA_ARG_LOG_VERBOSITY"])
    }
}

/// llama.cpp logs from a thread that it does not wait for, so on a busy machine its last lines can be lost.
fn until_it_answers(job: impl Fn() -> Job) -> std::io::Result<Finished> {
    for _ in 1..MOST_RUNS {
        let finished = job().run()?;
        if finished.success().is_err() || estimate(&finished.output()).is_some() {
            return Ok(finished);
        }
    }
    job().run()
}

fn estimate(output: &str) -> Option<f64> {
    // It prints no estimate after a NaN, only the running figures: `[1]nan,[2]nan,`.
    if output.contains("]nan,") || output.contains("]-nan,") {
        return Some(f64::NAN);
    }
    let (_, rest) = output.rsplit_once("Final estimate: PPL =")?;
    rest.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_text_fills_two_contexts_even_at_one_token_a_word() {
        assert!(super::PROSE.split_whitespace().count() > 2 * 1024);
    }
}
