//! Runs the gates beside the services, which are paused no longer than they must be.

use crate::context::Context;
use crate::deploy::{Server, ServiceStatus, Transaction};
use crate::error::Result;
use crate::gates::{GateResult, GateRunner, Surroundings};
use crate::measure::CheckSetup;
use crate::measure::client::ServerClient;
use crate::store::{Build, PauseReason};

pub struct Judging<'a> {
    pub build: &'a Build,
    pub setup: &'a CheckSetup,
    /// The last good build, which this one is to be no worse than.
    pub baseline: Option<&'a Build>,
    pub reason: PauseReason,
}

impl Judging<'_> {
    /// The services stay paused when this returns, so that the transaction can start them on either build.
    pub fn run(&self, cx: &Context, transaction: &mut Transaction<'_>) -> Result<Vec<GateResult>> {
        let mut services = Services {
            cx,
            judging: self,
            transaction,
        };
        GateRunner::new(cx, self.build, self.setup, self.baseline)?.run(&mut services)
    }
}

struct Services<'a, 'b> {
    cx: &'a Context,
    judging: &'a Judging<'a>,
    transaction: &'a mut Transaction<'b>,
}

impl Surroundings for Services<'_, '_> {
    fn running_baseline(&self) -> Result<Option<ServerClient>> {
        let cx = self.cx;
        let CheckSetup { check, workload } = self.judging.setup;
        let Some(baseline) = self.judging.baseline else {
            return Ok(None);
        };
        let state = cx.store.state()?;
        for server in Server::all(&cx.store, &state) {
            let runs_the_same =
                server.workload.model == workload.model && server.workload.args == workload.args;
            if !runs_the_same || state.build_of(&server.service) != Some(baseline.id()) {
                continue;
            }
            let status = ServiceStatus::of(cx, &server)?;
            if status.healthy
                && status.up_to_date != Some(false)
                && self.transaction.is_idle_soon(&server)?
            {
                let client = ServerClient::new(server.client()?, workload, check.time_limit());
                return Ok(Some(client));
            }
        }
        Ok(None)
    }

    fn is_a_pause_worth_sparing(&self) -> Result<bool> {
        Ok(self.judging.reason == PauseReason::Upgrade && self.transaction.would_pause_any()?)
    }

    fn free_the_gpu(&mut self) -> Result<()> {
        self.transaction.pause(self.judging.reason)
    }
}
