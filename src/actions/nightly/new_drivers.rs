//! Checks the build in use after a new kernel, firmware or Mesa, on a night that does not replace it.

use super::promotion::objection;
use super::upgrade_run::UpgradeRun;
use crate::base::error::Result;
use crate::base::host::Drivers;
use crate::base::store::Build;
use crate::base::types::Gate;
use crate::history::{Night, NightOutcome, RecordedStatus, ServiceRecord, nights};
use crate::judge::{GateRun, Occasion, gates_that};

impl UpgradeRun<'_> {
    /// Checks the build in use if the drivers have changed. The night records the new drivers only if the build is
    /// known to work with them, so a failed check is repeated on the next night.
    pub(super) fn see_to_new_drivers(&self, mut night: Night) -> Result<Night> {
        let drivers = Drivers::of(&self.cx.host);
        let changes = match self.drivers_known_to_work()? {
            Some(known) => drivers.changes_since(&known),
            None => Vec::new(),
        };
        let mut is_known_to_work = changes.is_empty() || night.outcome == NightOutcome::Promoted;
        // A deferred night could not have the server, so this check could not have it either.
        if !is_known_to_work
            && night.outcome != NightOutcome::Deferred
            && let Some(build) = self.build_in_use()?
        {
            let check = self.check_again(&build, &changes.join(" and "))?;
            is_known_to_work = check.outcome.is_good();
            if night.outcome == NightOutcome::Unchanged {
                night = Night {
                    skipped: night.skipped,
                    ..check
                };
            } else {
                night.detail += &format!("\n{}", check.detail);
                night.downtime += check.downtime;
            }
        }
        if is_known_to_work {
            night.drivers = Some(drivers);
        }
        Ok(night)
    }

    /// The drivers that the latest night recorded. Until a night records any, those that the service first ran this
    /// build with.
    fn drivers_known_to_work(&self) -> Result<Option<Drivers>> {
        let store = &self.cx.store;
        let name = &self.variant.name;
        let nights = nights::read(store, &[name.to_string()]);
        if let Some(drivers) = nights.into_iter().rev().find_map(|night| night.drivers) {
            return Ok(Some(drivers));
        }
        let Some(head) = self.head()? else {
            return Ok(None);
        };
        let services = store.state()?.services.into_keys();
        let mut stints = services.flat_map(|service| ServiceRecord::read(store, &service).stints);
        let first = stints.find(|stint| stint.build == head.id);
        Ok(first.map(|stint| stint.conditions.drivers))
    }

    fn build_in_use(&self) -> Result<Option<Build>> {
        let name = &self.variant.name;
        match self.head()? {
            Some(head) if self.cx.store.state()?.is_in_use(name) => {
                self.cx.store.build(&head.id, name)
            }
            _ => Ok(None),
        }
    }

    fn check_again(&self, build: &Build, changes: &str) -> Result<Night> {
        let mut setup = self.setup()?;
        // There is no build to compare with, so wrong answers would only skip this gate unless it is required.
        if setup.settings.wants(Gate::Answers) && setup.workload.has_a_model() {
            setup.settings.require(Gate::Answers);
        }
        let gate_run = GateRun {
            cx: self.cx,
            build,
            baseline: None,
            setup: &setup,
            occasion: Occasion::Upgrade,
        };
        let attempt = self.attempt_with_the_gpu(&gate_run, |gpu| {
            let gates = gate_run.run(gpu)?;
            let (outcome, finding) = match objection(&gates, false) {
                None => {
                    let passed = gates_that(&gates, RecordedStatus::Passed);
                    (NightOutcome::Unchanged, format!("it passed: {passed}"))
                }
                Some((NightOutcome::Held, finding)) => (NightOutcome::Failed, finding),
                Some(other) => other,
            };
            Ok(self.attempt(build, outcome, &finding, &gates))
        })?;
        let mut night = attempt.night;
        night.detail = format!(
            "the build in use was checked after a change of {changes}; {}",
            night.detail
        );
        Ok(night)
    }
}
