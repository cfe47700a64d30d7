//! What one run measures.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::history::Speed;

/// One thing that is measured, in llama-bench's keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Test {
    pub n_gen: u32,
    #[serde(default)]
    pub n_depth: u32,
    pub n_prompt: u32,
}

/// Tokens a second.
pub type Speeds = Vec<(Test, f64)>;

impl Test {
    pub fn kind(&self) -> &'static str {
        if self.n_gen == 0 {
            "prompt"
        } else {
            "generation"
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at depth {}", self.kind(), self.n_depth)
    }
}

/// The median speed of each test, so that a single disturbed run has no effect.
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

pub fn at_the_greatest_depth(runs: &[Speeds]) -> Option<Speed> {
    let speeds = medians(runs);
    let depth = speeds.iter().map(|(test, _)| test.n_depth).max()?;
    let speed_of = |kind| {
        let mut tests = speeds.iter();
        tests
            .find(|(test, _)| test.n_depth == depth && test.kind() == kind)
            .map(|(_, speed)| *speed)
    };
    Some(Speed {
        depth,
        prompt: speed_of("prompt"),
        generation: speed_of("generation"),
    })
}
