//! How fast and how deep a service's real requests have been. Only numbers are kept, and no text.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Incident, Speed};
use crate::base::host::day_of;
use crate::server::serving_log::{LogEvent, Timing};

/// The speed is computed from this many of the latest requests.
const RECENT: usize = 20;
const DAYS_OF_DEPTH: i64 = 30;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    read: Vec<Timing>,
    written: Vec<Timing>,
    depths: Vec<u32>,
    /// For each day, the deepest request to each model. The model's name is empty for a server with one model.
    deepest: BTreeMap<Date, BTreeMap<String, u32>>,
}

impl Requests {
    pub fn note(&mut self, model: &str, event: &LogEvent, today: Date) {
        match *event {
            LogEvent::Read(timing) => push_recent(&mut self.read, timing),
            LogEvent::Wrote(timing) => push_recent(&mut self.written, timing),
            LogEvent::Done(depth) => {
                push_recent(&mut self.depths, depth);
                self.note_depth(model, depth, today);
            }
            // Note the depth at the start too, since a request that stalls or crashes never logs its end.
            LogEvent::Request(depth) => self.note_depth(model, depth, today),
            LogEvent::Batch | LogEvent::LostDevice | LogEvent::ModelCrashed(_) => {}
        }
    }

    /// Notes the depth of an incident's request, since the log of a crashed server is not read to its end.
    pub fn note_incident(&mut self, incident: &Incident) {
        let today = day_of(incident.time);
        if let Some(depth) = incident.depth {
            self.note_depth(incident.model.as_deref().unwrap_or_default(), depth, today);
        }
    }

    fn note_depth(&mut self, model: &str, depth: u32, today: Date) {
        self.deepest.retain(|day, _| *day >= first_day(today));
        let of_today = self.deepest.entry(today).or_default();
        let deepest = of_today.entry(model.to_owned()).or_default();
        *deepest = depth.max(*deepest);
    }

    /// The deepest request to a model in the last month.
    pub fn deepest(&self, model: &str, today: Date) -> Option<u32> {
        let days = self.deepest.range(first_day(today)..);
        days.filter_map(|(_, models)| models.get(model))
            .copied()
            .max()
    }

    /// The speed of the recent requests, with their mean depth.
    pub fn speed(&self) -> Option<Speed> {
        let total: u64 = self.depths.iter().copied().map(u64::from).sum();
        Some(Speed {
            depth: total.checked_div(self.depths.len() as u64)? as u32,
            prompt: tokens_a_second(&self.read),
            generation: tokens_a_second(&self.written),
        })
    }

    /// Call this when the build, the model or the flags change, since the old speeds no longer apply.
    pub fn forget_speeds(&mut self) {
        self.read.clear();
        self.written.clear();
        self.depths.clear();
    }
}

fn first_day(today: Date) -> Date {
    today.saturating_sub(DAYS_OF_DEPTH.days())
}

fn push_recent<T>(list: &mut Vec<T>, item: T) {
    list.push(item);
    list.drain(..list.len().saturating_sub(RECENT));
}

/// Timings of a single token are left out, since the server reports no time for such an answer.
fn tokens_a_second(timings: &[Timing]) -> Option<f64> {
    let timed = || timings.iter().filter(|timing| timing.tokens > 1);
    let tokens: f64 = timed().map(|timing| f64::from(timing.tokens)).sum();
    let seconds: f64 = timed().map(|timing| timing.seconds).sum();
    (seconds > 0.0).then(|| tokens / seconds)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_deep_request_counts_for_a_month_and_for_its_own_model() {
        let mut requests = Requests::default();
        requests.note("a", &LogEvent::Request(60_000), date(2027, 1, 1));
        requests.note("a", &LogEvent::Done(900), date(2027, 1, 20));

        assert_eq!(requests.deepest("a", date(2027, 1, 31)), Some(60_000));
        assert_eq!(requests.deepest("a", date(2027, 2, 1)), Some(900));
        assert_eq!(requests.deepest("b", date(2027, 1, 31)), None);
    }
}
