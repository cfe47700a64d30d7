//! Catches a build that is slower than the last good one. Noise alone never passes or fails a build.

use std::time::Duration;

use super::reference;
use super::ruling::{Halt, Ruling, on_each_back_end, require_model, require_program};
use crate::base::types::text::join;
use crate::judge::observe::{Breakdown, Lap, Observation, Probe, Visit};
use crate::judge::settings::SpeedSettings;
use crate::judge::speeds::{Speeds, by_test, medians};
use crate::judge::statistics::{self, Comparison, TOO_NOISY, compare};
use crate::judge::{Fault, GateSettings, Tool, race};

/// The runs are evaluated only when their number is one of these multiples of `rounds`. Each evaluation is a "look".
const LOOKS_IN_ONE_LOAD: [usize; 3] = [1, 2, 4];
const LOOKS_IN_A_RACE: [usize; 5] = [1, 2, 4, 8, 14];
/// Each look is another chance for a real loss to pass, so the risks of all looks add up to less than one in twenty.
const RISK_OF_THE_FIRST_LOOK: f64 = 0.02;
const RISK_OF_A_LATER_LOOK: f64 = 0.003;
/// After two looks, a race continues only if it has taken less than this so far.
const LONGEST_RACE_IN_DOUBT: Duration = Duration::from_secs(120);
/// The allowed loss is never below this share of the threshold, since no measurement can rule out a loss of zero.
const LEAST_SHARE_LEFT: f64 = 0.1;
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
    require_program(new, old, program)?;
    match (speed.tool, old.filter(|old| old.has(program))) {
        (Tool::Server, Some(old)) => through_the_server(new, old, settings),
        (Tool::Server, None) => alone(NO_EARLIER_BUILD, runs(new, 1)?),
        (Tool::Bench, Some(old)) => {
            on_each_back_end(new, |devices| race(new, old, &lap_on(devices), settings))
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

/// Runs are cheap once the model is loaded, so this adds runs until there are enough to judge by.
fn through_the_server(new: &Observation, old: &Observation, settings: &GateSettings) -> Ruling {
    let speed = &settings.speed;
    let reference = reference::of(old, settings)?;
    if let Some(breakdown) = &reference.breakdown {
        return without_the_old_build(breakdown, runs(new, 1)?);
    }
    require_sane_text(new, old, reference, speed)?;
    for (look, times) in LOOKS_IN_ONE_LOAD.into_iter().enumerate() {
        let count = speed.rounds.saturating_mul(times);
        let results = compare(&reference.runs, &runs(new, count)?[..count]);
        if results.is_empty() && reference.runs.len() > 1 {
            return Err(Halt::could_not_tell(OTHER_CONTEXT));
        }
        match finding(old, &results, settings, risk_at(look)) {
            Finding::NoLoss => return Ok(describe(old, &results, settings)),
            Finding::Unclear if !results.is_empty() => {}
            Finding::Unclear | Finding::Loss => break,
        }
    }
    // The builds were measured minutes apart, and perhaps at different priorities.
    // So only a race, in which they take turns, may fail the new build.
    race(new, old, &lap_on(None), settings)
}

/// Fails a build that writes garbage in the speed runs. Some faults show only deep in the context, or in a long answer.
fn require_sane_text(
    new: &Observation,
    old: &Observation,
    reference: &Visit,
    speed: &SpeedSettings,
) -> Result<(), Halt> {
    let count = runs(new, speed.rounds)?.len();
    if new.server.garbled_runs < count || reference.mostly_writes_garbage() {
        return Ok(());
    }
    // Before blaming the new build, run the old build in a private server too.
    if old.server.breakdown.is_none() {
        runs(old, speed.rounds)?;
    }
    let finding = "what it wrote while its speed was measured is garbage";
    if old.server.mostly_writes_garbage() || old.server.breakdown.is_some() {
        return Err(Halt::could_not_tell(format!(
            "{finding}, and the old build did no better"
        )));
    }
    Err(Halt::worse(format!(
        "{finding}, and the old build's text is not"
    )))
}

/// Loads the two builds in turns, until the results are enough to judge by.
fn race(new: &Observation, old: &Observation, lap: &Lap, settings: &GateSettings) -> Ruling {
    let speed = &settings.speed;
    let own = new.laps(lap);
    let other = old.laps(lap);
    if let Some(breakdown) = &own.breakdown {
        return Err(breakdown.into());
    }
    // What was measured in the first rounds stands, even if the earlier build fails later.
    if let Some(breakdown) = &other.breakdown
        && other.runs.len() < speed.rounds
    {
        // With the server, a race happens only because the new build may be slower. That is still unresolved.
        if speed.tool == Tool::Server && breakdown.fault == Fault::Broken {
            return Err(Halt::could_not_tell(format!(
                "the earlier build failed: {}",
                breakdown.detail
            )));
        }
        return without_the_old_build(breakdown, first_lap(new, lap)?);
    }

    let earlier_looks = if speed.tool == Tool::Server {
        LOOKS_IN_ONE_LOAD.len()
    } else {
        0
    };
    let mut detail = String::new();
    for (look, times) in LOOKS_IN_A_RACE.into_iter().enumerate() {
        let count = speed.rounds.saturating_mul(times);
        if look >= 2 && own.runs.len() < count && own.time + other.time >= LONGEST_RACE_IN_DOUBT {
            break;
        }
        race::require_rounds([old, new], lap, count)?;
        let results = compare(first(&other.runs, count), first(&own.runs, count));
        if results.is_empty() {
            return Err(Halt::could_not_tell("the two builds ran no test in common"));
        }
        detail = describe(old, &results, settings);
        match finding(old, &results, settings, risk_at(earlier_looks + look)) {
            Finding::NoLoss => return Ok(detail),
            // A loss at the first look does not count. A later look must show it, with at least twice the rounds.
            Finding::Loss if look > 0 => return Err(Halt::worse(detail)),
            Finding::Loss | Finding::Unclear => {}
        }
    }
    Err(Halt::could_not_tell(format!("{TOO_NOISY}\n{detail}")))
}

fn first(runs: &[Speeds], count: usize) -> &[Speeds] {
    &runs[..count.min(runs.len())]
}

fn risk_at(look: usize) -> f64 {
    if look == 0 {
        RISK_OF_THE_FIRST_LOOK
    } else {
        RISK_OF_A_LATER_LOOK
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

/// Skips the gate, with the new build's speeds. Measuring it alone is still useful, since that shows a crash or a hang.
fn alone(reason: &str, runs: &[Speeds]) -> Ruling {
    let speeds = medians(runs)
        .into_iter()
        .map(|(test, speed)| format!("{test} {speed:.1} t/s"));
    Err(Halt::Skipped(format!("{reason} ({})", join(speeds, ", "))))
}

/// Skips the gate if the earlier build itself is broken. Any other breakdown, such as the machine's, fails the gate.
fn without_the_old_build(breakdown: &Breakdown, runs: &[Speeds]) -> Ruling {
    if breakdown.fault != Fault::Broken {
        return Err(breakdown.into());
    }
    alone(
        &format!("the earlier build cannot be measured: {}", breakdown.detail),
        runs,
    )
}

/// What earlier upgrades have lost against the best recent build is deducted from the allowed loss.
fn finding(
    old: &Observation,
    results: &[Comparison],
    settings: &GateSettings,
    risk: f64,
) -> Finding {
    let threshold = settings.speed.threshold;
    let allowed_loss = |result: &Comparison| {
        let share = old
            .remembered
            .speeds
            .share_of_the_best(result.test, settings.now);
        (1.0 - (1.0 - threshold) / share).max(threshold * LEAST_SHARE_LEFT)
    };
    if results.iter().any(|it| it.surely_loses(allowed_loss(it))) {
        return Finding::Loss;
    }
    if results.is_empty() || results.iter().any(|it| it.may_lose(allowed_loss(it), risk)) {
        return Finding::Unclear;
    }
    Finding::NoLoss
}

pub(super) fn most_runs_in_one_load(speed: &SpeedSettings) -> usize {
    speed.rounds.saturating_mul(4)
}

/// Whether the mean of these runs is exact enough to compare another build with.
pub(super) fn is_steady(runs: &[Speeds], speed: &SpeedSettings) -> bool {
    let is_exact =
        |speeds: &Vec<f64>| statistics::error_of_the_mean(speeds) < speed.threshold / 6.0;
    let is_time_to_look = LOOKS_IN_ONE_LOAD
        .iter()
        .any(|times| runs.len() == speed.rounds.saturating_mul(*times));
    is_time_to_look && by_test(runs).values().all(is_exact)
}

fn describe(old: &Observation, results: &[Comparison], settings: &GateSettings) -> String {
    let change = |result: &Comparison| format!("{} {:+.0}%", result.test, result.change * 100.0);
    let mut detail = format!(
        "against {:.8}: {}",
        old.facts.id,
        join(results.iter().map(change), ", ")
    );
    for result in results {
        let share = old
            .remembered
            .speeds
            .share_of_the_best(result.test, settings.now);
        if share < 1.0 {
            let drift = ((1.0 + result.change) * share - 1.0) * 100.0;
            detail += &format!(
                "\nagainst the best build of the last 30 days: {} {drift:+.0}%",
                result.test
            );
        }
    }
    detail
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{RngAlgorithm, TestRng};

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
    fn one_stray_run_of_the_old_build_does_not_excuse_garbage() {
        let garbling = |garbles| Fake {
            garbles,
            ..Fake::GOOD
        };
        let fault = |old| Trial::of(Gate::Speed, garbling(|_| true), Some(old)).fault();
        assert_eq!(fault(garbling(|run| run == 0)), Some(Fault::Worse));
        assert_eq!(fault(garbling(|_| true)), None);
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

    /// The share of seeded nights on which the gate passes this speed, against an old one of 100.
    fn share_that_passes(speed: f64, noise: f64) -> f64 {
        const NIGHTS: usize = 400;
        let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut night =
            || Trial::by_chance(Gate::Speed, at(speed, noise), at(100.0, noise), &mut chance);
        (0..NIGHTS).filter(|_| night().fault().is_none()).count() as f64 / NIGHTS as f64
    }

    #[test]
    fn a_loss_at_the_threshold_passes_on_at_most_one_night_in_twenty() {
        for noise in [0.01, 0.03, 0.1] {
            let share = share_that_passes(90.0, noise);
            println!("with a noise of {noise}, a loss of 10% passed on {share} of the nights");
            assert!(share <= 0.05);
        }
    }

    #[test]
    fn a_build_that_is_as_fast_passes_on_nearly_every_night() {
        for noise in [0.01, 0.03, 0.06] {
            let share = share_that_passes(100.0, noise);
            println!("with a noise of {noise}, no loss passed on {share} of the nights");
            assert!(share >= 0.97);
        }
    }

    #[test]
    fn noise_is_neither_a_pass_nor_a_loss() {
        let trial = Trial::of(Gate::Speed, at(90.0, 0.5), Some(at(100.0, 0.5)));
        assert_eq!(trial.fault(), Some(Fault::Unclear));
    }
}
