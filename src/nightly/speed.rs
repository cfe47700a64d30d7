//! Catches a build that is slower than the last good one.

use super::bench::{self, Race, Runner};
use super::gates::{Checker, Halt, Judgement};
use crate::model::text::join;

const DEFAULT_THRESHOLD_PERCENT: f64 = 10.0;

pub fn judge(checker: &Checker<'_>) -> Judgement {
    let Checker { cx, build, settings, baseline, .. } = checker;
    let (model, check) = (checker.model()?, &settings.check);
    checker.program(bench::PROGRAM)?;
    let runner = |build| Runner::new(cx, build, settings, model, None);
    let new = runner(build)?;
    let measure_new = || {
        let finished = new.run()?;
        checker.require_success(bench::PROGRAM, &finished)?;
        bench::speeds(&finished).ok_or_else(|| Halt::Failed(format!("{} printed no result", bench::PROGRAM)))
    };

    // Alone, the run still shows a crash or a hang.
    let alone = |reason: String| {
        let speeds = measure_new()?.into_iter().map(|(test, speed)| format!("{test} {speed:.1} t/s"));
        Err(Halt::CannotRun(format!("{reason} ({})", join(speeds, ", "))))
    };
    let Some((baseline, Ok(old))) = baseline.map(|baseline| (baseline, runner(baseline))) else {
        return alone("there is no earlier build to compare with".into());
    };
    let measure_old = || {
        let finished = old.run()?;
        let failure = match checker.require_success(bench::PROGRAM, &finished).map(|()| bench::speeds(&finished)) {
            Ok(Some(speeds)) => return Ok(speeds),
            Ok(None) => "no result".to_owned(),
            Err(Halt::Failed(reason)) => reason,
            Err(other) => return Err(other),
        };
        alone(format!("the earlier build cannot be measured: {failure}")).map(|_: String| Vec::new())
    };

    let threshold = check.speed_threshold.unwrap_or(DEFAULT_THRESHOLD_PERCENT) / 100.0;
    let mut race = Race::default();
    race.run(bench::rounds(check), [&measure_old, &measure_new])?;
    // A loss is measured a second time before it counts, which also settles one that the noise hid.
    if race.results().iter().any(|result| result.change < -threshold) {
        match race.run(bench::rounds(check), [&measure_old, &measure_new]) {
            // What was measured stands, even if the earlier build fails now.
            Ok(()) | Err(Halt::CannotRun(_)) => {}
            Err(halt) => return Err(halt),
        }
    }
    let results = race.results();
    let changes =
        results.iter().map(|it| format!("{} {:+.0}% (noise {:.0}%)", it.test, it.change * 100.0, it.noise * 100.0));
    let detail = format!("against {:.8}: {}", baseline.id(), join(changes, ", "));
    match results.iter().any(|result| result.change < -threshold && !result.is_tie) {
        _ if results.is_empty() => Err(Halt::CannotRun("the two builds ran no test in common".into())),
        true => Err(Halt::Failed(detail)),
        false => Ok(detail),
    }
}
