//! What a server is doing just now. Asking loads no model and wakes none.

use std::time::Duration;

use serde::Deserialize;

use super::{RequestError, ServerClient};
use crate::server::router::LoadState;

const TIME_TO_BE_HEALTHY: Duration = Duration::from_secs(5);
/// The server answers between two batches, so a longer silence means that it is at work, or stuck.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
/// The status with which a server answers while it loads its model.
const LOADING: u16 = 503;

/// A router is as its models are, and of those the one that comes last here counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Down,
    Loading,
    Asleep,
    Idle,
    /// It is up, and does not tell what it does. `--no-slots` has that effect.
    Unknown,
    Busy,
    Unresponsive,
}

#[derive(Deserialize)]
struct Slot {
    is_processing: bool,
}

impl ServerClient {
    /// Whether any web server is there, ready or not.
    pub fn answers(&self) -> bool {
        self.connection.answers(TIME_TO_BE_HEALTHY)
    }

    /// Whether it has come up. A router has, even if none of its models can load.
    pub fn is_healthy(&self) -> bool {
        self.connection
            .text("/health", None, TIME_TO_BE_HEALTHY)
            .is_ok()
    }

    /// Whether it insists on its key. There is no telling if it does not answer.
    pub fn refuses_strangers(&self) -> Option<bool> {
        self.connection
            .refuses_strangers(super::chat::PATH, TIME_TO_BE_HEALTHY)
    }

    pub fn health(&self) -> Health {
        if !self.is_a_router {
            return self.health_of(None);
        }
        let models = self.routed_models();
        let healths = models.iter().map(|model| match model.state() {
            // Somebody's request is waiting for it.
            LoadState::Loading => Health::Busy,
            LoadState::Loaded => self.health_of(Some(&model.name)),
            LoadState::Sleeping => Health::Asleep,
            LoadState::Unloaded => Health::Idle,
        });
        healths.max().unwrap_or(Health::Down)
    }

    fn health_of(&self, model: Option<&str>) -> Health {
        // Asking for the slots would wake a server that sleeps.
        match self.get("/props", model, TIME_TO_ANSWER) {
            Ok(properties) if properties.json["is_sleeping"] == true => return Health::Asleep,
            Err(RequestError::NoAnswer(_)) => return Health::Down,
            Err(RequestError::Refused(_, status, _)) if status == LOADING => {
                return Health::Loading;
            }
            _ => {}
        }
        let page = self.get("/slots", model, TIME_TO_ANSWER);
        match page.and_then(|page| page.part::<Vec<Slot>>("")) {
            Ok(slots) if slots.iter().any(|slot| slot.is_processing) => Health::Busy,
            Ok(_) => Health::Idle,
            Err(RequestError::TimedOut(_)) => Health::Unresponsive,
            Err(_) => Health::Unknown,
        }
    }
}
