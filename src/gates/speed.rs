//! Catches a build that is slower than the last good one.

use super::judge::{Halt, Judge, Judgement};
use crate::measure::bench::{self, Comparison, Race, Runner, Speeds};
use crate::model::text::join;
use crate::store::Build;

const DEFAULT_THRESHOLD_PERCENT: f64 = 10.0;

pub fn run(judge: &Judge<'_>) -> Judgement {
    judge.model()?;
    judge.program(bench::PROGRAM)?;
    judge.on_each_back_end(|devices| run_on(judge, devices))
}

fn run_on(judge: &Judge<'_>, devices: Option<&str>) -> Judgement {
    let new = runner(judge, judge.build, devices)?;
    let baseline = judge
        .baseline
        .filter(|baseline| baseline.program(bench::PROGRAM).is_some());
    let judgement = match baseline {
        Some(baseline) => race(judge, &new, baseline, devices),
        None => Err(Halt::CannotRun(
            "there is no earlier build to compare with".into(),
        )),
    };
    let Err(Halt::CannotRun(reason)) = judgement else {
        return judgement;
    };
    // Alone, a run still shows a crash or a hang.
    let speeds = measure(judge, &new)?
        .into_iter()
        .map(|(test, speed)| format!("{test} {speed:.1} t/s"));
    Err(Halt::CannotRun(format!(
        "{reason} ({})",
        join(speeds, ", ")
    )))
}

fn race(judge: &Judge<'_>, new: &Runner, baseline: &Build, devices: Option<&str>) -> Judgement {
    let unmeasurable =
        |reason| Halt::CannotRun(format!("the earlier build cannot be measured: {reason}"));
    let old = runner(judge, baseline, devices).map_err(|halt| unmeasurable(halt.to_string()))?;
    let measure_new = || measure(judge, new);
    let measure_old = || match measure(judge, &old) {
        Err(Halt::Failed(reason)) => Err(unmeasurable(reason)),
        other => other,
    };

    let check = &judge.settings.check;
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

fn runner(judge: &Judge<'_>, build: &Build, devices: Option<&str>) -> Result<Runner, Halt> {
    let left_out = &mut judge.left_out.borrow_mut();
    Ok(Runner::new(
        judge.cx,
        build,
        judge.settings,
        judge.model()?,
        devices,
        left_out,
    )?)
}

fn measure(judge: &Judge<'_>, runner: &Runner) -> Result<Speeds, Halt> {
    let finished = runner.run()?;
    judge.require_success(bench::PROGRAM, &finished)?;
    bench::speeds(&finished)
        .ok_or_else(|| Halt::Failed(format!("{} printed no result", bench::PROGRAM)))
}
