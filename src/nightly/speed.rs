//! Catches a build that is slower than the last good one.

use super::bench::{self, Comparison, Race, Runner, Speeds};
use super::gates::{Checker, Halt, Judgement};
use crate::model::text::join;
use crate::store::Build;

const DEFAULT_THRESHOLD_PERCENT: f64 = 10.0;

pub fn judge(checker: &Checker<'_>) -> Judgement {
    checker.model()?;
    checker.program(bench::PROGRAM)?;
    checker.on_each_back_end(|devices| judge_on(checker, devices))
}

fn judge_on(checker: &Checker<'_>, devices: Option<&str>) -> Judgement {
    let new = runner(checker, checker.build, devices)?;
    let baseline = checker
        .baseline
        .filter(|baseline| baseline.program(bench::PROGRAM).is_some());
    let judgement = match baseline {
        Some(baseline) => race(checker, &new, baseline, devices),
        None => Err(Halt::CannotRun(
            "there is no earlier build to compare with".into(),
        )),
    };
    let Err(Halt::CannotRun(reason)) = judgement else {
        return judgement;
    };
    // Alone, a run still shows a crash or a hang.
    let speeds = measure(checker, &new)?
        .into_iter()
        .map(|(test, speed)| format!("{test} {speed:.1} t/s"));
    Err(Halt::CannotRun(format!(
        "{reason} ({})",
        join(speeds, ", ")
    )))
}

fn race(checker: &Checker<'_>, new: &Runner, baseline: &Build, devices: Option<&str>) -> Judgement {
    let unmeasurable =
        |reason| Halt::CannotRun(format!("the earlier build cannot be measured: {reason}"));
    let old = runner(checker, baseline, devices).map_err(|halt| unmeasurable(halt.to_string()))?;
    let measure_new = || measure(checker, new);
    let measure_old = || match measure(checker, &old) {
        Err(Halt::Failed(reason)) => Err(unmeasurable(reason)),
        other => other,
    };

    let check = &checker.settings.check;
    let threshold = check.speed_threshold.unwrap_or(DEFAULT_THRESHOLD_PERCENT) / 100.0;
    let is_loss = |result: &Comparison| result.change < -threshold;
    let mut race = Race::default();
    race.run(bench::rounds(check), [&measure_old, &measure_new])?;
    // A loss is measured a second time before it counts, which also settles one that the noise hid.
    if race.results().iter().any(is_loss) {
        match race.run(bench::rounds(check), [&measure_old, &measure_new]) {
            // What was measured stands, even if the earlier build fails now.
            Ok(()) | Err(Halt::CannotRun(_)) => {}
            Err(halt) => return Err(halt),
        }
    }

    let results = race.results();
    if results.is_empty() {
        return Err(Halt::CannotRun(
            "the two builds ran no test in common".into(),
        ));
    }
    let changes = results.iter().map(|it| {
        format!(
            "{} {:+.0}% (noise {:.0}%)",
            it.test,
            it.change * 100.0,
            it.noise * 100.0
        )
    });
    let detail = format!("against {:.8}: {}", baseline.id(), join(changes, ", "));
    if results
        .iter()
        .any(|result| is_loss(result) && !result.is_tie)
    {
        return Err(Halt::Failed(detail));
    }
    Ok(detail)
}

fn runner(checker: &Checker<'_>, build: &Build, devices: Option<&str>) -> Result<Runner, Halt> {
    let left_out = &mut checker.left_out.borrow_mut();
    Ok(Runner::new(
        checker.cx,
        build,
        checker.settings,
        checker.model()?,
        devices,
        left_out,
    )?)
}

fn measure(checker: &Checker<'_>, runner: &Runner) -> Result<Speeds, Halt> {
    let finished = runner.run()?;
    checker.require_success(bench::PROGRAM, &finished)?;
    bench::speeds(&finished)
        .ok_or_else(|| Halt::Failed(format!("{} printed no result", bench::PROGRAM)))
}
