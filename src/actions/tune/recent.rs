//! Keeps the last tuning, so that `--apply` can apply what was just shown without half an hour's wait.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::candidate::{Candidate, CandidateRecord};
use super::contest::Winner;
use crate::base::context::Context;
use crate::base::store::write_privately;
use crate::base::types::Sha256;
use crate::judge::GateSettings;

/// After a day the driver, or whatever else runs on the GPU, may well have changed.
const SECONDS_TO_KEEP: i64 = 24 * 60 * 60;

/// What the contests have found.
pub struct Findings {
    /// The first candidate is the user's present setup.
    pub candidates: Vec<Candidate>,
    pub winner: Winner,
    /// Whether some contest ended for lack of time.
    pub ran_out_of_time: bool,
    /// The time that the contests were given.
    pub time: Duration,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    key: Sha256,
    time: Timestamp,
    candidates: Vec<CandidateRecord>,
    winner: Winner,
    ran_out_of_time: bool,
    time_given: Duration,
}

/// All that a tuning's result depends on.
pub fn key(cx: &Context, settings: &GateSettings, entrants: &[Candidate]) -> Sha256 {
    let mut builds = Vec::new();
    for entrant in entrants {
        builds.push((
            entrant.build.id(),
            entrant.label(),
            entrant.workload.fingerprint(),
        ));
    }
    Sha256::of_value(&(builds, settings, cx.host.kernel(), cx.host.mesa_version()))
}

/// A failure to write is ignored, since it only means that `--apply` has to tune again.
pub fn save(cx: &Context, key: Sha256, findings: &Findings) {
    let stored = Stored {
        key,
        time: Timestamp::now(),
        candidates: findings.candidates.iter().map(Candidate::record).collect(),
        winner: findings.winner,
        ran_out_of_time: findings.ran_out_of_time,
        time_given: findings.time,
    };
    if let Ok(json) = serde_json::to_vec(&stored) {
        let _ = write_privately(&cx.store.last_tuning_path(), json);
    }
}

/// The last tuning's findings, if they are still valid. `time` is how long a new tuning would be given.
pub fn load(cx: &Context, key: Sha256, entrants: &[Candidate], time: Duration) -> Option<Findings> {
    let json = std::fs::read(cx.store.last_tuning_path()).ok()?;
    let stored: Stored = serde_json::from_slice(&json).ok()?;
    let age = Timestamp::now().as_second() - stored.time.as_second();
    let count = stored.candidates.len();
    let names_a_stranger = stored.winner.place >= count || stored.winner.in_doubt >= Some(count);
    let could_find_more = stored.ran_out_of_time && time > stored.time_given;
    if stored.key != key || age > SECONDS_TO_KEEP || names_a_stranger || could_find_more {
        return None;
    }
    let mut candidates = Vec::new();
    for record in stored.candidates {
        candidates.push(Candidate::from_record(record, entrants)?);
    }
    Some(Findings {
        candidates,
        winner: stored.winner,
        ran_out_of_time: stored.ran_out_of_time,
        time: stored.time_given,
    })
}
