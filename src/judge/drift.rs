//! How far a series of upgrades has fallen behind its best build, through losses that were each too small to fail.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::speeds::{Speeds, Test};

pub const MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Among many equally fast builds, the best looks this much faster by chance. A smaller drift is ignored.
const CHANCE: f64 = 0.03;
const MOST_MARKS: usize = 400;

/// The speeds of a build and of those that it has replaced, oldest first.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lineage(Vec<Mark>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Mark {
    /// When the build was last known to be in use.
    time: Timestamp,
    test: Test,
    speed: f64,
    /// The product of each upgrade's change in speed. Both builds of an upgrade are measured in one night.
    index: f64,
}

impl Lineage {
    /// The speed of the newest build, as a share of the best one's.
    ///
    /// Raw speeds from different days vary with the machine, and the index adds up each night's noise.
    /// So a loss counts only as far as both show it.
    pub fn share_of_the_best(&self, test: Test, now: Timestamp) -> f64 {
        let Some(newest) = self.newest(test) else {
            return 1.0;
        };
        let recent = self
            .0
            .iter()
            .filter(|mark| mark.test == test && is_recent(mark.time, now));
        let shares = recent.map(|mark| (newest.speed / mark.speed).max(newest.index / mark.index));
        let least = shares.fold(1.0, f64::min);
        if least > 1.0 - CHANCE { 1.0 } else { least }
    }

    /// Extends the lineage by a build that replaces its newest. `old` and `new` are their speeds, measured just now.
    pub fn continued(&self, old: &Speeds, new: &Speeds, now: Timestamp) -> Self {
        let mut marks = self.0.clone();
        for &(test, speed) in new {
            let Some(&(_, old_speed)) = old.iter().find(|(known, _)| *known == test) else {
                continue;
            };
            let replaced = Mark {
                time: now,
                test,
                speed: self.newest(test).map_or(old_speed, |mark| mark.speed),
                index: self.newest(test).map_or(1.0, |mark| mark.index),
            };
            let index = replaced.index * speed / old_speed;
            marks.extend([
                replaced,
                Mark {
                    time: now,
                    test,
                    speed,
                    index,
                },
            ]);
        }
        marks.retain(|mark| is_recent(mark.time, now));
        marks.drain(..marks.len().saturating_sub(MOST_MARKS));
        Self(marks)
    }

    fn newest(&self, test: Test) -> Option<&Mark> {
        self.0.iter().rfind(|mark| mark.test == test)
    }
}

pub fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    now.duration_since(time) <= MEMORY
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEST: Test = Test {
        n_gen: 128,
        n_depth: 0,
        n_prompt: 0,
    };

    fn day(number: usize) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * number as i64)
    }

    /// Each night has the old build's speed and the new one's.
    fn share_after(nights: &[(f64, f64)], today: usize) -> f64 {
        let mut lineage = Lineage::default();
        for (number, (old, new)) in nights.iter().enumerate() {
            lineage = lineage.continued(&vec![(TEST, *old)], &vec![(TEST, *new)], day(number));
        }
        lineage.share_of_the_best(TEST, day(today))
    }

    #[test]
    fn small_losses_add_up_until_the_best_build_is_a_month_old() {
        let nights = [(100.0, 96.0), (96.0, 92.0)];
        assert_eq!(share_after(&nights, 2), 0.92);
        assert_eq!(share_after(&nights, 40), 1.0);
    }

    #[test]
    fn a_machine_that_got_slower_is_no_drift() {
        assert_eq!(share_after(&[(100.0, 100.0), (70.0, 70.0)], 2), 1.0);
    }

    #[test]
    fn a_service_that_always_looks_a_little_faster_is_no_drift() {
        assert_eq!(share_after(&[(102.0, 100.0); 20], 20), 1.0);
    }
}
