use std::convert::Infallible;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

/// A made-up server. `with` tells what a change leads to where the fault shows, and `rate` how often it does.
struct Fake<'a> {
    with: &'a dyn Fn(&Change) -> Outcome,
    rate: f64,
    chance: &'a mut TestRng,
    loads: Vec<Change>,
}

impl Lab for Fake<'_> {
    type Stop = Infallible;

    fn run(&mut self, change: &Change) -> Result<Outcome, Infallible> {
        self.loads.push(change.clone());
        Ok(match (self.with)(change) {
            Outcome::Failed if !self.chance.random_bool(self.rate) => Outcome::Passed,
            outcome => outcome,
        })
    }

    fn inspect(&mut self, change: &Change) -> Result<Outcome, Infallible> {
        self.run(change)
    }
}

fn flag(number: usize) -> Edit {
    Edit::Drop(format!("--flag-{number:02}"))
}

fn passes_if(is_cured: bool) -> Outcome {
    if is_cured {
        Outcome::Passed
    } else {
        Outcome::Failed
    }
}

fn seeded_chance() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

/// Goes through 30 flags, three builds and 10 safe settings. Gives the remedies and the loads.
fn search(
    with: &dyn Fn(&Change) -> Outcome,
    rate: f64,
    chance: &mut TestRng,
) -> (Vec<Change>, Vec<Change>) {
    let loads = Vec::new();
    let mut search = Search::new(Fake {
        with,
        rate,
        chance,
        loads,
    });
    if search.reproduce() == Ok(true) {
        let Ok(()) = search.try_together(&Vec::from_iter((0..30).map(flag)));
        for build in 0..3 {
            let Ok(_) = search.try_alone(Edit::Build(format!("{build:016}").parse().unwrap()));
        }
        let Ok(()) = search.try_together(&Vec::from_iter(
            (0..10).map(|number| Edit::Add(number.to_string())),
        ));
    }
    (search.remedies, search.lab.loads)
}

fn remedies_of(with: impl Fn(&Change) -> Outcome) -> Vec<Change> {
    search(&with, 1.0, &mut seeded_chance()).0
}

#[test]
fn one_flag_of_thirty_is_found_in_eight_loads_and_confirmed_in_six_more() {
    for guilty in (0..30).map(flag) {
        let (remedies, loads) = search(
            &|change| passes_if(change.contains(&guilty)),
            1.0,
            &mut seeded_chance(),
        );
        let last_load = loads.iter().rposition(|load| *load == remedies[0]).unwrap() + 1;
        assert_eq!(remedies, [Change::from([guilty])]);
        assert!(last_load <= 8 + 6, "{last_load}");
    }
}

#[test]
fn of_two_flags_that_fail_only_together_each_is_a_remedy() {
    let remedies =
        remedies_of(|change| passes_if(change.contains(&flag(4)) || change.contains(&flag(21))));
    assert_eq!(remedies, [[flag(4)], [flag(21)]].map(Change::from));
}

#[test]
fn another_failure_is_no_remedy_and_does_not_hide_one() {
    let remedies = remedies_of(|change| match change.contains(&flag(3)) {
        true => Outcome::Other,
        false => passes_if(change.contains(&flag(12))),
    });
    assert_eq!(remedies, [Change::from([flag(12)])]);
}

#[test]
fn a_sound_server_gets_no_remedy() {
    let (remedies, loads) = search(&|_| Outcome::Passed, 1.0, &mut seeded_chance());
    assert!(remedies.is_empty());
    assert_eq!(loads, vec![Change::new(); TRIES_TO_REPRODUCE]);
}

/// `cargo test comes_and_goes -- --nocapture` prints the figures.
#[test]
fn a_fault_that_comes_and_goes_gives_a_false_remedy_in_under_two_runs_of_a_hundred() {
    const RUNS: usize = 500;
    let mut chance = seeded_chance();
    for rate in [0.1, 0.2, 1.0 / 3.0, 0.5, 0.6, 0.7, 0.9] {
        for guilty in [None, Some(flag(17))] {
            let cures = |change: &Change| guilty.as_ref().is_some_and(|it| change.contains(it));
            let (mut false_ones, mut smallest) = (0, 0);
            for _ in 0..RUNS {
                let (remedies, _) = search(&|change| passes_if(cures(change)), rate, &mut chance);
                false_ones += usize::from(!remedies.iter().all(cures));
                smallest += usize::from(remedies.iter().any(|it| cures(it) && it.len() == 1));
            }
            println!(
                "rate {rate:.2}, {guilty:?}: {false_ones} false and {smallest} smallest of {RUNS}"
            );
            assert!(false_ones < RUNS / 50);
            assert!(guilty.is_none() || rate < 0.3 || smallest > RUNS * 9 / 10);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn flags_that_each_bring_the_fault_are_all_dropped_and_no_other(numbers in prop::collection::btree_set(0..30_usize, 1..5)) {
        let guilty = Change::from_iter(numbers.into_iter().map(flag));
        prop_assert_eq!(remedies_of(|change| passes_if(change.is_superset(&guilty))), [guilty]);
    }
}
