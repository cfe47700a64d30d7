//! Catches a build that is slower than the last good one.

use super::error::{GateError, GateOutcome};
use super::{GateFault, GateRunner};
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

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    gates.model()?;
    gates.program(Runner::program_for(&gates.setup.check))?;
    gates.on_each_back_end(|devices| run_on(gates, devices))
}

fn run_on(gates: &GateRunner<'_>, devices: Option<&str>) -> GateOutcome {
    let new = runner(gates, gates.build, devices)?;
    let reason = match baseline(gates, devices) {
        Baseline::Absent => "there is no earlier build to compare with".to_owned(),
        Baseline::Unmeasurable(reason) => unmeasurable(&reason),
        Baseline::Ready(build, old) => match race(gates, build, &old, &new) {
            Err(GateError::CannotRun(reason)) => reason,
            judgement => return judgement,
        },
    };
    // Alone, a run still shows a crash or a hang.
    let speeds = measure(gates, &new)?
        .into_iter()
        .map(|(test, speed)| format!("{test} {speed:.1} t/s"));
    let speeds = join(speeds, ", ");
    Err(GateError::CannotRun(format!("{reason} ({speeds})")))
}

fn baseline<'a>(gates: &GateRunner<'a>, devices: Option<&str>) -> Baseline<'a> {
    let Some(build) = gates.baseline else {
        return Baseline::Absent;
    };
    if build
        .program(Runner::program_for(&gates.setup.check))
        .is_none()
    {
        return Baseline::Absent;
    }
    match runner(gates, build, devices) {
        Ok(runner) => Baseline::Ready(build, runner),
        Err(error) => Baseline::Unmeasurable(error.to_string()),
    }
}

fn unmeasurable(reason: &str) -> String {
    format!("the earlier build cannot be measured: {reason}")
}

fn race(gates: &GateRunner<'_>, baseline: &Build, old: &Runner, new: &Runner) -> GateOutcome {
    let check = &gates.setup.check;
    let rounds = race::rounds(check);
    let threshold = check.speed_threshold.unwrap_or(DEFAULT_THRESHOLD_PERCENT) / 100.0;
    let is_loss = |result: &Comparison| result.change < -threshold;
    let contestants = [Contestant::Old(old), Contestant::New(new)];

    let mut race = Race::new(&contestants);
    race.run(rounds, |contestant| contestant.measure(gates))?;
    // A loss is measured a second time before it counts, which also settles one that the noise hid.
    if race.compare().iter().any(is_loss) {
        match race.run(rounds, |contestant| contestant.measure(gates)) {
            // What was measured stands, even if the earlier build fails now.
            Ok(()) | Err(GateError::CannotRun(_)) => {}
            Err(error) => return Err(error),
        }
    }

    let results = race.compare();
    if results.is_empty() {
        return Err(GateError::cannot_run(
            "the two builds ran no test in common",
        ));
    }
    let changes = join(results.iter().map(describe), ", ");
    let detail = format!("against {:.8}: {changes}", baseline.id());
    if results.iter().any(|it| is_loss(it) && !it.is_tie) {
        return Err(GateError::bad_build(detail));
    }
    Ok(detail)
}

fn describe(result: &Comparison) -> String {
    let change = result.change * 100.0;
    let noise = result.noise * 100.0;
    format!("{} {change:+.0}% (noise {noise:.0}%)", result.test)
}

impl Contestant<'_> {
    fn measure(&self, gates: &GateRunner<'_>) -> Result<Speeds, GateError> {
        match self {
            Self::New(runner) => measure(gates, runner),
            Self::Old(runner) => match measure(gates, runner) {
                // The earlier build's failure is not held against the new one.
                Err(GateError::Failed(GateFault::Build, reason)) => {
                    Err(GateError::CannotRun(unmeasurable(&reason)))
                }
                other => other,
            },
        }
    }
}

fn runner(
    gates: &GateRunner<'_>,
    build: &Build,
    devices: Option<&str>,
) -> Result<Runner, GateError> {
    let model = gates.model()?;
    let left_out = &mut gates.left_out.borrow_mut();
    let runner = Runner::new(gates.cx, build, gates.setup, model, devices, left_out)?;
    Ok(runner)
}

fn measure(gates: &GateRunner<'_>, runner: &Runner) -> Result<Speeds, GateError> {
    runner
        .run()?
        .map_err(|failed_run| gates.error_for(runner.program, &failed_run))
}
