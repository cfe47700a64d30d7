//! Puts a night's build through the gates, and switches to it if none fails.

use super::upgrade_run::{Attempt, UpgradeRun};
use crate::base::error::{Blame, Result};
use crate::base::store::{Build, PauseReason};
use crate::base::types::text;
use crate::build::pipeline::Built;
use crate::deploy::{
    Busy, Restored, ServiceError, Snapshot, Switch, SwitchResult, Transaction, Undone,
};
use crate::history::{NightOutcome, RecordedStatus};
use crate::judge::gate_run::GateRun;
use crate::judge::gates::{GateFault, GateResult, GateRunner};

const OVERTAKEN: &str = "you moved this variant to another build while the night was running";
const GPU_IS_BUSY: &str =
    "the GPU is out of memory; `before_check` can stop a server that holds it";

impl UpgradeRun<'_> {
    /// The servers are paused once, and start once: on the new build if no gate failed, and else on the old.
    pub(super) fn judge_and_resume(
        &self,
        transaction: &mut Transaction<'_>,
        built: &Built,
        baseline: Option<&Build>,
        snapshot: &Snapshot,
    ) -> Attempt {
        let mut attempt = match self.judge(transaction, built, baseline, snapshot) {
            Err(error) if error.downcast::<Busy>().is_some() => self.attempt(
                &built.build,
                NightOutcome::Deferred,
                &error.to_string(),
                &[],
            ),
            Err(error) => Attempt::failed(&self.variant.name, &error),
            Ok(attempt) => attempt,
        };
        let night = &mut attempt.night;
        if let Err(not_back) = transaction.resume() {
            night.detail = format!("{}, and {}", night.detail, not_back.with_hint());
        }
        night.downtime = transaction.downtime().as_secs_f64();
        attempt
    }

    fn judge(
        &self,
        transaction: &mut Transaction<'_>,
        built: &Built,
        baseline: Option<&Build>,
        snapshot: &Snapshot,
    ) -> Result<Attempt> {
        let build = &built.build;
        let gate_run = GateRun {
            build,
            setup: &self.setup,
            baseline,
            reason: PauseReason::Upgrade,
        };
        let mut gates = gate_run.run(self.cx, transaction)?;
        if let Some(old) = baseline
            && gates.iter().any(GateResult::wants_a_recheck)
        {
            GateRunner::new(self.cx, old, &self.setup, None)?.recheck(&mut gates);
        }

        let faults: Vec<_> = gates.iter().filter_map(GateResult::fault).collect();
        if faults.is_empty() {
            return self.promote(transaction, built, &gates, snapshot);
        }
        let failed = named(&gates, RecordedStatus::Failed);
        let may_pass_later =
            |fault: &GateFault| matches!(fault, GateFault::OutOfMemory | GateFault::Unclear);
        let (outcome, detail) = if !faults.iter().all(may_pass_later) {
            (NightOutcome::Held, format!("it failed: {failed}"))
        } else if faults.contains(&GateFault::OutOfMemory) {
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

fn named(gates: &[GateResult], status: RecordedStatus) -> String {
    let matching = gates.iter().filter(|gate| gate.status() == status);
    text::join(matching.map(|gate| gate.name), ", ")
}
