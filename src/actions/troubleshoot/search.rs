//! Looks for the smallest change that makes a failure go away. It starts no process: a [`Lab`] runs each trial.
//!
//! It depends on nothing but the outcomes, so a search that is given the same ones again goes the same way.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::types::BuildId;

/// With this many tries, a fault that shows one time in three is missed in under 2% of searches.
pub const TRIES_TO_REPRODUCE: usize = 10;
/// How often the unchanged setup must fail between a remedy's passes, if it has failed every time.
const STEADY_FAILURES: usize = 3;
/// The same count for a fault that comes and goes. Each failure halves the odds of confirming a useless change.
const FITFUL_FAILURES: usize = 8;
/// A confirmation gives up once the unchanged setup has not failed for this many runs in a row.
const LONGEST_ABSENCE: usize = 20;
/// The accepted chance that a useless change passes the screening by luck.
const RISK_OF_A_STEP: f64 = 0.03;
const MOST_PASSES_FOR_A_STEP: usize = 15;
/// A search that was misled by a fault that comes and goes starts over at most this often.
const MOST_STARTS: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Edit {
    Build(BuildId),
    /// Takes away one of the user's flags or variables.
    Drop(String),
    /// Adds the safe setting with these words.
    Add(String),
    /// Runs the model on the CPU. This is only ever a test, and never a remedy.
    Cpu,
}

/// The unchanged setup is the empty change.
pub type Change = BTreeSet<Edit>;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Passed,
    Failed,
    /// It went wrong in another way, which says nothing of the failure.
    Other,
}

pub trait Lab {
    /// Why no more trials can be run, such as the end of the time.
    type Stop;

    /// Loads the model once with this change, and tries to bring the failure about.
    fn run(&mut self, change: &Change) -> Result<Outcome, Self::Stop>;

    /// Like `run`, and also checks everything else that the change could break.
    fn inspect(&mut self, change: &Change) -> Result<Outcome, Self::Stop>;
}

#[derive(Clone, Copy, Default)]
struct Tally {
    passed: usize,
    failed: usize,
    other: usize,
}

pub struct Search<L> {
    pub lab: L,
    tallies: BTreeMap<Change, Tally>,
    /// The changes that have been confirmed.
    pub remedies: Vec<Change>,
}

impl<L: Lab> Search<L> {
    pub fn new(lab: L) -> Self {
        Self {
            lab,
            tallies: BTreeMap::new(),
            remedies: Vec::new(),
        }
    }

    /// Says whether the unchanged setup fails.
    pub fn reproduce(&mut self) -> Result<bool, L::Stop> {
        let unchanged = Change::new();
        for _ in 0..TRIES_TO_REPRODUCE {
            if self.run(&unchanged)? == Outcome::Failed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Says whether this change is a remedy.
    pub fn try_alone(&mut self, edit: Edit) -> Result<bool, L::Stop> {
        let change = Change::from([edit]);
        Ok(self.screen(&change)? == Outcome::Passed && self.confirm(&change)?)
    }

    /// Tries all the edits at once, and then halves them. Where two flags fail only together, each is a remedy.
    pub fn try_together(&mut self, edits: &[Edit]) -> Result<(), L::Stop> {
        if let Some(remedy) = self.find_and_confirm(edits)? {
            let mut others = edits.to_vec();
            others.retain(|edit| !remedy.contains(edit));
            self.find_and_confirm(&others)?;
        }
        Ok(())
    }

    /// What a change seems to do, after as many runs as it takes to tell.
    pub fn screen(&mut self, change: &Change) -> Result<Outcome, L::Stop> {
        loop {
            let tally = self.tally(change);
            if tally.failed > 0 {
                return Ok(Outcome::Failed);
            }
            if tally.other > 0 {
                return Ok(Outcome::Other);
            }
            if tally.passed >= self.passes_for_a_step() {
                return Ok(Outcome::Passed);
            }
            self.run(change)?;
        }
    }

    fn find_and_confirm(&mut self, edits: &[Edit]) -> Result<Option<Change>, L::Stop> {
        for _ in 0..MOST_STARTS {
            let Some(change) = self.smallest_of(edits)? else {
                break;
            };
            if self.confirm(&change)? {
                return Ok(Some(change));
            }
            if self.screen(&change)? == Outcome::Passed {
                break;
            }
        }
        Ok(None)
    }

    fn smallest_of(&mut self, edits: &[Edit]) -> Result<Option<Change>, L::Stop> {
        if edits.is_empty() {
            return Ok(None);
        }
        match self.screen(&edits.iter().cloned().collect())? {
            Outcome::Passed => Ok(Some(self.halve(edits)?)),
            Outcome::Other if edits.len() > 1 => {
                // One edit causes a different failure, which hides what the others do. Search each half separately.
                let (first, second) = edits.split_at(edits.len() / 2);
                match self.smallest_of(first)? {
                    Some(change) => Ok(Some(change)),
                    None => self.smallest_of(second),
                }
            }
            Outcome::Failed | Outcome::Other => Ok(None),
        }
    }

    /// Narrows `edits`, which help together, to those that are needed. A binary search finds the shortest prefix that
    /// helps, whose last edit is needed. The search then repeats on the edits before that one.
    fn halve(&mut self, mut edits: &[Edit]) -> Result<Change, L::Stop> {
        let mut needed = Change::new();
        while !edits.is_empty() && (needed.is_empty() || !self.helps(&needed)?) {
            let (mut too_few, mut enough) = (0, edits.len());
            while too_few + 1 < enough {
                let middle = too_few.midpoint(enough);
                if self.helps(&needed.iter().chain(&edits[..middle]).cloned().collect())? {
                    enough = middle;
                } else {
                    too_few = middle;
                }
            }
            needed.insert(edits[enough - 1].clone());
            edits = &edits[..enough - 1];
        }
        for edit in needed.clone() {
            let mut fewer = needed.clone();
            fewer.remove(&edit);
            if !fewer.is_empty() && self.helps(&fewer)? {
                needed = fewer;
            }
        }
        Ok(needed)
    }

    fn helps(&mut self, change: &Change) -> Result<bool, L::Stop> {
        Ok(self.screen(change)? == Outcome::Passed)
    }

    /// The change must pass each time, while the unchanged setup goes on failing in between.
    fn confirm(&mut self, change: &Change) -> Result<bool, L::Stop> {
        let (mut failures, mut absence) = (0, 0);
        loop {
            if self.run(&Change::new())? == Outcome::Failed {
                failures += 1;
                absence = 0;
            } else {
                absence += 1;
            }
            let is_enough = match self.failure_rate() {
                None => failures >= STEADY_FAILURES,
                Some(_) => failures >= FITFUL_FAILURES,
            };
            let outcome = if is_enough {
                self.lab.inspect(change)?
            } else {
                self.lab.run(change)?
            };
            self.count(change, outcome);
            if outcome != Outcome::Passed || absence >= LONGEST_ABSENCE {
                return Ok(false);
            }
            if is_enough {
                self.remedies.push(change.clone());
                return Ok(true);
            }
        }
    }

    /// A cautious estimate of how often the fault shows. `None` while no setup has both passed and failed.
    fn failure_rate(&self) -> Option<f64> {
        let has_the_fault = self.tallies.values().filter(|tally| tally.failed > 0);
        let passed: usize = has_the_fault.clone().map(|tally| tally.passed).sum();
        if passed == 0 {
            return None;
        }
        let failed: usize = has_the_fault.map(|tally| tally.failed).sum();
        Some(failed as f64 / (failed + passed + 2) as f64)
    }

    fn passes_for_a_step(&self) -> usize {
        let Some(rate) = self.failure_rate() else {
            return 1;
        };
        let passes = RISK_OF_A_STEP.log(1.0 - rate).ceil() as usize;
        passes.clamp(2, MOST_PASSES_FOR_A_STEP)
    }

    fn run(&mut self, change: &Change) -> Result<Outcome, L::Stop> {
        let outcome = self.lab.run(change)?;
        self.count(change, outcome);
        Ok(outcome)
    }

    fn count(&mut self, change: &Change, outcome: Outcome) {
        let tally = self.tallies.entry(change.clone()).or_default();
        match outcome {
            Outcome::Passed => tally.passed += 1,
            Outcome::Failed => tally.failed += 1,
            Outcome::Other => tally.other += 1,
        }
    }

    fn tally(&self, change: &Change) -> Tally {
        self.tallies.get(change).copied().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
