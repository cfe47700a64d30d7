//! Runs the gates beside the services, which are paused no longer than they must be.

use crate::context::Context;
use crate::deploy::{Server, ServiceStatus, Transaction};
use crate::error::Result;
use crate::gates::{GateResult, GateRunner, ServiceAccess};
use crate::measure::CheckSetup;
use crate::measure::client::ServerClient;
use crate::store::{Build, PauseReason};
use crate::types::{Check, Gate};

pub struct GateRun<'a> {
    pub build: &'a Build,
    pub setup: &'a CheckSetup,
    /// The last good build, which this one is to be no worse than.
    pub baseline: Option<&'a Build>,
    pub reason: PauseReason,
}

impl GateRun<'_> {
    /// The services stay paused when this returns, so that the transaction can start them on either build.
    pub fn run(&self, cx: &Context, transaction: &mut Transaction<'_>) -> Result<Vec<GateResult>> {
        let others = self.other_services(cx)?;
        let mut results = self.run_gates(cx, transaction)?;
        for server in others {
            if results.iter().any(|result| result.fault().is_some()) {
                break;
            }
            for mut result in self.ask(cx, transaction, &server)? {
                result.detail = format!("the service {}: {}", server.name, result.detail);
                results.push(result);
            }
        }
        Ok(results)
    }

    fn run_gates(
        &self,
        cx: &Context,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<GateResult>> {
        let mut services = Services {
            cx,
            gate_run: self,
            transaction,
        };
        GateRunner::new(cx, self.build, self.setup, self.baseline)?.run(&mut services)
    }

    /// The healthy services that an upgrade would move, and whose model or flags the gates do not use.
    fn other_services(&self, cx: &Context) -> Result<Vec<Server>> {
        let mut others = Vec::new();
        if self.reason != PauseReason::Upgrade || !self.setup.check.wants(Gate::Answers) {
            return Ok(others);
        }
        let state = cx.store.state()?;
        for server in Server::all(&cx.store, &state) {
            if state.followed_by(&server.service) == Some(&self.build.variant)
                && !server.workload.runs_the_same_as(&self.setup.workload)
                && ServiceStatus::of(cx, &server)?.healthy
            {
                others.push(server);
            }
        }
        Ok(others)
    }

    /// Runs the `answers` gate alone, with that service's model and flags.
    fn ask(
        &self,
        cx: &Context,
        transaction: &mut Transaction<'_>,
        server: &Server,
    ) -> Result<Vec<GateResult>> {
        let setup = CheckSetup {
            check: Check {
                gates: Some(vec![Gate::Answers]),
                timeout: self.setup.check.timeout,
                ..Check::default()
            },
            workload: server.workload.with_env(&self.setup.workload.env),
        };
        let gate_run = GateRun {
            setup: &setup,
            ..*self
        };
        let mut results = gate_run.run_gates(cx, transaction)?;
        results.retain(|result| result.name == Gate::Answers);
        Ok(results)
    }
}

struct Services<'a, 'b> {
    cx: &'a Context,
    gate_run: &'a GateRun<'a>,
    transaction: &'a mut Transaction<'b>,
}

impl ServiceAccess for Services<'_, '_> {
    fn running_baseline(&self) -> Result<Option<ServerClient>> {
        let cx = self.cx;
        let CheckSetup { check, workload } = self.gate_run.setup;
        let Some(baseline) = self.gate_run.baseline else {
            return Ok(None);
        };
        let state = cx.store.state()?;
        for server in Server::all(&cx.store, &state) {
            if !server.workload.runs_the_same_as(workload)
                || state.build_of(&server.service) != Some(baseline.id())
            {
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
        Ok(self.gate_run.reason == PauseReason::Upgrade && self.transaction.would_pause_any()?)
    }

    fn free_the_gpu(&mut self) -> Result<()> {
        self.transaction.pause(self.gate_run.reason)
    }
}
