//! Puts a night's build through the gates, and switches to it if none fails.

use super::upgrade_run::{Attempt, UpgradeRun};
use crate::base::error::{Blame, Error, Result};
use crate::base::store::{Build, PauseReason};
use crate::build::pipeline::Built;
use crate::deploy::{
    Busy, NotRestartable, Restored, ServiceError, Snapshot, StartFailure, Switch, SwitchResult,
    Transaction, Undone,
};
use crate::history::{Night, NightOutcome, RecordedStatus};
use crate::judge::{
    Fault, GateResult, GateRun, Gpu, GpuRequest, HookError, Occasion, Setup, gates_that,
    with_the_gpu,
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
        let setup = self.setup()?;
        let gate_run = GateRun {
            cx: self.cx,
            build: &built.build,
            baseline,
            setup: &setup,
            occasion: Occasion::Upgrade,
        };
        self.attempt_with_the_gpu(&gate_run, |gpu| self.judge(gpu, &gate_run, built, snapshot))
    }

    pub(super) fn setup(&self) -> Result<Setup> {
        let mut setup = self.nightly.choose(self.cx, self.variant)?.resolve();
        setup.settings.goes_as_deep_as_users = self.nightly.is_unattended;
        Ok(setup)
    }

    /// The servers start again before this returns.
    pub(super) fn attempt_with_the_gpu(
        &self,
        gate_run: &GateRun<'_>,
        judge: impl FnOnce(&mut Gpu<'_, '_>) -> Result<Attempt>,
    ) -> Result<Attempt> {
        let build = gate_run.build;
        let request = GpuRequest {
            hooks: &gate_run.setup.hooks,
            policy: self.nightly.policy,
            reason: PauseReason::Upgrade,
        };
        let judged = with_the_gpu(self.cx, &request, |gpu| {
            let mut attempt = judge(gpu).unwrap_or_else(|error| self.stopped_by(&error, build));
            resume(gpu.transaction, &mut attempt.night);
            Ok(attempt)
        });
        match judged {
            Err(error) if puts_the_night_off(&error) => Ok(self.stopped_by(&error, build)),
            judged => judged,
        }
    }

    /// A server that is busy or could not start again, or a hook that refuses, puts the night off.
    fn stopped_by(&self, error: &Error, build: &Build) -> Attempt {
        if puts_the_night_off(error) {
            return self.attempt(build, NightOutcome::Deferred, &error.to_string(), &[]);
        }
        if error.downcast::<NotRestartable>().is_some() {
            return self.attempt(build, NightOutcome::Deferred, &error.with_hint(), &[]);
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
        match objection(&gates, gate_run.baseline.is_some()) {
            Some((outcome, detail)) => Ok(self.attempt(build, outcome, &detail, &gates)),
            None => self.promote(gpu.transaction, built, &gates, snapshot),
        }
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
        let mut switch = || {
            transaction.commit(|draft| {
                draft.advance(self.variant, built, Switch::IfVariantIsCurrent, snapshot)
            })
        };
        let mut advanced = switch();
        // The build has just served this model in a private server. So the failure may be a kill that left no trace:
        // try again.
        if advanced.as_ref().is_err_and(may_have_been_killed) {
            self.cx
                .progress
                .note("the server did not start on the new build, so that is tried once more");
            advanced = switch();
        }
        let error = match advanced {
            Ok(advanced) => {
                advanced.mention_what_was_left(&*self.cx.progress, &self.variant.name);
                if advanced.result == SwitchResult::SetAside {
                    return Ok(self.attempt(build, NightOutcome::Deferred, OVERTAKEN, gates));
                }
                let passed = gates_that(gates, RecordedStatus::Passed);
                let detail = format!("{}{passed}", Night::PASSED);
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
        let blame = blame_for_the_start(&error);
        let outcome = if blame == Blame::Machine {
            NightOutcome::Deferred
        } else {
            NightOutcome::Held
        };
        let mut attempt = self.attempt(build, outcome, &error.with_hint(), gates);
        attempt.blames.push(blame);
        Ok(attempt)
    }
}

fn puts_the_night_off(error: &Error) -> bool {
    error.downcast::<Busy>().is_some() || error.downcast::<HookError>().is_some()
}

/// The night's outcome and its reason, if the gates do not let the build replace the one before.
pub(super) fn objection(
    gates: &[GateResult],
    has_a_baseline: bool,
) -> Option<(NightOutcome, String)> {
    let faults: Vec<_> = gates.iter().filter_map(GateResult::fault).collect();
    let may_pass_later = |fault: &Fault| matches!(fault, Fault::OutOfMemory | Fault::Unclear);
    if !faults.iter().all(may_pass_later) {
        let failed = gates_that(gates, RecordedStatus::Failed);
        return Some((NightOutcome::Held, format!("{}{failed}", Night::FAILED)));
    }
    let detail = if faults.contains(&Fault::OutOfMemory) {
        GPU_IS_BUSY.to_owned()
    } else if faults.contains(&Fault::Unclear) {
        format!(
            "{}{}",
            Night::UNCLEAR,
            gates_that(gates, RecordedStatus::Unclear)
        )
    } else if has_a_baseline && gates_that(gates, RecordedStatus::Passed).is_empty() {
        "no gate could run, so nothing was judged".to_owned()
    } else {
        return None;
    };
    Some((NightOutcome::Deferred, detail))
}

fn may_have_been_killed(error: &Error) -> bool {
    let failure = error
        .downcast::<Undone>()
        .and_then(|undone| undone.failure.downcast());
    let has_ended = match failure {
        Some(ServiceError::Unhealthy { what, .. }) => !matches!(what, StartFailure::TimedOut(_)),
        _ => false,
    };
    has_ended && blame_for_the_start(error) == Blame::Versions
}

/// The versions are at fault only if the server does get healthy on the old ones, and its log blames nothing else.
fn blame_for_the_start(error: &Error) -> Blame {
    let Some(Undone {
        failure,
        restored: Restored::Back,
    }) = error.downcast()
    else {
        return Blame::Unclear;
    };
    match failure.downcast() {
        Some(ServiceError::Unhealthy { diagnosis, .. }) if diagnosis.blame() == Blame::Machine => {
            Blame::Machine
        }
        Some(ServiceError::Unhealthy { .. } | ServiceError::IgnoresItsKey) => Blame::Versions,
        _ => Blame::Unclear,
    }
}

/// Ends the night's one pause. The servers start on the new build if it was promoted, and otherwise on the old build.
fn resume(transaction: &mut Transaction<'_>, night: &mut Night) {
    if let Err(not_back) = transaction.resume() {
        night.detail = format!("{}\n{}", night.detail, not_back.with_hint());
    }
    night.downtime = transaction.downtime().as_secs_f64();
}
