//! A pause of the servers, a change to them, or a pause followed by a change.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::control::Control;
use super::idle::{StillRequest, Waited};
use super::impact::Impact;
use super::{Activity, Busy, Draft, Restored, Server, Undone, vitals};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{PauseReason, Pending, State};
use crate::base::types::Name;
use crate::history::{ServiceRecord, proven};

const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_hours(3);

/// What a transaction may do to a running server.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// Wait for the answers in flight, and cut off those that take too long.
    Restart,
    /// Wait until nobody uses the server, and give up if it stays in use.
    RestartIfIdle,
    LeaveRunning,
}

pub struct Transaction<'a> {
    cx: &'a Context,
    policy: Policy,
    /// Taken only when first needed, so that work with no server to pause does not block other rocbakes.
    control: Option<Control<'a>>,
    paused: BTreeSet<Name>,
    away_since: Option<Instant>,
    downtime: Duration,
    /// When to stop waiting for the servers to be quiet, by the clock of [`vitals::now`].
    pub deadline: Duration,
}

/// Makes one change. If that fails, it is undone.
pub fn change<T>(
    cx: &Context,
    policy: Policy,
    change: impl Fn(&mut Draft<'_>) -> Result<T>,
) -> Result<T> {
    Transaction::run(cx, policy, |transaction| transaction.commit(change))
}

impl<'a> Transaction<'a> {
    /// Runs `work`. Any server that it leaves paused is started again, even if `work` fails.
    pub fn run<T>(
        cx: &'a Context,
        policy: Policy,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = Self {
            cx,
            policy,
            control: None,
            paused: BTreeSet::new(),
            away_since: None,
            downtime: Duration::ZERO,
            deadline: vitals::now() + LONGEST_WAIT_FOR_QUIET,
        };
        let result = work(&mut transaction);
        match (result, transaction.resume()) {
            (result, Ok(())) => result,
            (Ok(_), Err(not_back)) => Err(not_back),
            (Err(error), Err(not_back)) => {
                cx.progress.warn(not_back.with_hint());
                Err(error)
            }
        }
    }

    /// Stops every server that is up, until the next commit or the end of the transaction.
    pub fn pause(&mut self, reason: PauseReason) -> Result<()> {
        let cx = self.cx;
        if self.policy == Policy::LeaveRunning || cx.store.state()?.services.is_empty() {
            return Ok(());
        }
        self.wait_for_quiet()?;
        self.control()?;
        let up = self.services_that_are_up()?;
        if up.is_empty() {
            return Ok(());
        }
        let failing = self.failing_among(&up)?;
        self.require_restartable(&cx.store.state()?, &(&up - &failing))?;
        self.control()?.start_recovery_unit()?;
        self.stop(&up, failing, reason)
    }

    /// Waits until nobody uses the servers, if the policy asks for that.
    /// This takes no reservation, so the watch and the user can change the servers meanwhile.
    pub fn wait_for_quiet(&self) -> Result<()> {
        let cx = self.cx;
        let is_wanted =
            self.policy == Policy::RestartIfIdle && !cx.config.service.quiet_for().is_zero();
        if !is_wanted || !self.paused.is_empty() {
            return Ok(());
        }
        let servers = Server::all(&cx.store, &cx.store.state()?);
        // The first server may be in use again by the time the last is quiet, so each is checked twice.
        for server in servers.iter().chain(&servers) {
            server.wait_for_quiet(cx, self.deadline)?;
        }
        Ok(())
    }

    /// Waits until no other rocbake pauses or changes a server, and keeps the others out until the next commit.
    pub fn take_its_turn(&mut self) -> Result<()> {
        self.control().map(drop)
    }

    pub fn would_pause_any(&self) -> Result<bool> {
        Ok(self.policy != Policy::LeaveRunning && !self.services_that_are_up()?.is_empty())
    }

    fn services_that_are_up(&self) -> Result<BTreeSet<Name>> {
        let mut names = BTreeSet::new();
        for name in self.cx.store.state()?.services.into_keys() {
            if Activity::of(&self.cx.host, &name)? != Activity::Stopped {
                names.insert(name);
            }
        }
        Ok(names)
    }

    fn failing_among(&self, names: &BTreeSet<Name>) -> Result<BTreeSet<Name>> {
        let cx = self.cx;
        let mut failing = BTreeSet::new();
        for server in Server::all(&cx.store, &cx.store.state()?) {
            if names.contains(&server.name) && server.is_failing(cx)? {
                failing.insert(server.name);
            }
        }
        Ok(failing)
    }

    fn require_restartable(&self, state: &State, names: &BTreeSet<Name>) -> Result<()> {
        let cx = self.cx;
        for server in Server::all(&cx.store, state) {
            if names.contains(&server.name)
                && let Some(id) = state.build_of(&server.service)
                && let Some(variant) = state.followed_by(&server.service)
            {
                server.require_restartable(cx, &cx.store.require_build(id, variant)?)?;
            }
        }
        Ok(())
    }

    /// How long servers have been down, from the first stop until they were ready again.
    pub fn downtime(&self) -> Duration {
        self.downtime
    }

    fn end_the_pause(&mut self) {
        self.paused.clear();
        self.control = None;
        if let Some(since) = self.away_since.take() {
            self.downtime += since.elapsed();
        }
    }

    /// Starts what is paused, and lets other rocbakes have their turn.
    pub fn resume(&mut self) -> Result<()> {
        let Some(control) = &self.control else {
            return Ok(());
        };
        let restored = control.undo();
        self.end_the_pause();
        restored.into_result()
    }

    /// Makes a change, and starts each affected server once, after the change.
    /// `change` runs twice: first as a rehearsal.
    pub fn commit<T>(&mut self, change: impl Fn(&mut Draft<'_>) -> Result<T>) -> Result<T> {
        let cx = self.cx;
        if self.control.is_none() {
            self.wait_for_quiet()?;
        }
        self.control()?;
        let draft_from = |state: &State| {
            let mut draft = Draft::new(cx, state.clone());
            let product = change(&mut draft)?;
            draft.settle_access()?;
            Ok((draft, product))
        };

        let before = cx.store.state()?;
        let (rehearsal, _) = draft_from(&before)?;
        let may_restart = self.policy != Policy::LeaveRunning;
        let impact = Impact::of(&before, &rehearsal, &self.paused, may_restart)?;
        for name in &impact.to_start {
            rehearsal
                .server(Some(name))?
                .workload
                .require_a_plain_key()?;
        }
        let failing = self.failing_among(&impact.to_stop)?;
        self.require_restartable(
            rehearsal.state(),
            &(&(&impact.to_stop & &impact.to_start) - &failing),
        )?;
        if !impact.to_stop.is_empty() || !impact.to_start.is_empty() {
            self.control()?.start_recovery_unit()?;
        }
        if !impact.changed.is_empty() {
            self.stop(
                &impact.to_stop,
                &failing - &impact.named,
                PauseReason::Change,
            )?;
        }

        let control = self.control()?;
        let outcome = control.carry_out(&impact, draft_from);
        let restored = match outcome {
            Ok(_) => Restored::NothingToDo,
            Err(_) => control.undo(),
        };
        self.end_the_pause();
        outcome.map_err(|failure| Undone::wrap(failure, restored))
    }

    fn control(&mut self) -> Result<&Control<'a>> {
        let control = match self.control.take() {
            Some(control) => control,
            None => Control::take_and_recover(self.cx)?,
        };
        Ok(self.control.insert(control))
    }

    /// The pause is recorded before anything is stopped, so that recovery can restart the servers after any kill.
    fn stop(
        &mut self,
        names: &BTreeSet<Name>,
        failing: BTreeSet<Name>,
        reason: PauseReason,
    ) -> Result<()> {
        let cx = self.cx;
        let hopeless = self.wait_for_answers(names)?;
        self.note_what_has_served(&(&(names - &failing) - &hopeless))?;
        cx.store.update(|state| {
            let pending = state.pending.get_or_insert(Pending {
                since: jiff::Timestamp::now(),
                reason,
                paused: BTreeSet::new(),
                were_failing: BTreeSet::new(),
                undo: None,
            });
            pending.paused.extend(names.iter().cloned());
            pending.were_failing.extend(failing);
            Ok(())
        })?;
        cx.store.set_room_aside();
        self.paused.extend(names.iter().cloned());
        for name in names {
            self.away_since.get_or_insert_with(Instant::now);
            if hopeless.contains(name) {
                self.control()?.kill(name)?;
            } else {
                self.control()?.stop(name)?;
            }
        }
        Ok(())
    }

    fn note_what_has_served(&self, names: &BTreeSet<Name>) -> Result<()> {
        let cx = self.cx;
        let state = cx.store.state()?;
        for server in Server::all(&cx.store, &state) {
            if names.contains(&server.name)
                && let Some(id) = server
                    .running_build(&cx.host)?
                    .as_ref()
                    .or(state.build_of(&server.service))
                && server.client()?.is_healthy()
            {
                proven::note(&cx.store, id, &server.workload);
                // The files on disk may have changed since the server started, so keep a stint that
                // is already recorded for this build.
                let stints = ServiceRecord::read(&cx.store, &server.name).stints;
                if stints.last().is_none_or(|stint| stint.build != *id) {
                    server.note_stint(cx, id);
                }
            }
        }
        Ok(())
    }

    /// Waits for the answers in flight. Returns the servers that are stuck or have lost their GPU.
    fn wait_for_answers(&self, names: &BTreeSet<Name>) -> Result<BTreeSet<Name>> {
        let cx = self.cx;
        let mut hopeless = BTreeSet::new();
        for server in Server::all(&cx.store, &cx.store.state()?) {
            if !names.contains(&server.name) {
                continue;
            }
            match self.wait_until_idle(&server)? {
                Waited::Idle => {}
                Waited::StillBusy => {
                    let busy = Busy::new(cx, &server);
                    cx.progress.warn(format!("{busy}, so its answer is cut"));
                }
                Waited::Hopeless => _ = hopeless.insert(server.name),
            }
        }
        Ok(hopeless)
    }

    /// Waits for the answers in flight, and says whether the server is then free for more.
    pub fn is_idle_soon(&self, server: &Server) -> Result<bool> {
        Ok(self.wait_until_idle(server)? == Waited::Idle)
    }

    /// With [`Policy::RestartIfIdle`], a server that stays busy is an error.
    fn wait_until_idle(&self, server: &Server) -> Result<Waited> {
        if self.policy != Policy::RestartIfIdle {
            return server.wait_until_idle(self.cx, StillRequest::GiveUp);
        }
        match server.wait_until_idle(self.cx, StillRequest::FindOut)? {
            Waited::StillBusy => Err(Busy::new(self.cx, server).into()),
            waited => Ok(waited),
        }
    }
}
