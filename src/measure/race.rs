//! Measures any number of contestants in turns, so that none is favoured by its place.

use std::collections::BTreeMap;

use super::bench::{Speeds, Test};
use super::statistics::Comparison;
use crate::types::Check;

pub fn rounds(check: &Check) -> u32 {
    // One round would show no noise at all.
    check.rounds.map_or(3, |rounds| rounds.get().max(2))
}

pub struct Race<'a, C> {
    contestants: &'a [C],
    /// Each contestant has one figure a run for each test. Repetitions within a run share its
    /// luck, so they count as one.
    samples: Vec<BTreeMap<Test, Vec<f64>>>,
}

impl<'a, C> Race<'a, C> {
    pub fn new(contestants: &'a [C]) -> Self {
        Self {
            contestants,
            samples: vec![BTreeMap::new(); contestants.len()],
        }
    }

    /// Adds rounds. Each starts one contestant later, so that a GPU that warms up favours nobody.
    pub fn run<E>(
        &mut self,
        rounds: u32,
        mut measure: impl FnMut(&C) -> Result<Speeds, E>,
    ) -> Result<(), E> {
        let count = self.contestants.len();
        for round in 0..rounds as usize {
            for turn in 0..count {
                let index = (round + turn) % count;
                for (test, speed) in measure(&self.contestants[index])? {
                    self.samples[index].entry(test).or_default().push(speed);
                }
            }
        }
        Ok(())
    }

    /// Holds the contestant at index `b` against the one at `a`, in each test that both ran twice.
    pub fn compare(&self, a: usize, b: usize) -> Vec<Comparison> {
        let mut results = Vec::new();
        for (test, of_a) in &self.samples[a] {
            if let Some(of_b) = self.samples[b].get(test) {
                results.extend(Comparison::of(*test, of_a, of_b));
            }
        }
        results
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(contestants: &[char]) -> String {
        let mut order = String::new();
        let Ok(()) = Race::new(contestants).run(3, |name| {
            order.push(*name);
            Ok::<_, std::convert::Infallible>(Speeds::new())
        });
        order
    }

    #[test]
    fn contestants_take_turns_at_going_first() {
        assert_eq!(order(&['A', 'B']), "ABBAAB");
        assert_eq!(order(&['A', 'B', 'C']), "ABCBCACAB");
    }
}
