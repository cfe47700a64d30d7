//! Catches a build that is slower than the last good one.

use super::halt::{Halt, Judgement};
use super::{Fault, Judge};
use crate::measure::Runner;
use crate::measure::bench::Speeds;
use crate::measure::race::{self, Race};
use crate::measure::statistics::Comparison;
use crate::store::Build;
use crate::types::text::join;

const DEFAULT_THRESHOLD_PERCENT: f64 = 10.0;

/// What the new build's speed can be held against.
enum Baseline<'a> {
    Absent,
    Unmeasurable(String),
    Ready(&'a Build, Runner),
}

enum Contestant<'a> {
    Old(&'a Runner),
    New(&'a Runner),
}

pub fn run(judge: &Judge<'_>) -> Judgement {
    judge.model()?;
    judge.program(Runner::program_for(&judge.settings.check))?;
    judge.on_each_back_end(|devices| run_on(judge, devices))
}

fn run_on(judge: &Judge<'_>, devices: Option<&str>) -> Judgement {
    let new = runner(judge, judge.build, devices)?;
    let reason = match baseline(judge, devices) {
        Baseline::Absent => "there is no earlier build to compare with".to_owned(),
        Baseline::Unmeasurable(reason) => unmeasurable(&reason),
        Baseline::Ready(build, old) => match race(judge, build, &old, &new) {
            Err(Halt::CannotRun(reason)) => reason,
            judgement => return judgement,
        },
    };
    // Alone, a run still shows a crash or a hang.
    let speeds = measure(judge, &new)?
        .into_iter()
        .map(|(test, speed)| format!("{test} {speed:.1} t/s"));
    let speeds = join(speeds, ", ");
    Err(Halt::CannotRun(format!("{reason} ({speeds})")))
}

fn baseline<'a>(judge: &Judge<'a>, devices: Option<&str>) -> Baseline<'a> {
    let Some(build) = judge.baseline else {
        return Baseline::Absent;
    };
    if build
        .program(Runner::program_for(&judge.settings.check))
        .is_none()
    {
        return Baseline::Absent;
    }
    match runner(judge, build, devices) {
        Ok(runner) => Baseline::Ready(build, runner),
        Err(halt) => Baseline::Unmeasurable(halt.to_string()),
    }
}

fn unmeasurable(reason: &str) -> String {
    format!("the earlier build cannot be measured: {reason}")
}

fn race(judge: &Judge<'_>, baseline: &Build, old: &Runner, new: &Runner) -> Judgement {
    let check = &judge.settings.check;
    let rounds = race::rounds(check);
    let threshold = check.speed_threshold.unwrap_or(DEFAULT_THRESHOLD_PERCENT) / 100.0;
    let is_loss = |result: &Comparison| result.change < -threshold;
    let contestants = [Contestant::Old(old), Contestant::New(new)];

    let mut race = Race::new(&contestants);
    race.run(rounds, |contestant| contestant.measure(judge))?;
    // A loss is measured a second time before it counts, which also settles one that the noise hid.
    if race.compare(0, 1).iter().any(is_loss) {
        match race.run(rounds, |contestant| contestant.measure(judge)) {
            // What was measured stands, even if the earlier build fails now.
            Ok(()) | Err(Halt::CannotRun(_)) => {}
            Err(halt) => return Err(halt),
        }
    }

    let results = race.compare(0, 1);
    if results.is_empty() {
        return Err(Halt::cannot_run("the two builds ran no test in common"));
    }
    let changes = join(results.iter().map(describe), ", ");
    let detail = format!("against {:.8}: {changes}", baseline.id());
    if results.iter().any(|it| is_loss(it) && !it.is_tie) {
        return Err(Halt::bad_build(detail));
    }
    Ok(detail)
}

fn describe(result: &Comparison) -> String {
    let change = result.change * 100.0;
    let noise = result.noise * 100.0;
    format!("{} {change:+.0}% (noise {noise:.0}%)", result.test)
}

impl Contestant<'_> {
    fn measure(&self, judge: &Judge<'_>) -> Result<Speeds, Halt> {
        match self {
            Self::New(runner) => measure(judge, runner),
            Self::Old(runner) => match measure(judge, runner) {
                // The earlier build's failure is not held against the new one.
                Err(Halt::Failed(Fault::Build, reason)) => {
                    Err(Halt::CannotRun(unmeasurable(&reason)))
                }
                other => other,
            },
        }
    }
}

fn runner(judge: &Judge<'_>, build: &Build, devices: Option<&str>) -> Result<Runner, Halt> {
    let model = judge.model()?;
    let left_out = &mut judge.left_out.borrow_mut();
    let runner = Runner::new(judge.cx, build, judge.settings, model, devices, left_out)?;
    Ok(runner)
}

fn measure(judge: &Judge<'_>, runner: &Runner) -> Result<Speeds, Halt> {
    runner
        .run()?
        .map_err(|mishap| judge.halt_for(runner.program, &mishap))
}
