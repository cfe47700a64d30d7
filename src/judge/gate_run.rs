//! Runs the gates beside the services, which are paused no longer than they must be.

use super::gates::{GateResult, GateRunner, GateStatus, ServiceAccess};
use super::measure::CheckSetup;
use super::routed;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Build, PauseReason};
use crate::base::types::{Check, Gate};
use crate::deploy::{Server, ServiceStatus, Transaction};
use crate::server::client::ServerClient;
use crate::server::router::{LoadState, UsableModel};
use crate::server::workload::Workload;

const MODEL_GATES: [Gate; 3] = [Gate::Answers, Gate::Perplexity, Gate::Speed];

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
        // A router tells which of its models are in use only until it is paused.
        let models = self.routed_models(cx, &self.setup.workload)?;
        let mut others = Vec::new();
        for server in self.other_services(cx)? {
            others.push((self.routed_models(cx, &server.workload)?, server));
        }
        let mut results = self.run_gates(cx, transaction, models)?;
        for (models, server) in others {
            if any_failed(&results) {
                break;
            }
            for mut result in self.ask(cx, transaction, &server, models)? {
                result.detail = format!("the service {}: {}", server.name, result.detail);
                results.push(result);
            }
        }
        Ok(results)
    }

    /// Any other server than a router has none.
    fn routed_models(&self, cx: &Context, workload: &Workload) -> Result<Vec<UsableModel>> {
        if !workload.is_a_router() || !MODEL_GATES.iter().any(|gate| self.setup.check.wants(*gate))
        {
            return Ok(Vec::new());
        }
        routed::models(cx, workload, self.baseline.unwrap_or(self.build))
    }

    fn run_gates(
        &self,
        cx: &Context,
        transaction: &mut Transaction<'_>,
        models: Vec<UsableModel>,
    ) -> Result<Vec<GateResult>> {
        let runner = GateRunner::new(cx, self.build, self.setup, self.baseline)?;
        if models.is_empty() {
            return runner.run(&mut self.services(cx, transaction));
        }
        let first = [Gate::Starts, Gate::Device, Gate::Ops];
        let mut results = runner.run_among(&first, &mut self.services(cx, transaction))?;
        if !any_failed(&results) {
            results.extend(self.judge_in_turn(cx, transaction, models)?);
        }
        if !any_failed(&results) {
            results
                .extend(runner.run_among(&[Gate::Command], &mut self.services(cx, transaction))?);
        }
        Ok(results)
    }

    /// Judges each model in use. If none is, or none of those runs on the old build, the smallest that does is judged.
    fn judge_in_turn(
        &self,
        cx: &Context,
        transaction: &mut Transaction<'_>,
        models: Vec<UsableModel>,
    ) -> Result<Vec<GateResult>> {
        let mut results = Vec::new();
        let mut broken_on_both = Vec::new();
        for UsableModel {
            mut workload,
            is_in_use,
        } in models
        {
            if any_failed(&results) || (!is_in_use && !results.is_empty()) {
                break;
            }
            workload.env.clone_from(&self.setup.workload.env);
            let name = workload
                .route
                .as_ref()
                .map(|route| route.name.clone())
                .unwrap_or_default();
            let setup = CheckSetup {
                check: self.setup.check.clone(),
                workload,
            };
            let gate_run = GateRun {
                setup: &setup,
                ..*self
            };
            let runner = GateRunner::new(cx, self.build, &setup, self.baseline)?;
            let mut verdicts =
                runner.run_among(&MODEL_GATES, &mut gate_run.services(cx, transaction))?;
            for verdict in &mut verdicts {
                verdict.detail = format!("{name}: {}", verdict.detail);
            }
            if any_failed(&verdicts) && runner.has_seen_the_baseline_fail() {
                broken_on_both.extend(
                    verdicts
                        .into_iter()
                        .find(|verdict| verdict.fault().is_some()),
                );
            } else {
                results.extend(verdicts);
            }
        }
        // Such a model holds nothing, unless no other has shown that the build works.
        if !results.is_empty() {
            for verdict in &mut broken_on_both {
                verdict.status = GateStatus::Skipped;
            }
        }
        results.extend(broken_on_both);
        Ok(results)
    }

    fn services<'a, 'b>(
        &'a self,
        cx: &'a Context,
        transaction: &'a mut Transaction<'b>,
    ) -> Services<'a, 'b> {
        Services {
            cx,
            gate_run: self,
            transaction,
        }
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
                && !server.workload.serves(&self.setup.workload)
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
        models: Vec<UsableModel>,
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
        let mut results = gate_run.run_gates(cx, transaction, models)?;
        results.retain(|result| result.name == Gate::Answers);
        Ok(results)
    }
}

fn any_failed(results: &[GateResult]) -> bool {
    results.iter().any(|result| result.fault().is_some())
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
            if !server.workload.serves(workload)
                || state.build_of(&server.service) != Some(baseline.id())
            {
                continue;
            }
            let status = ServiceStatus::of(cx, &server)?;
            // Asking a router for a model that is not loaded could push out one that somebody uses.
            let is_loaded = match &workload.route {
                Some(route) => server
                    .routed_models()?
                    .iter()
                    .any(|it| it.name == route.name && it.state() == LoadState::Loaded),
                None => true,
            };
            if status.healthy
                && is_loaded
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
