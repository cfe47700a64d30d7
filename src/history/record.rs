//! All that is kept of one service's life: its builds, its incidents and its requests.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Incident;
use super::probation::{Conditions, Stint};
use super::requests::Requests;
use crate::base::error::Result;
use crate::base::store::{Store, read_note, write_privately};
use crate::base::types::{BuildId, Name};

const MOST_INCIDENTS: usize = 200;
const MOST_STINTS: usize = 1000;

/// Each list has the oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceRecord {
    pub stints: Vec<Stint>,
    pub incidents: Vec<Incident>,
    pub requests: Requests,
}

impl ServiceRecord {
    pub fn read(store: &Store, service: &Name) -> Self {
        read_note(&store.record_path(service)).unwrap_or_default()
    }

    pub fn update<T>(
        store: &Store,
        service: &Name,
        change: impl FnOnce(&mut Self) -> T,
    ) -> Result<T> {
        store.hold(|state| {
            let mut record = Self::read(store, service);
            let product = change(&mut record);
            keep_the_last(&mut record.incidents, MOST_INCIDENTS);
            keep_the_last(&mut record.stints, MOST_STINTS);
            if state.services.contains_key(service) {
                write_privately(&store.record_path(service), serde_json::to_vec(&record)?)?;
            }
            Ok(product)
        })
    }

    /// The newest incident of any service.
    pub fn last_incident(store: &Store) -> Option<Incident> {
        let services = store.state().ok()?.services.into_keys();
        let incidents = services.filter_map(|name| Self::read(store, &name).incidents.pop());
        incidents.max_by_key(|incident| incident.time)
    }

    /// Notes what the service runs. A new stint begins only if that has changed.
    pub fn note_stint(&mut self, build: &BuildId, conditions: Conditions, now: Timestamp) {
        let goes_on = |last: &Stint| last.build == *build && last.conditions == conditions;
        if !self.stints.last().is_some_and(goes_on) {
            self.stints.push(Stint::new(build.clone(), conditions, now));
            self.requests.forget_speeds();
        }
    }
}

fn keep_the_last<T>(list: &mut Vec<T>, most: usize) {
    list.drain(..list.len().saturating_sub(most));
}
