//! One variant's night: resolve afresh, build, judge, and only then move anything.

use super::bans::{Bans, Rejection};
use super::{Night, NightOutcome, Nightly, versions};
use crate::actions::diff;
use crate::actions::judge::Judging;
use crate::context::Context;
use crate::deploy::{
    Busy, Restored, ServiceError, Snapshot, Switch, SwitchResult, Transaction, Undone,
};
use crate::error::{Blame, Result};
use crate::gates::{
    GateFault, GateResult, GateRunner, Hooked, Hooks, RecordedStatus, refuse_missing_model,
};
use crate::measure::CheckSetup;
use crate::pipeline::{BuildRequest, Built, Refresh};
use crate::recipe::Variant;
use crate::store::{Build, Entry, PauseReason, Rejected};
use crate::types::{Pins, text};

const LOST_PAGE: &str = "this llama-server has no web page, and the one before had; the next \
                         night looks again, and `ui = false` under [build] does without";
const OVERTAKEN: &str = "you moved this variant to another build while the night was running";
const GPU_IS_BUSY: &str =
    "the GPU is out of memory; `before_check` can stop a server that holds it";

pub struct UpgradeRun<'a> {
    pub cx: &'a Context,
    pub variant: &'a Variant,
    pub setup: CheckSetup,
    pub nightly: &'a Nightly,
}

/// How one pair of versions fared.
struct Attempt {
    night: Night,
    /// Whose fault each failure was.
    blames: Vec<Blame>,
}

impl UpgradeRun<'_> {
    pub fn run(&self) -> Night {
        match self.decide() {
            Ok(night) => night,
            Err(error) => Night::failed(&self.variant.name, &error),
        }
    }

    fn decide(&self) -> Result<Night> {
        // The gates that need the model would be skipped, and wrong output would be promoted.
        if let Err(missing) = refuse_missing_model(self.setup.workload.model.as_deref()) {
            return Ok(self.night(NightOutcome::Deferred, missing.to_string()));
        }
        let mut request = BuildRequest {
            recorded_for: None,
            ..BuildRequest::of(&self.cx.store, self.variant, self.nightly.refresh, false)?
        };
        let refresh = self
            .nightly
            .refresh_for(self.cx, request.versions.known.first());
        request.versions.refresh = refresh;
        let head = self.head()?;
        let pins = match self.newest(&request, head.as_ref())? {
            Ok(pins) => pins,
            Err(night) => return Ok(night),
        };
        let first = self.try_pins(&request, &pins, head.as_ref())?;
        let Some(head) = head else {
            return Ok(first);
        };
        if !self.went_wrong(&first, &pins)? {
            return Ok(first);
        }

        // Where both have moved, the new source gets its chance on the old ROCm. Where ROCm had to wait, it need not.
        let other = if refresh == self.nightly.refresh {
            versions::on_last_good_toolchain(pins, &head.pins)
        } else {
            self.on_the_next_rocm(&request, &pins, &head)?
        };
        let Some(other) = other else {
            return Ok(first);
        };
        self.cx
            .progress
            .note(format!("trying the same source on {}", other.toolchain));
        let second = self.try_pins(&request, &other, Some(&head))?;
        if second.outcome == NightOutcome::Unchanged {
            return Ok(first.mentioning(second));
        }
        Ok(second.mentioning(first))
    }

    /// The versions to try. The inner error is the night that ends here, because they would be a step back.
    fn newest(
        &self,
        request: &BuildRequest<'_>,
        head: Option<&Entry>,
    ) -> Result<Result<Pins, Night>> {
        let pins = versions::newest(self.cx, request, self.nightly.timeout)?;
        let Some(head) = head else {
            return Ok(Ok(pins));
        };
        let detail = format!(
            "{pins} is older than {}; to go back to it, run: rocbake build {}",
            head.pins, self.variant.name
        );
        let kept = versions::without_downgrades(self.cx, pins, &head.pins)?;
        Ok(kept.ok_or_else(|| self.night(NightOutcome::Deferred, detail)))
    }

    fn on_the_next_rocm(
        &self,
        request: &BuildRequest<'_>,
        tried: &Pins,
        head: &Entry,
    ) -> Result<Option<Pins>> {
        let mut request = request.clone();
        request.versions.known.insert(0, tried.clone());
        request.versions.refresh = Refresh {
            rocm: true,
            source: false,
        };
        let next = self.newest(&request, Some(head))?.ok();
        Ok(next.filter(|pins| pins.toolchain.url != tried.toolchain.url))
    }

    /// The variant's last good build.
    fn head(&self) -> Result<Option<Entry>> {
        Ok(self.cx.store.state()?.head_of(&self.variant.name).cloned())
    }

    /// Whether these versions failed, tonight or on an earlier night.
    fn went_wrong(&self, night: &Night, pins: &Pins) -> Result<bool> {
        if matches!(night.outcome, NightOutcome::Held | NightOutcome::Failed) {
            return Ok(true);
        }
        let Some(ban) = self.bans().find(pins)? else {
            return Ok(false);
        };
        Ok(match ban.rejection {
            Rejection::Failed { .. } => true,
            // The user chose to go back, and may have disliked the new source.
            Rejection::RolledBack => false,
        })
    }

    /// Tries versions unless they are banned, and bans them if they would fail again.
    fn try_pins(
        &self,
        request: &BuildRequest<'_>,
        pins: &Pins,
        head: Option<&Entry>,
    ) -> Result<Night> {
        let bans = self.bans();
        // A ban on the versions that are in use is out of date, since the user has chosen them since.
        let is_in_use = head.is_some_and(|head| Rejected::pair(&head.pins) == Rejected::pair(pins));
        if let Some(ban) = bans.find(pins)?
            && !self.nightly.retries
            && !is_in_use
        {
            return Ok(Night::skipping(&self.variant.name, pins, ban.reason));
        }
        let request = BuildRequest {
            pins: Some(pins.clone()),
            ..request.clone()
        };
        let Attempt { mut night, blames } = match self.build_and_judge(&request, head) {
            Ok(attempt) => attempt,
            Err(error) => Attempt {
                night: Night::failed(&self.variant.name, &error),
                blames: vec![error.blame()],
            },
        };
        // Only a good build on other versions shows that the recipe and the machine are not at fault.
        if blames.contains(&Blame::Versions) && head.is_some() && !is_in_use {
            bans.impose(pins, night.summary())?;
        } else if night.outcome == NightOutcome::Promoted {
            bans.lift(pins)?;
        }
        night.detail = format!("{pins}: {}", night.detail);
        Ok(night)
    }

    fn build_and_judge(&self, request: &BuildRequest<'_>, head: Option<&Entry>) -> Result<Attempt> {
        let snapshot = Snapshot::of(&self.cx.store, self.variant)?;
        let built = self.nightly.build_with_room(self.cx, request)?;
        let build = &built.build;
        let mut baseline = None;
        if let Some(head) = head {
            if head.id == *build.id() {
                return Ok(self.attempt(build, NightOutcome::Unchanged, "nothing is newer", &[]));
            }
            baseline = self.cx.store.build(&head.id, &self.variant.name)?;
        }
        if let Some(old) = &baseline
            && self.lost_its_page(old, build)
        {
            return Ok(self.attempt(build, NightOutcome::Deferred, LOST_PAGE, &[]));
        }

        let judge = |transaction: &mut Transaction<'_>| {
            self.judge_and_resume(transaction, &built, baseline.as_ref(), &snapshot)
        };
        let judged = self
            .hooks()
            .around(|| Transaction::run(self.cx, self.nightly.policy, judge));
        let mut attempt = match judged? {
            Hooked::Done(attempt) => attempt,
            Hooked::Prevented(error) => {
                self.attempt(build, NightOutcome::Deferred, &error.to_string(), &[])
            }
        };
        if let Some(old) = &baseline {
            attempt.night.changes = diff::inputs(old, build);
            attempt.night.changes.extend(diff::commits_in_short(
                self.cx,
                &old.manifest.pins,
                &built.pins,
            ));
        }
        Ok(attempt)
    }

    fn lost_its_page(&self, old: &Build, new: &Build) -> bool {
        self.variant.recipe.ui && old.manifest.has_page() && !new.manifest.has_page()
    }

    /// The servers are paused once, and start once: on the new build if no gate failed, and else on the old.
    fn judge_and_resume(
        &self,
        transaction: &mut Transaction<'_>,
        built: &Built,
        baseline: Option<&Build>,
        snapshot: &Snapshot,
    ) -> Result<Attempt> {
        let mut attempt = match self.judge(transaction, built, baseline, snapshot) {
            Err(error) if error.downcast::<Busy>().is_some() => self.attempt(
                &built.build,
                NightOutcome::Deferred,
                &error.to_string(),
                &[],
            ),
            attempt => attempt?,
        };
        let night = &mut attempt.night;
        if let Err(not_back) = transaction.resume() {
            night.detail = format!("{}, and {}", night.detail, not_back.with_hint());
        }
        night.downtime = transaction.downtime().as_secs_f64();
        Ok(attempt)
    }

    fn judge(
        &self,
        transaction: &mut Transaction<'_>,
        built: &Built,
        baseline: Option<&Build>,
        snapshot: &Snapshot,
    ) -> Result<Attempt> {
        let build = &built.build;
        let judging = Judging {
            build,
            setup: &self.setup,
            baseline,
            reason: PauseReason::Upgrade,
        };
        let mut gates = judging.run(self.cx, transaction)?;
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
                if advanced.result == SwitchResult::Overtaken {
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

    fn attempt(
        &self,
        build: &Build,
        outcome: NightOutcome,
        detail: &str,
        gates: &[GateResult],
    ) -> Attempt {
        Attempt {
            night: Night {
                id: Some(build.id().clone()),
                gates: gates.iter().map(GateResult::record).collect(),
                ..self.night(outcome, detail.to_owned())
            },
            blames: gates.iter().filter_map(GateResult::blame).collect(),
        }
    }

    fn night(&self, outcome: NightOutcome, detail: String) -> Night {
        Night::new(&self.variant.name, outcome, detail)
    }

    fn bans(&self) -> Bans<'_> {
        Bans::new(self.cx, self.variant, &self.setup)
    }

    fn hooks(&self) -> Hooks<'_> {
        Hooks {
            cx: self.cx,
            check: &self.setup.check,
            variant: &self.variant.name,
        }
    }
}

fn named(gates: &[GateResult], status: RecordedStatus) -> String {
    let matching = gates.iter().filter(|gate| gate.status() == status);
    text::join(matching.map(|gate| gate.name), ", ")
}
