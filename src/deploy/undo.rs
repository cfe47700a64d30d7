//! Writes a change together with its undo record, and plays that record back if the change fails.

use std::collections::{BTreeMap, BTreeSet};

use super::control::Control;
use super::impact::Impact;
use super::server::unit_name;
use super::unit::{Files, files_on_disk};
use super::{Draft, Restored, Server};
use crate::base::error::Result;
use crate::base::store::{LockEntry, Pending, State, Undo, remove};
use crate::base::types::{Name, text};
use crate::build::recipe::Lock;
use crate::deploy::systemd::Unit;

impl<'a> Control<'a> {
    /// The change and its undo record reach the disk in one write. The change is final once the record is removed.
    pub(super) fn carry_out<T>(
        &self,
        impact: &Impact,
        draft_from: impl Fn(&State) -> Result<(Draft<'a>, T)>,
    ) -> Result<T> {
        let store = &self.cx.store;
        let before = store.state()?;
        let (locks, product) = store.update(|state| {
            let (draft, product) = draft_from(state)?;
            let undo = self.record_of(state, &draft, impact)?;
            *state = draft.state;
            match &mut state.pending {
                Some(pending) => pending.undo = Some(undo),
                // No server is affected, so there is no undo record.
                // Write the locks before the state, so that a failed write leaves the state unchanged.
                None => write_locks(&draft.locks)?,
            }
            Ok((draft.locks, product))
        })?;
        let after = store.state()?;
        if after.pending.is_some() {
            store.hold(|_| write_locks(&locks))?;
        }
        self.install(&after, &impact.changed, &impact.new_files(self.cx, &after))?;

        let ready = self.start_all(&after, impact)?;
        if after.pending.is_some() {
            self.close_record()?;
            self.stop_recovery_unit();
        }
        for server in Server::all(store, &after) {
            if let Some(id) = after.build_of(&server.service)
                && ready.contains(&server.name)
            {
                server.note_stint(self.cx, id);
                if let Ok(Some(process)) = server.process(self.cx) {
                    server.claim_the_stint(self.cx, &process);
                }
            }
        }
        self.mention_results(&before, &after, impact, &ready);
        if !impact.changed.is_empty() {
            self.see_to_the_watch(&after);
        }
        self.remove_unneeded_recovery_unit(&impact.changed);
        Ok(product)
    }

    /// Returns the services that became ready. A service that was already failing starts last, and may fail again.
    fn start_all(&self, state: &State, impact: &Impact) -> Result<BTreeSet<Name>> {
        let were_failing = match &state.pending {
            Some(pending) => &pending.were_failing - &impact.named,
            None => BTreeSet::new(),
        };
        let mut servers = Server::all(&self.cx.store, state);
        servers.retain(|server| impact.to_start.contains(&server.name));
        servers.sort_by_key(|server| were_failing.contains(&server.name));
        let mut ready = BTreeSet::new();
        for server in servers {
            let name = &server.name;
            match self.start(&server) {
                Ok(()) => {
                    ready.insert(server.name);
                }
                Err(error) if were_failing.contains(name) => {
                    self.leave_to_systemd(name);
                    self.cx.progress.warn(format!(
                        "the service {name} was failing before this change, and still is: {}",
                        error.with_hint()
                    ));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(ready)
    }

    fn record_of(&self, before: &State, draft: &Draft<'_>, impact: &Impact) -> Result<Undo> {
        let mut variants = BTreeMap::new();
        for (name, variant) in &draft.state.variants {
            if before.variants.get(name) != Some(variant) {
                variants.insert(name.clone(), before.variants.get(name).cloned());
            }
        }
        let mut locks = Vec::new();
        for entry in &draft.locks {
            locks.push(LockEntry {
                pins: Lock::read(&entry.path)?.variants.remove(&entry.variant),
                ..entry.clone()
            });
        }
        let mut files = Files::new();
        for name in &impact.changed {
            files.extend(files_on_disk(self.cx, name));
        }
        Ok(Undo {
            current: before.current.clone(),
            previous: before.previous.clone(),
            services: before.services.clone(),
            machine: before.machine.clone(),
            variants,
            locks,
            files,
            changed: impact.changed.clone(),
            started: impact.to_start.clone(),
        })
    }

    /// Restores everything in the state's undo record. Each step can be repeated, so a kill in here does no harm.
    pub(super) fn undo(&self) -> Restored {
        let pending = match self.cx.store.state() {
            Ok(state) => state.pending,
            Err(error) => return Restored::NotUndone(error),
        };
        let Some(pending) = pending else {
            return Restored::NothingToDo;
        };
        let restored = match &pending.undo {
            Some(undo) => self.restore(undo),
            None => Ok(()),
        };
        // Restart even if the restore failed, as on a full disk. A server on either build is better than none.
        let restarted = self.restart_paused(&pending);
        if let Err(error) = restored {
            return Restored::NotUndone(error);
        }
        match self.close_record() {
            Ok(()) => {
                let changed = pending.undo.map(|undo| undo.changed).unwrap_or_default();
                self.stop_recovery_unit();
                self.remove_unneeded_recovery_unit(&changed);
            }
            Err(error) => self.cx.progress.warn(format!(
                "the end of the pause could not be noted, so the server may be restarted once more: {error}"
            )),
        }
        match restarted {
            Err(error) => Restored::NotBack(error),
            Ok(()) if pending.paused == pending.were_failing => Restored::NoServerRan,
            Ok(()) => Restored::Back,
        }
    }

    fn restore(&self, undo: &Undo) -> Result<()> {
        let store = &self.cx.store;
        self.cx
            .progress
            .note("the change did not go through, so all is put back as it was");
        // The links go back even if a server cannot be stopped.
        let stopped = undo.started.iter().try_for_each(|name| self.stop(name));
        store.free_the_spare_room();
        store.update(|state| {
            state.current.clone_from(&undo.current);
            state.previous.clone_from(&undo.previous);
            state.services.clone_from(&undo.services);
            state.machine.clone_from(&undo.machine);
            for (name, variant) in &undo.variants {
                match variant {
                    Some(variant) => state.variants.insert(name.clone(), variant.clone()),
                    None => state.variants.remove(name),
                };
                if state.head_of(name).is_none() {
                    store.remove_link(name)?;
                }
            }
            Ok(())
        })?;
        self.install(&store.state()?, &undo.changed, &undo.files)?;
        // The locks come after the servers' files, since a lock may lie on another disk, which may fail.
        store.hold(|_| write_locks(&undo.locks))?;
        store.set_room_aside();
        stopped
    }

    /// Starts the paused services. If one fails, the others are still started, and systemd keeps trying the failed one.
    fn restart_paused(&self, pending: &Pending) -> Result<()> {
        let state = self.cx.store.state()?;
        let mut outcome = Ok(());
        for name in &pending.paused {
            if pending.were_failing.contains(name) {
                self.leave_to_systemd(name);
                continue;
            }
            let started =
                self.stop(name)
                    .and_then(|()| match Server::named(&self.cx.store, &state, name) {
                        Some(server) => self.start(&server),
                        None => Ok(()),
                    });
            // `start` refuses a server whose address is taken, and cannot start a service that the state has lost.
            if started.is_err() || !state.services.contains_key(name) {
                self.leave_to_systemd(name);
            }
            outcome = outcome.and(started);
        }
        outcome
    }

    /// Tells systemd to keep trying to start the service, and does not wait for the result.
    fn leave_to_systemd(&self, name: &Name) {
        let _ = self.order(&["start", "--no-block", &unit_name(name)]);
    }

    /// Writes the files of these services, and has each start at boot unless the user has stopped it.
    fn install(&self, state: &State, names: &BTreeSet<Name>, files: &Files) -> Result<()> {
        let cx = self.cx;
        // After a kill the files may already be in place, although systemd has not loaded them yet.
        let is_stale = self.write(files)? || state.pending.is_some();
        for name in names {
            let unit = unit_name(name);
            let exists = Unit::read(&cx.host, &unit).is_some();
            let is_stopped = state.services.get(name).is_some_and(|it| it.is_stopped);
            if !exists {
                remove(&Unit::pid_path(&cx.host, &unit))?;
                for note in cx.store.notes_of(name) {
                    remove(&note)?;
                }
            }
            if exists && !is_stopped {
                self.enable(&unit)?;
            } else {
                self.disable(&unit)?;
            }
        }
        if is_stale && !names.is_empty() {
            self.order(&["daemon-reload"])?;
        }
        Ok(())
    }

    pub(super) fn close_record(&self) -> Result<()> {
        self.cx.store.free_the_spare_room();
        self.cx.store.update(|state| {
            state.pending = None;
            Ok(())
        })
    }

    fn mention_results(
        &self,
        before: &State,
        after: &State,
        impact: &Impact,
        ready: &BTreeSet<Name>,
    ) {
        let cx = self.cx;
        for server in Server::all(&cx.store, after) {
            let Some(old) = before.services.get(&server.name) else {
                continue;
            };
            let name = &server.name;
            if let Some(id) = after.build_of(&server.service)
                && before.build_of(old) != Some(id)
                && ready.contains(name)
            {
                let address = &server.address;
                cx.progress.note(format!(
                    "the service {name} runs build {id:.8}, at {address}"
                ));
            }
            if let Some(key) = &server.service.made_key
                && old.made_key.is_none()
                && !impact.named.contains(name)
            {
                let file = cx.store.secrets_path(name);
                cx.progress.warn(format!(
                    "the service {name} now asks for a key, which is kept in {}:\n  {key}",
                    file.display()
                ));
            }
            let overruled = text::join(server.service.kept.keys(), ", ");
            if old.kept != server.service.kept && !overruled.is_empty() {
                cx.progress.note(format!(
                    "the service {name} keeps its {overruled} as before; `rocbake service set --env` or `--unset` changes that"
                ));
            }
        }
    }
}

fn write_locks(entries: &[LockEntry]) -> Result<()> {
    for entry in entries {
        match &entry.pins {
            Some(pins) => Lock::put(&entry.path, &entry.variant, pins)?,
            None => Lock::forget(&entry.path, &entry.variant)?,
        }
    }
    Ok(())
}
