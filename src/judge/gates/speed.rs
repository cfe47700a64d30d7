//! Catches a build that is slower than the last good one. Noise is never a verdict.

use std::time::{Duration, Instant};

use super::GateRunner;
use super::error::{GateError, GateOutcome};
use crate::base::store::Build;
use crate::base::types::text::join;
use crate::base::types::{Check, Step};
use crate::judge::measure::bench::Speeds;
use crate::judge::measure::race::{self, Race};
use crate::judge::measure::statistics::{self, Comparison, TOO_NOISY};
use crate::judge::measure::{Measured, Runner, Tool};

const DEFAULT_THRESHOLD_PERCENT: f64 = 10.0;
/// Where the model loads quickly, a doubt is measured further, within both of these limits.
const MOST_ROUNDS_IN_DOUBT: u32 = 40;
const LONGEST_RACE_IN_DOUBT: Duration = Duration::from_secs(120);

const OTHER_CONTEXT: &str =
    "the two builds chose different sizes for the context; set one with `-c`";

#[derive(Clone, Copy, PartialEq)]
enum SpeedVerdict {
    /// A loss beyond the threshold is ruled out in every test.
    NoLoss,
    Loss,
    Unclear,
}

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    if gates.setup.check.server == Some(false) {
        gates.model()?;
        gates.program(Tool::Bench.program())?;
        return gates.on_each_back_end(|devices| through_bench(gates, devices));
    }
    gates.require_server()?;
    through_the_server(gates)
}

fn through_the_server(gates: &GateRunner<'_>) -> GateOutcome {
    let new = gates.new_survey()?.runs(gates);
    let (Some(baseline), Some(reference)) = (gates.baseline, gates.reference()?) else {
        return alone("there is no earlier build to compare with", new?);
    };
    let new = match new {
        Err(error) if error.blames_the_build() && gates.old_survey()?.speeds.is_err() => {
            return Err(error.on_both_builds());
        }
        new => new?,
    };
    let old = match reference.runs(gates) {
        Ok(old) => old,
        Err(error) => return without_the_old_build(error, new),
    };
    let results = race::compare(old, new);
    if verdict(&gates.setup.check, &results) == SpeedVerdict::NoLoss {
        return Ok(describe(baseline, &results));
    }
    if results.is_empty() && old.len() > 1 && new.len() > 1 {
        return Err(GateError::could_not_tell(OTHER_CONTEXT));
    }
    if gates.has_failed_a_gate.get() {
        return Err(GateError::cannot_run(
            "not measured further, since another gate has failed",
        ));
    }
    // The two were measured minutes apart, and perhaps at different priorities. Only a race in turns can blame one.
    race(gates, Tool::Server, baseline, None)
}

fn through_bench(gates: &GateRunner<'_>, devices: Option<&str>) -> GateOutcome {
    match gates.baseline {
        Some(baseline) if baseline.program(Tool::Bench.program()).is_some() => {
            race(gates, Tool::Bench, baseline, devices)
        }
        _ => {
            let runner = Runner::new(gates.cx, Tool::Bench, gates.build, gates.setup, devices)?;
            alone(
                "there is no earlier build to compare with",
                &[measure(gates, &runner)?],
            )
        }
    }
}

/// Even alone, a run shows a crash or a hang.
fn alone(reason: &str, runs: &[Speeds]) -> GateOutcome {
    let speeds = race::medians(runs);
    let speeds = speeds
        .iter()
        .map(|(test, speed)| format!("{test} {speed:.1} t/s"));
    Err(GateError::CannotRun(format!(
        "{reason} ({})",
        join(speeds, ", ")
    )))
}

/// The earlier build's own failure is not held against the new one. One of the machine's stands.
fn without_the_old_build(error: GateError, new: &[Speeds]) -> GateOutcome {
    if !error.blames_the_build() {
        return Err(error);
    }
    alone(
        &format!("the earlier build cannot be measured: {error}"),
        new,
    )
}

/// Loads the two builds in turns, until the results are enough to judge by.
fn race(
    gates: &GateRunner<'_>,
    tool: Tool,
    baseline: &Build,
    devices: Option<&str>,
) -> GateOutcome {
    let check = &gates.setup.check;
    let runner = |build| -> Result<Runner, GateError> {
        let mut runner = Runner::new(gates.cx, tool, build, gates.setup, devices)?;
        runner.repetitions = 3;
        Ok(runner)
    };
    let old = runner(baseline)?;
    let new = runner(gates.build)?;
    let rounds = race::rounds(check);
    let step = gates
        .cx
        .progress
        .start(Step::Measure, "both builds in turns");
    let mut race = Race::new([(Side::Old, &old), (Side::New, &new)]);
    let began = Instant::now();
    for round in 0.. {
        let so_far = verdict(check, &race.compare());
        if round >= rounds_needed(so_far, rounds, began.elapsed()) {
            break;
        }
        let planned = rounds.saturating_mul(2).max(round + 1);
        step.advance(round.into(), Some(planned.into()));
        let ran = race.run(1, |(side, runner)| {
            measure(gates, runner).map_err(|error| (*side, error))
        });
        match ran {
            Ok(()) => {}
            Err((Side::New, error)) => return Err(error),
            // What was measured stands, even if the earlier build fails now.
            Err((Side::Old, _)) if round >= rounds => break,
            // This race is run because of a doubt, and that stands too.
            Err((Side::Old, error)) if tool == Tool::Server && error.blames_the_build() => {
                return Err(GateError::could_not_tell(&format!(
                    "the earlier build failed: {error}"
                )));
            }
            Err((Side::Old, error)) => {
                let own = measure(gates, &new).map_err(GateError::on_both_builds)?;
                return without_the_old_build(error, &[own]);
            }
        }
    }

    let results = race.compare();
    if results.is_empty() {
        return Err(GateError::could_not_tell(
            "the two builds ran no test in common",
        ));
    }
    let detail = describe(baseline, &results);
    match verdict(check, &results) {
        SpeedVerdict::NoLoss => Ok(detail),
        SpeedVerdict::Loss => Err(GateError::bad_build(detail)),
        SpeedVerdict::Unclear => Err(GateError::could_not_tell(&format!("{TOO_NOISY}\n{detail}"))),
    }
}

/// A loss, or a doubt, is measured for at least as many rounds again before it counts.
fn rounds_needed(so_far: SpeedVerdict, rounds: u32, elapsed: Duration) -> u32 {
    let twice = rounds.saturating_mul(2);
    match so_far {
        SpeedVerdict::NoLoss => rounds,
        SpeedVerdict::Unclear if elapsed < LONGEST_RACE_IN_DOUBT => twice.max(MOST_ROUNDS_IN_DOUBT),
        SpeedVerdict::Unclear | SpeedVerdict::Loss => twice,
    }
}

#[derive(Clone, Copy)]
enum Side {
    Old,
    New,
}

fn measure(gates: &GateRunner<'_>, runner: &Runner) -> Result<Speeds, GateError> {
    match runner.run()? {
        Measured::Speeds(speeds) => Ok(speeds),
        Measured::Failed(run) => Err(gates.error_for(runner.tool.program(), &run)),
    }
}

fn threshold(check: &Check) -> f64 {
    check.speed_threshold.unwrap_or(DEFAULT_THRESHOLD_PERCENT) / 100.0
}

fn verdict(check: &Check, results: &[Comparison]) -> SpeedVerdict {
    let threshold = threshold(check);
    if results.iter().any(|it| it.surely_loses(threshold)) {
        return SpeedVerdict::Loss;
    }
    if results.is_empty() || results.iter().any(|it| it.may_lose(threshold)) {
        return SpeedVerdict::Unclear;
    }
    SpeedVerdict::NoLoss
}

pub(super) fn most_runs_in_one_load(check: &Check) -> u32 {
    race::rounds(check).saturating_mul(4)
}

/// Whether these runs give a mean that is exact enough to hold another build's against.
pub(super) fn is_steady(check: &Check, runs: &[Speeds]) -> bool {
    let by_test = race::by_test(runs);
    let is_exact =
        |speeds: &Vec<f64>| statistics::error_of_the_mean(speeds) < threshold(check) / 6.0;
    runs.len() >= race::rounds(check) as usize && by_test.values().all(is_exact)
}

pub(super) fn is_decided(check: &Check, old: &[Speeds], new: &[Speeds]) -> bool {
    new.len() >= race::rounds(check) as usize
        && verdict(check, &race::compare(old, new)) != SpeedVerdict::Unclear
}

fn describe(baseline: &Build, results: &[Comparison]) -> String {
    let change = |result: &Comparison| format!("{} {:+.0}%", result.test, result.change * 100.0);
    format!(
        "against {:.8}: {}",
        baseline.id(),
        join(results.iter().map(change), ", ")
    )
}
