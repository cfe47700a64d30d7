//! A build and the build that it is compared with. This holds the one loop that runs probes until a rule can decide.

use super::gates::reference;
use super::observe::{Lap, Laps, Need, Observation, Observer, Probe, Side};
use super::workout::{Performance, Workout};
use super::{Fault, Figures, GateResult, GateSettings, GateStatus, Subject, gates, race};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::Gate;
use crate::history::proven;
use crate::server::client::ServerClient;

/// Dropping a pair ends any server that it has started.
pub struct Pair<'a> {
    cx: &'a Context,
    settings: &'a GateSettings,
    new: Observer<'a>,
    old: Option<Observer<'a>>,
}

impl<'a> Pair<'a> {
    pub fn new(
        cx: &'a Context,
        settings: &'a GateSettings,
        new: Subject,
        old: Option<Subject>,
    ) -> Self {
        Self {
            cx,
            settings,
            new: Observer::new(cx, settings, Side::New, new),
            old: old.map(|old| Observer::new(cx, settings, Side::Old, old)),
        }
    }

    /// Turns off the progress steps for each load and question, for a caller that shows one step for the whole.
    pub fn in_silence(mut self) -> Self {
        for observer in self.observers() {
            observer.is_silent = true;
        }
        self
    }

    pub fn judge(&mut self, gate: Gate) -> Result<GateResult> {
        let settings = self.settings;
        let result = self.settle(|new, old| gates::judge(gate, new, old, settings))?;
        let old = self.old.as_ref().map(|old| &old.seen);
        if result.fault().is_none() {
            self.new
                .remember(|figures| figures.learn(gate, &self.new.seen, old, settings.now));
        }
        if let Some(old) = &self.old {
            // The old build has passed `answers` before, so its placement is remembered whatever this gate's result is.
            old.remember(|figures| figures.learn(Gate::Answers, &old.seen, None, settings.now));
        }
        let Subject {
            build, workload, ..
        } = &self.new.subject;
        match (gate, result.status) {
            (Gate::Answers, GateStatus::Passed) => {
                proven::note(&self.cx.store, build.id(), workload)
            }
            (Gate::Answers, GateStatus::Failed(Fault::Broken | Fault::Worse)) => {
                proven::withdraw(&self.cx.store, build.id(), workload);
            }
            _ => {}
        }
        Ok(result)
    }

    /// Loads the builds in turns until each has run `rounds` laps, or one has broken down. Returns `[old, new]`.
    ///
    /// A build without an old one is raced alone.
    pub fn race(&mut self, lap: &Lap, rounds: usize) -> Result<[&Laps; 2]> {
        self.settle(|new, old| race::require_rounds([old.unwrap_or(new), new], lap, rounds))?;
        let old = self.old.as_ref().unwrap_or(&self.new);
        Ok([old, &self.new].map(|observer| observer.seen.laps(lap)))
    }

    /// Puts the new build through a workout, all in one load.
    pub fn work_out(&mut self, workout: &Workout<'_>) -> Result<Performance> {
        self.settle(|new, _| workout.performance_of(new))
    }

    /// Questions the service, which has the old build loaded already. If that fails, a private server is used later.
    pub(super) fn ask_the_service(&mut self, client: ServerClient) -> Result<()> {
        let settings = self.settings;
        let will_do = self.settle(|_, old| match old {
            Some(old) => reference::can_come_from_the_service(old, settings),
            None => Ok(false),
        })?;
        if will_do && let Some(old) = &mut self.old {
            old.attach(client);
            while let Err(need) = reference::gather(&old.seen, settings) {
                old.observe(need.probe)?;
            }
            old.detach();
            old.rest();
        }
        Ok(())
    }

    /// The new build's figures, whether or not they have passed a gate.
    pub fn new_figures(&self) -> Figures {
        self.new.seen.figures()
    }

    /// Uses these figures as the old build's remembered ones. A rule may still measure that build again.
    pub fn trust(&mut self, figures: Figures) {
        if let Some(old) = &mut self.old {
            old.seen.remembered = figures;
        }
    }

    /// Whether the old build has been tried with this model too, and did not run it.
    pub(super) fn has_seen_the_old_build_fail(&self) -> bool {
        self.old
            .as_ref()
            .is_some_and(|old| old.seen.server.is_of_no_use())
    }

    /// Forgets what was seen, since the conditions have changed.
    pub(super) fn start_over(&mut self) {
        for observer in self.observers() {
            observer.start_over();
        }
    }

    fn observers(&mut self) -> impl Iterator<Item = &mut Observer<'a>> {
        self.old.iter_mut().chain([&mut self.new])
    }

    fn settle<T>(
        &mut self,
        rule: impl Fn(&Observation, Option<&Observation>) -> Result<T, Need>,
    ) -> Result<T> {
        loop {
            match rule(&self.new.seen, self.old.as_ref().map(|old| &old.seen)) {
                Ok(outcome) => {
                    for observer in self.observers() {
                        observer.rest();
                    }
                    return Ok(outcome);
                }
                Err(Need { side, probe }) => self.observe(side, probe)?,
            }
        }
    }

    /// The GPU has room for one model, so the other side's server is ended first.
    fn observe(&mut self, side: Side, probe: Probe) -> Result<()> {
        for observer in self.observers() {
            if observer.seen.side != side {
                observer.unload()?;
            }
        }
        match (&mut self.old, side) {
            (Some(old), Side::Old) => old.observe(probe),
            _ => self.new.observe(probe),
        }
    }
}
