//! Runs one build's llama-perplexity with the user's model, and reads its figure.

use std::path::Path;

use super::fit::{PLACEMENT, fit};
use super::{Breakdown, ComputedOn, Observer, PROSE, Seen};
use crate::base::error::Result;
use crate::base::flags::{self, Argument, ServerArgs};
use crate::base::process::{Finished, Job};
use crate::judge::Fault;
use crate::server::help::Help;
use crate::server::workload::Workload;

pub const PROGRAM: &str = "llama-perplexity";
const NO_FIGURE: &str = "no figure; is the text 2048 tokens long?";
const MOST_RUNS: u32 = 6;

/// On the CPU alone, these flags and those of `PLACEMENT` can keep the program from starting.
const FOR_A_GPU: [&str; 6] = ["-sm", "-fit", "-fitt", "-mg", "--moe-cache-mib", "--device"];

const MEMORY_VARIABLES: [&str; 5] = [
    "LLAMA_ARG_LOAD_MODE",
    "LLAMA_ARG_MMAP",
    "LLAMA_ARG_NO_MMAP",
    "LLAMA_ARG_MLOCK",
    "LLAMA_ARG_DIO",
];

impl Observer<'_> {
    pub(super) fn measure_perplexity(&self, on: &ComputedOn) -> Result<Seen<f64>> {
        let scratch = self.cx.store.scratch()?;
        let built_in = scratch.path().join("text");
        // Any prose serves, since both figures come from the same text.
        fs_err::write(&built_in, PROSE)?;
        let text = self.settings.text.as_ref().unwrap_or(&built_in);
        if !text.is_file() {
            let reason = format!("could not tell: the text {} does not exist", text.display());
            return Ok(Err(Breakdown::new(Fault::Unclear, reason)));
        }

        let program = self.subject.build.bin().join(PROGRAM);
        let runtime = self.runtime()?;
        let limit = self.settings.time_limit;
        let help = Help::of(&program, &runtime, limit)?;
        let mut arguments = arguments(&self.subject.workload, &help, text);
        let mut unset = vec!["LLAMA_LOG_VERBOSITY", "LLAMA_ARG_LOG_VERBOSITY"];
        match on {
            ComputedOn::WhatTheFlagsChoose => {}
            ComputedOn::Devices(devices) => arguments.set("--device", devices),
            ComputedOn::Cpu => {
                for flag in PLACEMENT.into_iter().chain(FOR_A_GPU) {
                    arguments.remove(flag);
                    unset.extend(flags::variable(flag));
                }
                arguments.set("--device", "none");
                leave_the_weights_on_the_disk(&mut arguments, &help);
                unset.extend(MEMORY_VARIABLES);
            }
        }
        let finished = until_it_answers(|| {
            runtime
                .job(&program, limit)
                .args(arguments.words())
                .without_env(&unset)
        })?;
        if *on == ComputedOn::Cpu && finished.was_cut_short() {
            let reason =
                "it was killed or timed out; check with a smaller model, or raise `timeout`";
            return Ok(Err(Breakdown::new(Fault::Disturbed, reason)));
        }
        let ran = self.require_success(PROGRAM, &finished);
        Ok(ran.and_then(|()| match estimate(&finished.output()) {
            Some(figure) if figure.is_finite() => Ok(figure),
            Some(_) => Err(Breakdown::new(Fault::Broken, "its figure is not a number")),
            None => Err(Breakdown::new(Fault::Inconclusive, NO_FIGURE)),
        }))
    }
}

fn arguments(workload: &Workload, help: &Help, text: &Path) -> ServerArgs {
    let fitted = fit(&workload.args, help);
    // Drop the flags for logging. The figure is a line of the log, and they could hide it.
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
    if let Some(model) = &workload.model {
        arguments.set("-m", &model.to_string_lossy());
    }
    arguments.set("-f", &text.to_string_lossy());
    arguments
}

/// Maps the model instead of copying it. A machine that gives most of its memory to the GPU has no RAM for a copy.
fn leave_the_weights_on_the_disk(arguments: &mut ServerArgs, help: &Help) {
    for flag in [
        "--load-mode",
        "--no-mmap",
        "--mlock",
        "--direct-io",
        "-dio",
        "--repack",
    ] {
        arguments.remove(flag);
    }
    if help.lists("--load-mode") {
        arguments.set("--load-mode", "mmap");
    }
    if help.lists("--no-repack") {
        arguments.merge(&ServerArgs::parse(&["--no-repack".to_owned()]));
    }
}

/// Repeats a run that succeeds without a figure.
/// llama.cpp does not wait for its logging thread, so on a busy machine the last lines can be lost.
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
    // After a NaN the program prints no estimate, only the running figures: `[1]nan,[2]nan,`.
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
