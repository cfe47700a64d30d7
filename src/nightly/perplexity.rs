//! Catches a build that runs and gives wrong output: the GPU's perplexity must be near the CPU's.

use super::gates::{Checker, Halt, Judgement};
use super::model_args::ModelArgs;
use crate::runtime::Finished;

const DEFAULT_TOLERANCE_PERCENT: f64 = 5.0;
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
    let run = |arguments: &ModelArgs| checker.runtime.job(&program, checker.limit).args(arguments.words()).run();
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

fn estimate(output: &str) -> Option<f64> {
    output.rsplit_once("Final estimate: PPL =")?.1.split_whitespace().next()?.parse().ok()
}
