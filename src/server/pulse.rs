//! Tells from one look after another whether a server makes progress. Nothing here reads a clock or asks a server.
//!
//! Each time is counted from the machine's boot, without the time that it was suspended.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::client::{Health, Look, Slot};

/// A stall must last at least this many times as long as the server's slowest batch.
const BATCHES_TO_WAIT: u32 = 4;
/// However small `stuck_after` is, a batch of a prompt may take this long.
const LEAST_TIME_FOR_A_BATCH: Duration = Duration::from_secs(45);
/// Two unanswered looks that are further apart than this count as separate silences.
/// The server may have answered in between.
const LONGEST_GAP: Duration = Duration::from_secs(120);

/// What has been seen of one process.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulse {
    /// Each model by its name in the router. The name is empty for a server with one model.
    models: BTreeMap<String, ModelPulse>,
    last_request: Option<Duration>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct ModelPulse {
    slots: Vec<Slot>,
    /// When the model last failed to answer a look. `None` if it has answered since.
    silent_at: Option<Duration>,
    /// When a request's counts last changed, or the silence or the load began. `None` for an idle model.
    still_since: Option<Duration>,
    longest_batch: Option<Duration>,
    is_loading: bool,
}

/// How long a server may stand still.
#[derive(Clone, Copy)]
pub struct Patience {
    pub stuck_after: Duration,
    pub time_to_load: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StallKind {
    Request,
    Silence,
    Load,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Stall {
    pub model: String,
    pub length: Duration,
    pub kind: StallKind,
    pub depth: Option<u64>,
}

impl Pulse {
    pub fn take(&mut self, looks: &[Look], now: Duration) {
        let mut before = std::mem::take(&mut self.models);
        for look in looks {
            let mut model = before.remove(&look.model).unwrap_or_default();
            let has_new_tasks = !look.slots.is_empty() && tasks(&look.slots) != tasks(&model.slots);
            if has_new_tasks || look.health >= Health::Busy {
                self.last_request = Some(now);
            }
            model.take(look, now);
            self.models.insert(look.model.clone(), model);
        }
    }

    /// Notes that the log has shown a batch or a request's end.
    /// An older server does not answer while it computes, so its log is the only sign of progress.
    pub fn note_progress(&mut self, model: &str, now: Duration) {
        if let Some(model) = self.models.get_mut(model)
            && model.is_blind()
            && model.still_since.is_some()
        {
            model.still_since = Some(now);
        }
    }

    /// Notes that the log has shown a request. If the server does not show its slots, that is the only sign of use.
    pub fn note_request(&mut self, model: &str, now: Duration) {
        if self.models.get(model).is_none_or(|it| it.slots.is_empty()) {
            self.last_request = Some(now);
        }
    }

    pub fn forget_requests(&mut self) {
        self.last_request = None;
    }

    pub fn is_quiet_for(&self, time: Duration, now: Duration) -> bool {
        let has_passed = |last| now.saturating_sub(last) >= time;
        self.last_request.is_none_or(has_passed)
    }

    /// Whether some request, silence or load has shown no progress since `time` or earlier.
    pub fn is_still_since(&self, time: Duration) -> bool {
        let mut starts = self.models.values().filter_map(|model| model.still_since);
        starts.any(|start| start <= time)
    }

    /// The first stall, if a model is stuck.
    /// `is_computing` is slow, so it is called only if the result depends on it.
    pub fn stall(
        &self,
        now: Duration,
        patience: Patience,
        is_computing: impl Fn() -> bool,
    ) -> Option<Stall> {
        for (name, model) in &self.models {
            let Some(since) = model.still_since else {
                continue;
            };
            let length = now.saturating_sub(since);
            if model.is_stuck(length, patience, &is_computing) {
                return Some(Stall {
                    model: name.clone(),
                    length,
                    kind: model.kind_of_stall(),
                    depth: model.busy_slots().filter_map(|slot| slot.depth).max(),
                });
            }
        }
        None
    }
}

impl ModelPulse {
    fn take(&mut self, look: &Look, now: Duration) {
        if look.health == Health::Unresponsive {
            let goes_on = self.silent_at.is_some_and(|last| now < last + LONGEST_GAP);
            if !goes_on {
                self.still_since = Some(now);
            }
            self.silent_at = Some(now);
            return;
        }
        let was_loading = std::mem::replace(&mut self.is_loading, look.is_loading);
        if look.is_loading {
            self.silent_at = None;
            self.slots.clear();
            if !was_loading {
                self.still_since = Some(now);
            }
            return;
        }
        let has_moved = !self
            .busy_slots()
            .eq(look.slots.iter().filter(|slot| slot.is_busy));
        if has_moved
            && self.has_read_a_batch(&look.slots)
            && let Some(since) = self.still_since
        {
            self.longest_batch = self.longest_batch.max(Some(now.saturating_sub(since)));
        }
        self.silent_at = None;
        self.slots.clone_from(&look.slots);
        // If no busy slot reports its counts, a stall cannot be detected.
        if !self.busy_slots().any(|slot| slot.tokens_written.is_some()) {
            self.still_since = None;
        } else if has_moved {
            self.still_since = Some(now);
        }
    }

    /// Whether one prompt was being read at the last look, and still is.
    fn has_read_a_batch(&self, slots: &[Slot]) -> bool {
        let mut pairs = self.slots.iter().zip(slots);
        pairs.any(|(old, new)| {
            is_reading(old) && is_reading(new) && old.task == new.task && old != new
        })
    }

    fn kind_of_stall(&self) -> StallKind {
        match (self.is_loading, self.silent_at) {
            (true, _) => StallKind::Load,
            (false, Some(_)) => StallKind::Silence,
            (false, None) => StallKind::Request,
        }
    }

    fn is_stuck(
        &self,
        length: Duration,
        patience: Patience,
        is_computing: impl Fn() -> bool,
    ) -> bool {
        let stuck_after = patience.stuck_after;
        if self.is_loading {
            return length >= stuck_after.max(patience.time_to_load);
        }
        let batch = self.longest_batch.unwrap_or_default();
        if length < stuck_after.max(BATCHES_TO_WAIT * batch) {
            return false;
        }
        let may_be_reading = self.silent_at.is_some() || self.slots.iter().any(is_reading);
        if !may_be_reading {
            return true;
        }
        if length < LEAST_TIME_FOR_A_BATCH {
            return false;
        }
        // Until a first batch has been timed, a server that is still computing gets longer.
        self.longest_batch.is_some() || length >= BATCHES_TO_WAIT * stuck_after || !is_computing()
    }

    /// Whether the model's slots do not show how much of a prompt has been read.
    fn is_blind(&self) -> bool {
        self.silent_at.is_some() || self.busy_slots().all(|slot| slot.tokens_read.is_none())
    }

    fn busy_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.is_busy)
    }
}

fn is_reading(slot: &Slot) -> bool {
    slot.is_busy && slot.tokens_written == Some(0)
}

fn tasks(slots: &[Slot]) -> Vec<i64> {
    slots.iter().filter_map(|slot| slot.task).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PATIENCE: Patience = Patience {
        stuck_after: Duration::from_secs(300),
        time_to_load: Duration::from_secs(1200),
    };

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn look(health: Health, slots: Vec<Slot>) -> [Look; 1] {
        [Look {
            model: String::new(),
            health,
            slots,
            is_loading: health == Health::Loading,
        }]
    }

    fn busy(task: i64, read: u64, written: u64) -> [Look; 1] {
        let slot = Slot {
            is_busy: true,
            task: Some(task),
            depth: Some(read + written),
            tokens_read: Some(read),
            tokens_written: Some(written),
        };
        look(Health::Busy, vec![slot])
    }

    fn idle_after(task: Option<i64>) -> [Look; 1] {
        let slot = Slot {
            task,
            ..Slot::default()
        };
        look(Health::Idle, vec![slot])
    }

    /// When a server that is looked at every five seconds is first called stuck.
    fn stuck_at(is_computing: bool, looks: impl Fn(u64) -> [Look; 1]) -> Option<u64> {
        let mut pulse = Pulse::default();
        (0..20_000).step_by(5).find(|&second| {
            pulse.take(&looks(second), at(second));
            pulse.stall(at(second), PATIENCE, || is_computing).is_some()
        })
    }

    #[test]
    fn an_answer_that_stops_coming_is_stuck_after_the_set_time() {
        assert_eq!(
            stuck_at(true, |second| busy(1, 9, 1 + second.min(100))),
            Some(400)
        );
    }

    #[test]
    fn a_server_that_neither_answers_nor_computes_is_stuck_after_the_set_time() {
        assert_eq!(
            stuck_at(false, |_| look(Health::Unresponsive, Vec::new())),
            Some(300)
        );
    }

    #[test]
    fn a_load_has_its_own_time() {
        assert_eq!(
            stuck_at(false, |_| look(Health::Loading, Vec::new())),
            Some(1200)
        );
    }

    #[test]
    fn a_prompt_that_stalls_is_given_four_of_its_batches() {
        let stalls_after_five =
            |length: u64| move |second: u64| busy(1, (second / length).min(5), 0);
        assert_eq!(stuck_at(true, stalls_after_five(10)), Some(50 + 300));
        assert_eq!(stuck_at(true, stalls_after_five(200)), Some(1000 + 800));
    }

    #[test]
    fn a_server_that_is_idle_or_hides_its_numbers_is_never_stuck() {
        let without_numbers = Slot {
            is_busy: true,
            ..Slot::default()
        };
        assert_eq!(stuck_at(false, |_| idle_after(Some(1))), None);
        assert_eq!(
            stuck_at(false, |_| look(Health::Busy, vec![without_numbers.clone()])),
            None
        );
    }

    #[test]
    fn a_batch_in_the_log_ends_the_stall_of_a_server_that_does_not_answer() {
        let mut pulse = Pulse::default();
        for second in (0..=400).step_by(5) {
            pulse.take(&look(Health::Unresponsive, Vec::new()), at(second));
        }
        assert!(pulse.stall(at(400), PATIENCE, || false).is_some());
        pulse.note_progress("", at(400));
        assert_eq!(pulse.stall(at(400), PATIENCE, || false), None);
    }

    #[test]
    fn a_request_between_two_looks_ends_the_quiet() {
        let mut pulse = Pulse::default();
        pulse.take(&idle_after(None), at(0));
        assert!(pulse.is_quiet_for(at(600), at(0)));
        pulse.take(&idle_after(Some(7)), at(5));
        pulse.take(&idle_after(Some(7)), at(600));
        assert!(!pulse.is_quiet_for(at(600), at(600)));
        assert!(pulse.is_quiet_for(at(600), at(605)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// The first batch takes up to 19 minutes, and each further one up to twice as long as the one before.
        #[test]
        fn a_prompt_that_makes_progress_is_never_cut(first in 5..1150_u64, growth in 1.0..2.0_f64) {
            let mut ends = vec![first];
            while let Some(&last) = ends.last().filter(|last| **last < 20_000) {
                ends.push(last + (first as f64 * growth.powi(ends.len() as i32)) as u64);
            }
            let batches_done = |second| ends.partition_point(|end| *end <= second) as u64;
            prop_assert_eq!(stuck_at(true, |second| busy(1, batches_done(second), 0)), None);
        }
    }
}
