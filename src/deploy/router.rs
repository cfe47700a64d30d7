//! What is different about a service that is a router. A router's `/health` succeeds even if no model can load.

use std::time::{Duration, Instant};

use super::Server;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::Step;
use crate::server::router::{self, LoadState, RoutedModel};

impl Server {
    /// The models of a router that is up. The list is empty for a server with one model.
    pub fn routed_models(&self) -> Result<Vec<RoutedModel>> {
        Ok(self.client()?.routed_models())
    }

    /// Tries the router's models in turn, and says whether one has answered.
    pub(super) fn has_a_model_that_answers(&self, cx: &Context, limit: Duration) -> Result<bool> {
        let models = self.routed_models()?;
        let usable = router::usable_models(cx, &self.workload, &models);
        let mut workloads: Vec<_> = usable.into_iter().map(|model| model.workload).collect();
        if workloads.is_empty() {
            // No model is usable, so try the first one anyway.
            // The router downloads a preset's model itself, and for any other model its log will say what is wrong.
            workloads.extend(
                models
                    .first()
                    .map(|model| model.workload(cx, &self.workload)),
            );
        }
        let start = Instant::now();
        for workload in workloads {
            let time_left = limit.saturating_sub(start.elapsed());
            let client = self.client()?.for_workload(&workload, time_left);
            let name = client.model.clone().unwrap_or_default();
            let _step = cx.progress.start(Step::Load, format!("the model {name}"));
            if client.load_model(time_left) && client.answers_at_all() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The first model that failed to load. `None` if any model is loading, loaded or asleep.
pub(super) fn only_failure(models: &[RoutedModel]) -> Option<&RoutedModel> {
    if models
        .iter()
        .any(|model| model.state() != LoadState::Unloaded)
    {
        return None;
    }
    models.iter().find(|model| model.has_failed())
}
