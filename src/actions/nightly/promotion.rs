//! Puts a night's build through the gates, and switches to it if none fails.

use std::collections::BTreeSet;

use super::upgrade_run::{Attempt, UpgradeRun};
use crate::base::error::{Blame, Error, Result};
use crate::base::store::{Build, PauseReason};
use crate::base::types::text;
use crate::build::pipeline::Built;
use crate::deploy::{
    Busy, Restored, ServiceError, Snapshot, Switch, SwitchResult, Transaction, Undone,
};
use crate::history::{Night, NightOutcome, RecordedStatus};
use crate::judge::{
    Fault, GateResult, GateRun, Gpu, GpuRequest, HookError, Occasion, with_the_gpu,
};

const OVERTAKEN: &str = "you moved this variant to another build while the night was running";
const GPU_IS_BUSY: &str =
    "the GPU is out of memory; `before_check` can stop a server that holds it";

impl UpgradeRun<'_> {
    pub(super) fn judge_and_switch(
        &self,
        built: &Built,
        baseline: Option<&Build>,
        snapshot: &Snapshot,
    ) -> Result<Attempt> {
        // The service may have got another model or other flags while the compiler ran.
        let setup = self.nightly.choose(self.cx, self.variant)?.resolve();
        let gate_run = GateRun {
            cx: self.cx,
            build: &built.build,
            baseline,
            setup: &setup,
            occasion: Occasion::Upgrade,
        };
        let request = GpuRequest {
            hooks: &setup.hooks,
            policy: self.nightly.policy,
            reason: PauseReason::Upgrade,
        };
        let judged = with_the_gpu(self.cx, &request, |gpu| {
            let judged = self.judge(gpu, &gate_run, built, snapshot);
            let mut attempt = judged.unwrap_or_else(|error| self.stopped_by(&error, &built.build));
            resume(gpu.transaction, &mut attempt.night);
            Ok(attempt)
        });
        match judged {
            Err(error) if error.downcast::<HookError>().is_some() => {
                Ok(self.stopped_by(&error, &built.build))
            }
            judged => judged,
        }
    }

    /// A server that is busy, or a hook that refuses, puts the night off.
    fn stopped_by(&self, error: &Error, build: &Build) -> Attempt {
        if error.downcast::<Busy>().is_some() || error.downcast::<HookError>().is_some() {
            return self.attempt(build, NightOutcome::Deferred, &error.to_string(), &[]);
        }
        Attempt::failed(&self.variant.name, error)
    }

    fn judge(
        &self,
        gpu: &mut Gpu<'_, '_>,
        gate_run: &GateRun<'_>,
        built: &Built,
        snapshot: &Snapshot,
    ) -> Result<Attempt> {
        let build = &built.build;
        let gates = gate_run.run(gpu)?;
        let faults: Vec<_> = gates.iter().filter_map(GateResult::fault).collect();
        if faults.is_empty() {
            return self.promote(gpu.transaction, built, &gates, snapshot);
        }
        let failed = named(&gates, RecordedStatus::Failed);
        let may_pass_later = |fault: &Fault| matches!(fault, Fault::OutOfMemory | Fault::Unclear);
        let (outcome, detail) = if !faults.iter().all(may_pass_later) {
            (NightOutcome::Held, format!("it failed: {failed}"))
        } else if faults.contains(&Fault::OutOfMemory) {
            (NightOutcome::Deferred, GPU_IS_BUSY.to_owned())
        } else {
            let detail = format!("could not tell whether it passes: {failed}");
            (NightOutcome::Deferred, detail)
        };
        Ok(self.attempt(build, outcome, &detail, &gates))
    }

    /// Switches to the build, and back again if a service does not get healthy on it.
    fn promote(
        &self,
        transaction: &mut Transaction<'_>,
        built: &Built,
        gates: &[GateResult],
        snapshot: &Snapshot,
    ) -> Result<Attempt> {
        let build = &built.build;
        let advanced = transaction.commit(|draft| {
            draft.advance(self.variant, built, Switch::IfVariantIsCurrent, snapshot)
        });
        let error = match advanced {
            Ok(advanced) => {
                advanced.mention_what_was_left(&*self.cx.progress, &self.variant.name);
                if advanced.result == SwitchResult::SetAside {
                    return Ok(self.attempt(build, NightOutcome::Deferred, OVERTAKEN, gates));
                }
                let passed = named(gates, RecordedStatus::Passed);
                let detail = format!("no gate failed; passed: {passed}");
                return Ok(self.attempt(build, NightOutcome::Promoted, &detail, gates));
            }
            Err(error) => error,
        };
        let Some(undone) = error.downcast::<Undone>() else {
            return Err(error);
        };
        if !undone.is_old_build_in_place() {
            return Ok(self.attempt(build, NightOutcome::Failed, &error.with_hint(), gates));
        }
        let mut attempt = self.attempt(build, NightOutcome::Held, &error.with_hint(), gates);
        // The versions are at fault only if the server does get healthy on the old ones.
        if let Some(ServiceError::Unhealthy { .. }) = undone.failure.downcast()
            && let Restored::Back = undone.restored
        {
            attempt.blames.push(Blame::Versions);
        }
        Ok(attempt)
    }
}

/// The servers were paused once, and start once: on the new build if it was promoted, and else on the old.
fn resume(transaction: &mut Transaction<'_>, night: &mut Night) {
    if let Err(not_back) = transaction.resume() {
        night.detail = format!("{}, and {}", night.detail, not_back.with_hint());
    }
    night.downtime = transaction.downtime().as_secs_f64();
}

/// Each gate is named once, however many models it has run with.
fn named(gates: &[GateResult], status: RecordedStatus) -> String {
    let matching = gates.iter().filter(|gate| gate.status() == status);
    text::join(BTreeSet::from_iter(matching.map(|gate| gate.name)), ", ")
}
