//! What a server is doing just now. Asking loads no model and wakes none.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{RequestError, ServerClient};
use crate::server::router::LoadState;

const TIME_TO_BE_HEALTHY: Duration = Duration::from_secs(5);
/// The server answers between two batches, so a longer silence means that it is at work, or stuck.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
/// The status with which a server answers while it loads its model.
const LOADING: u16 = 503;

/// The order matters: a router's health is the greatest of its models' healths.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Down,
    Loading,
    Asleep,
    Idle,
    /// The server is up, but does not show what it is doing, as with `--no-slots`.
    Unknown,
    Busy,
    Unresponsive,
}

/// What one look at a model showed.
pub struct Look {
    /// The model's name in a router. Empty for a server with one model, and for the router itself.
    pub model: String,
    pub health: Health,
    pub slots: Vec<Slot>,
    pub is_loading: bool,
}

/// A place for one request. Its counts change once in each batch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub is_busy: bool,
    /// The number of its present request, or else of its last one.
    pub task: Option<i64>,
    /// How many tokens its context holds.
    pub depth: Option<u64>,
    pub tokens_read: Option<u64>,
    pub tokens_written: Option<u64>,
}

impl Slot {
    fn read(slot: &Value) -> Option<Self> {
        // Older servers give `next_token` as an object, not as a list.
        let next = slot["next_token"].get(0).unwrap_or(&slot["next_token"]);
        Some(Self {
            is_busy: slot["is_processing"].as_bool()?,
            task: slot["id_task"].as_i64().filter(|task| *task >= 0),
            depth: slot["n_prompt_tokens"].as_u64(),
            tokens_read: slot["n_prompt_tokens_processed"].as_u64(),
            tokens_written: next["n_decoded"].as_u64(),
        })
    }
}

impl Look {
    fn without_slots(model: Option<&str>, health: Health) -> Self {
        Self {
            model: model.unwrap_or_default().to_owned(),
            health,
            slots: Vec::new(),
            is_loading: health == Health::Loading,
        }
    }
}

impl ServerClient {
    /// Whether any web server is there, ready or not.
    pub fn answers(&self) -> bool {
        self.connection.answers(TIME_TO_BE_HEALTHY)
    }

    /// Whether the server has come up. A router counts as up even if none of its models can load.
    pub fn is_healthy(&self) -> bool {
        self.connection
            .text("/health", None, TIME_TO_BE_HEALTHY)
            .is_ok()
    }

    /// Whether the server refuses a request without the key. `None` if it does not answer.
    pub fn refuses_strangers(&self) -> Option<bool> {
        self.connection
            .refuses_strangers(super::chat::PATH, TIME_TO_BE_HEALTHY)
    }

    /// Asks only `/health`, which adds nothing to the server's log. A server that is ready gives `Unknown`.
    pub fn glance(&self) -> Health {
        match self.connection.text("/health", None, TIME_TO_ANSWER) {
            Err(RequestError::NoAnswer(_)) => Health::Down,
            Err(RequestError::TimedOut(_)) => Health::Unresponsive,
            Err(RequestError::Refused(_, status, _)) if status == LOADING => Health::Loading,
            _ => Health::Unknown,
        }
    }

    pub fn health(&self) -> Health {
        let healths = self.looks().into_iter().map(|look| look.health);
        healths.max().unwrap_or(Health::Down)
    }

    /// One look at each model.
    pub fn looks(&self) -> Vec<Look> {
        let glance = self.glance();
        if glance != Health::Unknown {
            return vec![Look::without_slots(None, glance)];
        }
        if !self.is_a_router {
            return vec![self.look_at(None)];
        }
        let mut looks = Vec::new();
        for model in self.routed_models() {
            let name = Some(model.name.as_str());
            looks.push(match model.state() {
                // A loading model counts as busy, since somebody's request is waiting for it.
                LoadState::Loading => Look {
                    is_loading: true,
                    ..Look::without_slots(name, Health::Busy)
                },
                LoadState::Loaded => self.look_at(name),
                LoadState::Sleeping => Look::without_slots(name, Health::Asleep),
                LoadState::Unloaded => Look::without_slots(name, Health::Idle),
            });
        }
        looks
    }

    fn look_at(&self, model: Option<&str>) -> Look {
        let only = |health| Look::without_slots(model, health);
        // Asking for the slots would wake a server that sleeps.
        match self.get("/props", model, TIME_TO_ANSWER) {
            Ok(properties) if properties.json["is_sleeping"] == true => {
                return only(Health::Asleep);
            }
            Err(RequestError::NoAnswer(_)) => return only(Health::Down),
            Err(RequestError::TimedOut(_)) => return only(Health::Unresponsive),
            _ => {}
        }
        let page = self.get("/slots", model, TIME_TO_ANSWER);
        let listed = match page.and_then(|page| page.part::<Vec<Value>>("")) {
            Ok(listed) => listed,
            Err(RequestError::TimedOut(_)) => return only(Health::Unresponsive),
            Err(_) => return only(Health::Unknown),
        };
        let Some(slots) = listed.iter().map(Slot::read).collect::<Option<Vec<_>>>() else {
            return only(Health::Unknown);
        };
        let health = if slots.iter().any(|slot| slot.is_busy) {
            Health::Busy
        } else {
            Health::Idle
        };
        Look {
            slots,
            ..only(health)
        }
    }
}
