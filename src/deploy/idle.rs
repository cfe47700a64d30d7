//! Waits until a server has finished its answers, since a stop would cut them.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::Server;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::process::family::ticks_used;
use crate::base::types::Step;
use crate::server::connection::{LocalServer, RequestError};
use crate::server::router::{LoadState, RoutedModel, page_of};

const POLL: Duration = Duration::from_millis(200);
/// The server answers between two batches, so a longer silence means that it is at work.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Properties {
    #[serde(default)]
    is_sleeping: bool,
}

#[derive(Deserialize)]
struct Slot {
    is_processing: bool,
}

impl Server {
    /// Says whether it fell idle in the time that config.toml allows.
    pub(super) fn wait_until_idle(&self, cx: &Context) -> Result<bool> {
        let client = self.client()?;
        let limit = cx.config.service.wait_for_answers();
        let start = Instant::now();
        let mut step = None;
        // A slot is free a moment before its last words are sent, so it must be seen idle twice.
        let mut was_idle = false;
        loop {
            let is_idle = !self.is_busy(cx, &client);
            if is_idle && was_idle {
                return Ok(true);
            }
            if !is_idle && start.elapsed() >= limit {
                return Ok(false);
            }
            if !is_idle && step.is_none() {
                let what = format!(
                    "for {} to finish its answers, at most {} s",
                    self.name,
                    limit.as_secs()
                );
                step = Some(cx.progress.start(Step::Wait, what));
            }
            was_idle = is_idle;
            std::thread::sleep(POLL);
        }
    }

    fn is_busy(&self, cx: &Context, client: &LocalServer) -> bool {
        if !self.workload.is_a_router() {
            return self.is_model_busy(cx, client, str::to_owned);
        }
        let models = RoutedModel::all(client).unwrap_or_default();
        models.iter().any(|model| match model.state() {
            // Somebody's request is waiting for it.
            LoadState::Loading => true,
            LoadState::Loaded => self.is_model_busy(cx, client, |path| page_of(&model.name, path)),
            LoadState::Sleeping | LoadState::Unloaded => false,
        })
    }

    fn is_model_busy(
        &self,
        cx: &Context,
        client: &LocalServer,
        page: impl Fn(&str) -> String,
    ) -> bool {
        // Asking for the slots would wake a server that sleeps.
        match client.ask::<Properties>(&page("/props"), None, ANSWER_TIMEOUT) {
            Ok(properties) if properties.is_sleeping => return false,
            Err(RequestError::NoAnswer(_)) => return false,
            Err(RequestError::Refused(_, status, _)) if status == LOADING => return false,
            _ => {}
        }
        match client.ask::<Vec<Slot>>(&page("/slots"), None, ANSWER_TIMEOUT) {
            Ok(slots) => slots.iter().any(|slot| slot.is_processing),
            Err(RequestError::TimedOut(_)) => true,
            // `--no-slots` turns that page off.
            Err(_) => self.unit_state(&cx.host).map_or(true, |unit| {
                unit.process.is_some_and(|it| is_computing(&it))
            }),
        }
    }
}

/// The status with which a server answers while it loads its model.
const LOADING: u16 = 503;

/// A server that writes an answer keeps a core busy even with a GPU, and an idle one uses next to nothing.
fn is_computing(process: &Path) -> bool {
    /// The kernel counts a hundred ticks a second, so this is a tenth of a core.
    const BUSY_TICKS: u64 = 5;
    let before = ticks_used(process);
    std::thread::sleep(Duration::from_millis(500));
    ticks_used(process) >= before + BUSY_TICKS
}
