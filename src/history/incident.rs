//! One failure of a service in use.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::base::types::{BuildId, Name};

/// Incidents that are less than this apart belong to one run of incidents.
const GAP_BETWEEN_RUNS: SignedDuration = SignedDuration::from_hours(1);
const FIRST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IncidentKind {
    Stuck,
    LostDevice,
    Crash,
}

/// The JSON keys are stable, and no value holds any text of a prompt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Incident {
    pub time: Timestamp,
    pub service: Name,
    pub kind: IncidentKind,
    pub build: BuildId,
    /// What happened, and what rocbake did about it.
    pub detail: String,
    /// The model's name, where the service is a router.
    pub model: Option<String>,
    /// How many tokens the request had, where that is known.
    pub depth: Option<u32>,
    /// The cause, where the log shows a known one.
    pub diagnosis: Option<String>,
    /// True if the build is not at fault, as after a kill, a shortage or a failure to start.
    pub blames_no_build: bool,
    /// The end of the server's log.
    pub log: Vec<String>,
}

impl Incident {
    pub fn summary(&self) -> &str {
        self.detail.lines().next().unwrap_or_default()
    }
}

/// How many earlier incidents are in the same run as an incident at `time`. `earlier` has the oldest first.
pub fn place_in_its_run(
    earlier: impl DoubleEndedIterator<Item = Timestamp>,
    time: Timestamp,
) -> u32 {
    let mut next = time;
    let mut place = 0;
    for time in earlier.rev() {
        if next.duration_since(time) >= GAP_BETWEEN_RUNS {
            break;
        }
        next = time;
        place += 1;
    }
    place
}

/// The first restart of a run has no delay. Later delays start at `FIRST_DELAY`, and double up to `LONGEST_DELAY`.
pub fn delay_of_the_restart(place: u32) -> Duration {
    match place.checked_sub(1) {
        None => Duration::ZERO,
        Some(doublings) => (FIRST_DELAY * (1 << doublings.min(8))).min(LONGEST_DELAY),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restarts_back_off_up_to_five_minutes() {
        let delays = [0, 1, 2, 3, 5, 6, 200].map(|place| delay_of_the_restart(place).as_secs());
        assert_eq!(delays, [0, 10, 20, 40, 160, 300, 300]);
    }

    #[test]
    fn an_hour_without_an_incident_ends_a_run() {
        let at = |minutes: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
        let earlier = [0, 100, 150, 200].map(at);
        assert_eq!(place_in_its_run(earlier.into_iter(), at(250)), 3);
        assert_eq!(place_in_its_run(earlier.into_iter(), at(260)), 0);
    }
}
