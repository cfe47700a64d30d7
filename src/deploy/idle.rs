//! Waits until a server has finished its answers, since a stop would cut them.

use std::path::Path;
use std::time::{Duration, Instant};

use super::Server;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::process::family::ticks_used;
use crate::base::types::Step;
use crate::server::client::{Health, ServerClient};

const POLL: Duration = Duration::from_millis(200);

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

    fn is_busy(&self, cx: &Context, client: &ServerClient) -> bool {
        match client.health() {
            Health::Busy | Health::Unresponsive => true,
            Health::Down | Health::Loading | Health::Asleep | Health::Idle => false,
            Health::Unknown => match self.unit_state(&cx.host) {
                Ok(unit) => unit.process.is_some_and(|process| is_computing(&process)),
                Err(_) => true,
            },
        }
    }
}

/// A server that writes an answer keeps a core busy even with a GPU, and an idle one uses next to nothing.
fn is_computing(process: &Path) -> bool {
    /// The kernel counts a hundred ticks a second, so this is a tenth of a core.
    const BUSY_TICKS: u64 = 5;
    let before = ticks_used(process);
    std::thread::sleep(Duration::from_millis(500));
    ticks_used(process) >= before + BUSY_TICKS
}
