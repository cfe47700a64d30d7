//! Measures any number of contestants in turns, so that none is favoured by its place.

use std::collections::BTreeMap;

use super::bench::{Speeds, Test};
use super::statistics::Comparison;
use crate::base::types::Check;

pub fn rounds(check: &Check) -> u32 {
    // One round would show no noise at all.
    check.rounds.map_or(3, |rounds| rounds.get().max(2))
}

/// Each contestant of type `C` has one result of type `R` for each run. Repetitions within a run share its luck, so
/// they count as one.
pub struct Race<C, R> {
    pub entries: Vec<RaceEntry<C, R>>,
    rounds_begun: usize,
}

pub struct RaceEntry<C, R> {
    pub contestant: C,
    pub results: Vec<R>,
}

impl<C, R> Race<C, R> {
    pub fn new(contestants: impl IntoIterator<Item = C>) -> Self {
        let enter = |contestant| RaceEntry {
            contestant,
            results: Vec::new(),
        };
        Self {
            entries: contestants.into_iter().map(enter).collect(),
            rounds_begun: 0,
        }
    }

    /// The order of a new round. Each starts one contestant later, so that a GPU that warms up favours nobody.
    pub fn next_round(&mut self) -> impl Iterator<Item = &mut RaceEntry<C, R>> {
        let first = self.rounds_begun % self.entries.len().max(1);
        self.rounds_begun += 1;
        let (later, sooner) = self.entries.split_at_mut(first);
        sooner.iter_mut().chain(later)
    }

    /// Adds whole rounds, and stops at the first failure.
    pub fn run<E>(
        &mut self,
        rounds: u32,
        mut measure: impl FnMut(&C) -> Result<R, E>,
    ) -> Result<(), E> {
        for _ in 0..rounds {
            for entry in self.next_round() {
                entry.results.push(measure(&entry.contestant)?);
            }
        }
        Ok(())
    }
}

impl<C> Race<C, Speeds> {
    /// Holds the second contestant against the first.
    pub fn compare(&self) -> Vec<Comparison> {
        compare(&self.entries[0].results, &self.entries[1].results)
    }
}

/// Holds the runs `b` against the runs `a`, in each test that both have twice.
pub fn compare(a: &[Speeds], b: &[Speeds]) -> Vec<Comparison> {
    let of_b = by_test(b);
    let mut results = Vec::new();
    for (test, of_a) in by_test(a) {
        if let Some(of_b) = of_b.get(&test) {
            results.extend(Comparison::of(test, &of_a, of_b));
        }
    }
    results
}

/// One speed for each test, which a single disturbed run does not move.
pub fn medians(runs: &[Speeds]) -> Speeds {
    let mut medians = Speeds::new();
    for (test, mut speeds) in by_test(runs) {
        speeds.sort_by(f64::total_cmp);
        medians.push((test, speeds[speeds.len() / 2]));
    }
    medians
}

pub fn by_test(runs: &[Speeds]) -> BTreeMap<Test, Vec<f64>> {
    let mut samples = BTreeMap::<_, Vec<_>>::new();
    for (test, speed) in runs.iter().flatten() {
        samples.entry(*test).or_default().push(*speed);
    }
    samples
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(contestants: &str) -> String {
        let mut order = String::new();
        let Ok(()) = Race::new(contestants.chars()).run(3, |name| {
            order.push(*name);
            Ok::<_, std::convert::Infallible>(())
        });
        order
    }

    #[test]
    fn contestants_take_turns_at_going_first() {
        assert_eq!(order("AB"), "ABBAAB");
        assert_eq!(order("ABC"), "ABCBCACAB");
    }
}
