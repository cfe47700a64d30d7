//! Waits until a server has finished its answers, which a stop would cut off, or until nobody uses the server.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::vitals::{Vitals, is_computing, now};
use super::{Busy, Server};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::Step;
use crate::server::client::{Health, ServerClient};

const POLL: Duration = Duration::from_millis(200);
const POLL_FOR_QUIET: Duration = Duration::from_secs(1);
/// After the gates' own requests, the server must go this long without a request before it counts as quiet.
const QUIET_AFTER_THE_GATES: Duration = Duration::from_secs(5);

/// How a wait for a server's answers ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Waited {
    Idle,
    StillBusy,
    /// The server is stuck or has lost its GPU, so there is nothing to wait for.
    Hopeless,
}

/// What to do if the time is up and a request has made no progress during the whole wait.
#[derive(Clone, Copy, PartialEq)]
pub enum StillRequest {
    GiveUp,
    /// Keep waiting, until the request makes progress or counts as stuck.
    FindOut,
}

impl Server {
    /// Waits for the answers in flight, for as long as `wait_for_answers` in config.toml allows.
    pub(super) fn wait_until_idle(&self, cx: &Context, still: StillRequest) -> Result<Waited> {
        let Some(process) = self.process(cx)? else {
            return Ok(Waited::Idle);
        };
        let client = self.client()?;
        let limit = cx.config.service.wait_for_answers();
        let mut first_look = None;
        let mut step = None;
        // A slot shows as free just before its last words are sent, so the server must be seen idle twice in a row.
        let mut was_idle = false;
        loop {
            let (is_idle, vitals) = self.look(cx, &client, &process);
            let start = *first_look.get_or_insert(now());
            if self.is_hopeless(cx, &process, &vitals) {
                return Ok(Waited::Hopeless);
            }
            if is_idle && was_idle {
                return Ok(Waited::Idle);
            }
            let may_be_stuck = still == StillRequest::FindOut && vitals.pulse.is_still_since(start);
            if !is_idle && now() >= start + limit && !may_be_stuck {
                return Ok(Waited::StillBusy);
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

    /// Waits until the server has had no request for `quiet_for`. Fails if it is still in use at the `deadline`.
    pub(super) fn wait_for_quiet(&self, cx: &Context, deadline: Duration) -> Result<()> {
        let quiet_for = cx.config.service.quiet_for();
        let client = self.client()?;
        let mut step = None;
        // The watch or the user may restart the server meanwhile.
        while let Some(process) = self.process(cx)? {
            let (is_idle, vitals) = self.look(cx, &client, &process);
            let gates_end = vitals.asked_by_gates_until.filter(|end| *end <= now());
            let is_soon_after_the_gates =
                gates_end.is_some_and(|end| now() < end + QUIET_AFTER_THE_GATES);
            let is_quiet = is_idle && vitals.pulse.is_quiet_for(quiet_for, now());
            if (is_quiet && !is_soon_after_the_gates) || self.is_hopeless(cx, &process, &vitals) {
                break;
            }
            if !is_quiet && now() >= deadline {
                return Err(Busy::never_quiet(cx, self).into());
            }
            if !is_quiet && step.is_none() {
                let what = format!(
                    "until {} has had no request for {} s",
                    self.name,
                    quiet_for.as_secs()
                );
                step = Some(cx.progress.start(Step::Wait, what));
            }
            std::thread::sleep(POLL_FOR_QUIET.max(quiet_for / 60));
        }
        Ok(())
    }

    /// Runs `ask`. Its requests do not count as use of the server, and are not recorded as real requests.
    pub fn with_own_requests<T>(&self, cx: &Context, ask: impl FnOnce() -> Result<T>) -> Result<T> {
        /// The mark that the requests are rocbake's own expires after this time, in case rocbake is killed.
        const LONGEST_ASKING: Duration = Duration::from_secs(3600);
        let Some(process) = self.process(cx)? else {
            return ask();
        };
        self.update_vitals(cx, &process, |vitals| {
            vitals.asked_by_gates_until = Some(now() + LONGEST_ASKING);
        });
        let asked = ask();
        let looks = self.client()?.looks();
        self.update_vitals(cx, &process, |vitals| {
            vitals.pulse.take(&looks, now());
            vitals.pulse.forget_requests();
            vitals.asked_by_gates_until = Some(now());
        });
        asked
    }

    pub(super) fn process(&self, cx: &Context) -> Result<Option<PathBuf>> {
        Ok(self.unit_state(&cx.host)?.process)
    }

    /// Looks at the server once. Returns whether it is idle, and its updated vitals.
    fn look(&self, cx: &Context, client: &ServerClient, process: &Path) -> (bool, Vitals) {
        let looks = client.looks();
        let is_idle = match looks.iter().map(|look| look.health).max() {
            Some(Health::Busy | Health::Unresponsive) => false,
            Some(Health::Unknown) => !is_computing(process),
            None | Some(Health::Down | Health::Loading | Health::Asleep | Health::Idle) => true,
        };
        (is_idle, self.note_looks(cx, process, &looks))
    }
}
