//! Catches a build that is slower than the last good one. Noise is never a verdict.

use std::time::Duration;

use super::reference;
use super::ruling::{Halt, Ruling, on_each_back_end, require_model, require_program};
use crate::base::types::text::join;
use crate::judge::observe::{Breakdown, Lap, Observation, Probe};
use crate::judge::settings::SpeedSettings;
use crate::judge::speeds::{Speeds, by_test, medians};
use crate::judge::statistics::{self, Comparison, TOO_NOISY, compare};
use crate::judge::{Fault, GateSettings, Tool, race};

/// Where the model loads quickly, a doubt is measured further, within both of these limits.
const MOST_ROUNDS_IN_DOUBT: usize = 40;
const LONGEST_RACE_IN_DOUBT: Duration = Duration::from_secs(120);
const RUNS_IN_A_LAP: usize = 3;

const NO_EARLIER_BUILD: &str = "there is no earlier build to compare with";
const OTHER_CONTEXT: &str =
    "the two builds chose different sizes for the context; set one with `-c`";

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    /// A loss beyond the threshold is ruled out in every test.
    NoLoss,
    Loss,
    Unclear,
}

pub fn rule(new: &Observation, old: Option<&Observation>, settings: &GateSettings) -> Ruling {
    let speed = &settings.speed;
    let program = speed.tool.program();
    require_model(new)?;
    require_program(new, program)?;
    match (speed.tool, old.filter(|old| old.has(program))) {
        (Tool::Server, Some(old)) => through_the_server(new, old, settings),
        (Tool::Server, None) => alone(NO_EARLIER_BUILD, runs(new, 1)?),
        (Tool::Bench, Some(old)) => {
            on_each_back_end(new, |devices| race(new, old, &lap_on(devices), speed))
        }
        (Tool::Bench, None) => on_each_back_end(new, |devices| {
            alone(NO_EARLIER_BUILD, first_lap(new, &lap_on(devices))?)
        }),
    }
}

fn lap_on(devices: Option<String>) -> Lap {
    Lap {
        devices,
        repetitions: RUNS_IN_A_LAP,
    }
}

/// Runs are cheap once the model is loaded, so this goes on until they are enough to judge by.
fn through_the_server(new: &Observation, old: &Observation, settings: &GateSettings) -> Ruling {
    let speed = &settings.speed;
    let reference = reference::of(old, settings)?;
    if let Some(breakdown) = &reference.breakdown {
        return without_the_old_build(breakdown, runs(new, 1)?);
    }
    let own = runs(new, speed.rounds)?;
    let results = compare(&reference.runs, own);
    match finding(&results, speed) {
        Finding::NoLoss => Ok(describe(old, &results)),
        Finding::Unclear if results.is_empty() && reference.runs.len() > 1 => {
            Err(Halt::could_not_tell(OTHER_CONTEXT))
        }
        Finding::Unclear if own.len() < most_runs_in_one_load(speed) => {
            Err(new.needs(Probe::Run).into())
        }
        // The two were measured minutes apart, and perhaps at different priorities. Only a race in turns can blame one.
        Finding::Unclear | Finding::Loss => race(new, old, &lap_on(None), speed),
    }
}

/// Loads the two builds in turns, until the results are enough to judge by.
fn race(new: &Observation, old: &Observation, lap: &Lap, speed: &SpeedSettings) -> Ruling {
    let own = new.laps(lap);
    let other = old.laps(lap);
    if let Some(breakdown) = &own.breakdown {
        return Err(breakdown.into());
    }
    let results = compare(&other.runs, &own.runs);
    let finding = finding(&results, speed);
    // What was measured in the first rounds stands, even if the earlier build fails later.
    if let Some(breakdown) = &other.breakdown
        && other.runs.len() < speed.rounds
    {
        // The server is raced because of a doubt, and that doubt stands.
        if speed.tool == Tool::Server && breakdown.fault == Fault::Broken {
            return Err(Halt::could_not_tell(format!(
                "the earlier build failed: {}",
                breakdown.detail
            )));
        }
        return without_the_old_build(breakdown, first_lap(new, lap)?);
    }
    let begun = own.runs.len().max(other.runs.len());
    let rounds = rounds_needed(finding, speed.rounds, own.time + other.time);
    race::require_rounds([old, new], lap, rounds.max(begun))?;

    let detail = describe(old, &results);
    match finding {
        Finding::NoLoss => Ok(detail),
        Finding::Loss => Err(Halt::worse(detail)),
        Finding::Unclear if results.is_empty() => {
            Err(Halt::could_not_tell("the two builds ran no test in common"))
        }
        Finding::Unclear => Err(Halt::could_not_tell(format!("{TOO_NOISY}\n{detail}"))),
    }
}

/// A loss, or a doubt, is measured for at least as many rounds again before it counts.
fn rounds_needed(so_far: Finding, rounds: usize, elapsed: Duration) -> usize {
    let twice = rounds.saturating_mul(2);
    match so_far {
        Finding::NoLoss => rounds,
        Finding::Unclear if elapsed < LONGEST_RACE_IN_DOUBT => twice.max(MOST_ROUNDS_IN_DOUBT),
        Finding::Unclear | Finding::Loss => twice,
    }
}

/// At least `count` runs of the private server.
fn runs(build: &Observation, count: usize) -> Result<&[Speeds], Halt> {
    let runs = &build.server.whole()?.runs;
    if runs.len() < count {
        return Err(build.needs(Probe::Run).into());
    }
    Ok(runs)
}

fn first_lap<'a>(build: &'a Observation, lap: &Lap) -> Result<&'a [Speeds], Halt> {
    let laps = build.laps(lap);
    match &laps.breakdown {
        Some(breakdown) => Err(breakdown.into()),
        None if laps.runs.is_empty() => Err(build.needs_a_lap(lap).into()),
        None => Ok(&laps.runs),
    }
}

/// Even alone, a run shows a crash or a hang.
fn alone(reason: &str, runs: &[Speeds]) -> Ruling {
    let speeds = medians(runs)
        .into_iter()
        .map(|(test, speed)| format!("{test} {speed:.1} t/s"));
    Err(Halt::Skipped(format!("{reason} ({})", join(speeds, ", "))))
}

/// The earlier build's own failure is not held against the new one. One of the machine's stands.
fn without_the_old_build(breakdown: &Breakdown, runs: &[Speeds]) -> Ruling {
    if breakdown.fault != Fault::Broken {
        return Err(breakdown.into());
    }
    alone(
        &format!("the earlier build cannot be measured: {}", breakdown.detail),
        runs,
    )
}

fn finding(results: &[Comparison], speed: &SpeedSettings) -> Finding {
    if results.iter().any(|it| it.surely_loses(speed.threshold)) {
        return Finding::Loss;
    }
    if results.is_empty() || results.iter().any(|it| it.may_lose(speed.threshold)) {
        return Finding::Unclear;
    }
    Finding::NoLoss
}

pub(super) fn most_runs_in_one_load(speed: &SpeedSettings) -> usize {
    speed.rounds.saturating_mul(4)
}

/// Whether these runs give a mean that is exact enough to hold another build's against.
pub(super) fn is_steady(runs: &[Speeds], speed: &SpeedSettings) -> bool {
    let is_exact =
        |speeds: &Vec<f64>| statistics::error_of_the_mean(speeds) < speed.threshold / 6.0;
    runs.len() >= speed.rounds && by_test(runs).values().all(is_exact)
}

fn describe(old: &Observation, results: &[Comparison]) -> String {
    let change = |result: &Comparison| format!("{} {:+.0}%", result.test, result.change * 100.0);
    format!(
        "against {:.8}: {}",
        old.facts.id,
        join(results.iter().map(change), ", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::types::Gate;
    use crate::judge::gates::fake::{Fake, Trial};

    fn at(speed: f64, noise: f64) -> Fake {
        Fake {
            speed,
            noise,
            ..Fake::GOOD
        }
    }

    fn laps(trial: &Trial) -> usize {
        trial
            .needs
            .iter()
            .filter(|need| matches!(need.probe, Probe::Lap(_)))
            .count()
    }

    #[test]
    fn a_build_that_is_as_fast_passes_without_another_load() {
        let trial = Trial::of(Gate::Speed, at(100.0, 0.01), Some(at(100.0, 0.01)));
        assert_eq!((trial.fault(), laps(&trial)), (None, 0));
    }

    #[test]
    fn a_loss_counts_only_after_a_race_in_turns() {
        let trial = Trial::of(Gate::Speed, at(70.0, 0.01), Some(at(100.0, 0.01)));
        assert_eq!((trial.fault(), laps(&trial)), (Some(Fault::Worse), 12));
    }

    #[test]
    fn a_service_that_looked_faster_than_its_build_is_holds_nothing() {
        let trial = Trial::beside(at(150.0, 0.0), Gate::Speed, Fake::GOOD, Fake::GOOD);
        assert_eq!(trial.fault(), None);
    }

    #[test]
    fn noise_is_neither_a_pass_nor_a_loss() {
        let trial = Trial::of(Gate::Speed, at(90.0, 0.5), Some(at(100.0, 0.5)));
        assert_eq!(trial.fault(), Some(Fault::Unclear));
    }
}
