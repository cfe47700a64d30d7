//! Catches a build that runs and gives wrong output: the GPU's perplexity must be near the CPU's.

use std::path::{Path, PathBuf};

use super::GateRunner;
use super::error::{GateError, GateOutcome};
use crate::measure::PROSE;
use crate::measure::fit::{PLACEMENT, fit};
use crate::measure::help::Help;
use crate::process::{Finished, Job};
use crate::store::Scratch;
use crate::workload::{Argument, ServerArgs};

const PROGRAM: &str = "llama-perplexity";
const DEFAULT_TOLERANCE_PERCENT: f64 = 5.0;
const NO_FIGURE: &str = "no figure; is the text 2048 tokens long?";
const MOST_RUNS: u32 = 6;

/// These variables stand for the flags that place a model on the GPUs.
const PLACING_VARIABLES: [&str; 8] = [
    "LLAMA_ARG_N_GPU_LAYERS",
    "LLAMA_ARG_CPU_MOE",
    "LLAMA_ARG_N_CPU_MOE",
    "LLAMA_ARG_OVERRIDE_TENSOR",
    "LLAMA_ARG_TENSOR_SPLIT",
    "LLAMA_ARG_SPLIT_MODE",
    "LLAMA_ARG_MAIN_GPU",
    "LLAMA_ARG_DEVICE",
];

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    gates.model()?;
    gates.program(PROGRAM)?;
    gates.gpus()?;
    let meter = Meter::new(gates)?;
    let tolerance = tolerance(gates);

    // The CPU is slow, so it runs only once, and only after a GPU has given a figure.
    let mut reference = None;
    gates.on_each_back_end(|devices| {
        let gpu = meter.on_gpu(devices)?;
        let cpu = match reference {
            Some(cpu) => cpu,
            None => meter.on_cpu().map_err(GateError::inconclusive)?,
        };
        reference = Some(cpu);
        compare(gpu, cpu, tolerance)
    })
}

/// The build's figure on the devices that its arguments choose, which may be none.
pub fn figure(gates: &GateRunner<'_>) -> Result<f64, GateError> {
    Meter::new(gates)?.on_gpu(None)
}

pub fn tolerance(gates: &GateRunner<'_>) -> f64 {
    gates
        .setup
        .check
        .perplexity_tolerance
        .unwrap_or(DEFAULT_TOLERANCE_PERCENT)
}

fn compare(gpu: f64, cpu: f64, tolerance: f64) -> GateOutcome {
    let apart = (gpu / cpu - 1.0).abs() * 100.0;
    let detail = format!(
        "{gpu:.2} on the GPU, {cpu:.2} on the CPU: {apart:.1}% apart, with {tolerance}% allowed"
    );
    // The comparison goes this way round so that NaN fails.
    if apart <= tolerance {
        return Ok(detail);
    }
    Err(GateError::bad_build(detail))
}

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

fn arguments(
    gates: &GateRunner<'_>,
    program: &Path,
    model: &Path,
    text: &Path,
) -> Result<ServerArgs, GateError> {
    let help = Help::of(program, &gates.runtime, gates.limit)?;
    let fitted = fit(
        &gates.setup.workload.args,
        &help,
        &mut gates.left_out.borrow_mut(),
    );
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
    Ok(arguments)
}

struct Meter<'a> {
    gates: &'a GateRunner<'a>,
    program: PathBuf,
    arguments: ServerArgs,
    /// It may hold the text.
    _scratch: Scratch,
}

impl<'a> Meter<'a> {
    fn new(gates: &'a GateRunner<'a>) -> Result<Self, GateError> {
        let program = gates.program(PROGRAM)?;
        let scratch = gates.cx.store.scratch()?;
        let text = text_file(gates, scratch.path())?;
        Ok(Self {
            gates,
            arguments: arguments(gates, &program, gates.model()?, &text)?,
            program,
            _scratch: scratch,
        })
    }

    fn on_gpu(&self, devices: Option<&str>) -> Result<f64, GateError> {
        let mut arguments = self.arguments.clone();
        if let Some(devices) = devices {
            arguments.set("--device", devices);
        }
        let finished = until_it_answers(|| self.job(&arguments))?;
        self.gates.require_success("on the GPU", &finished)?;
        estimate(&finished.output())
            .ok_or_else(|| GateError::inconclusive(format!("on the GPU: {NO_FIGURE}")))
    }

    /// The error says why there is no figure to compare with.
    fn on_cpu(&self) -> Result<f64, String> {
        let mut arguments = self.arguments.clone();
        // With no device, some of these keep the program from starting.
        let spreading = ["-sm", "-fit", "-fitt", "-mg"];
        for flag in PLACEMENT.into_iter().chain(spreading) {
            arguments.remove(flag);
        }
        arguments.set("--device", "none");
        let job = || self.job(&arguments).without_env(&PLACING_VARIABLES);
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
            .gates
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
