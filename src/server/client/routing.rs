//! The requests that only a router takes.

use std::time::{Duration, Instant};

use serde_json::json;

use super::ServerClient;
use crate::server::router::{LoadState, RoutedModel};

const TIME_TO_LIST: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

impl ServerClient {
    /// A router's models.
    /// Asking loads and wakes none. Empty for a server with one model, and for a router that is down.
    pub fn routed_models(&self) -> Vec<RoutedModel> {
        if !self.is_a_router {
            return Vec::new();
        }
        let page = self.get("/models", None, TIME_TO_LIST);
        page.and_then(|page| page.part("/data")).unwrap_or_default()
    }

    /// The model that the requests are addressed to, as the router lists it.
    pub fn routed_model(&self) -> Option<RoutedModel> {
        let name = self.model.as_ref()?;
        self.routed_models()
            .into_iter()
            .find(|model| model.name == *name)
    }

    /// Tells a router to load the model, even if it does not load models on demand. Returns whether it loaded in time.
    pub fn load_model(&self, limit: Duration) -> bool {
        if self.model.is_none() {
            return true;
        }
        let start = Instant::now();
        // This is refused for a model that is loaded already.
        let _ = self.post_text("/models/load", &json!({}), limit);
        while start.elapsed() < limit {
            match self.routed_model().as_ref().map(RoutedModel::state) {
                Some(LoadState::Loading) => std::thread::sleep(POLL),
                Some(LoadState::Loaded | LoadState::Sleeping) => return true,
                Some(LoadState::Unloaded) | None => return false,
            }
        }
        false
    }
}
