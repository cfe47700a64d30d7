//! Catches a build that runs and gives wrong output: the GPU's perplexity must be near the CPU's.

use super::gates::{Checker, Halt, Judgement};
use super::model_args::ModelArgs;
use crate::runtime::{Finished, Job};

const DEFAULT_TOLERANCE_PERCENT: f64 = 5.0;
const MOST_RUNS: u32 = 6;
/// Any prose serves, since both figures come from the same text. It must fill two contexts with any tokeniser.
const TEXT: &str = concat!(
    include_str!("../../docs/nightly.md"),
    include_str!("../../docs/architecture.md"),
    include_str!("../../docs/recipes.md")
);
const _: () = assert!(TEXT.len() > 2 * 1024 * 8);

pub fn judge(checker: &Checker<'_>) -> Judgement {
    let (model, program) = (checker.model()?, checker.program("llama-perplexity")?);
    checker.gpus()?;
    let (check, scratch) = (&checker.settings.check, checker.cx.store.scratch()?);
    let text = check.text.clone().unwrap_or_else(|| scratch.path().join("text"));
    if check.text.is_none() {
        fs_err::write(&text, TEXT)?;
    } else if !text.is_file() {
        return Err(Halt::CannotRun(format!("the text {} does not exist", text.display())));
    }

    let mut arguments =
        ModelArgs::fit(&program, &checker.runtime, checker.limit, checker.model_args(), &*checker.cx.progress)?;
    // Wrong output has shown only with a prompt that is longer than one micro-batch.
    arguments.force(&["-c", "--ctx-size"], "1024");
    arguments.force(&["-ub", "--ubatch-size"], "256");
    arguments.default(&["--chunks"], "2");
    arguments.force(&["-m", "--model"], &model.to_string_lossy());
    arguments.force(&["-f", "--file"], &text.to_string_lossy());
    let run = |arguments: &ModelArgs| {
        until_it_answers(|| checker.runtime.job(&program, checker.limit).args(arguments.words()))
    };
    let figure = |place: &str, finished: &Finished| {
        checker.require_success(&format!("on the {place}"), finished)?;
        estimate(&finished.output())
            .ok_or_else(|| Halt::Failed(format!("on the {place}: no figure; is the text 2048 tokens long?")))
    };
    let gpu = figure("GPU", &run(&arguments)?)?;
    arguments.force(&["--device", "-dev"], "none");
    let reference = run(&arguments)?;
    if reference.was_cut_short() {
        let reason = "the run on the CPU was killed or timed out; check with a smaller model, or raise `timeout`";
        return Err(Halt::Inconclusive(reason.into()));
    }
    let cpu = figure("CPU", &reference)?;

    let (apart, tolerance) =
        ((gpu / cpu - 1.0).abs() * 100.0, check.perplexity_tolerance.unwrap_or(DEFAULT_TOLERANCE_PERCENT));
    let detail = format!("{gpu:.2} on the GPU, {cpu:.2} on the CPU: {apart:.1}% apart, with {tolerance}% allowed");
    // Written so that NaN fails.
    if apart <= tolerance { Ok(detail) } else { Err(Halt::Failed(detail)) }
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
    if ["]nan,", "]-nan,"].iter().any(|figure| output.contains(figure)) {
        return Some(f64::NAN);
    }
    output.rsplit_once("Final estimate: PPL =")?.1.split_whitespace().next()?.parse().ok()
}
