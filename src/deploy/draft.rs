//! A change, while it is still only a copy of the state.

use std::collections::BTreeSet;

use super::Server;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Activation, Build, LockEntry, State};
use crate::base::types::{FinishedPins, Name, Service};
use crate::build::recipe::Lock;
use crate::server::workload::random_key;

/// What becomes of a server that other machines reach, and that has no key.
#[derive(Clone, Copy, PartialEq)]
pub enum MissingKey {
    Make,
    Allow,
}

pub struct Draft<'a> {
    pub(super) cx: &'a Context,
    pub(super) state: State,
    pub(super) locks: Vec<LockEntry>,
    /// These services start anew, even if nothing else changes or they were not running.
    pub(super) started: BTreeSet<Name>,
    /// These count as changed, though the state may not show it.
    pub(super) touched: BTreeSet<Name>,
    /// Other machines may use these without a key.
    open: BTreeSet<Name>,
}

impl<'a> Draft<'a> {
    pub fn new(cx: &'a Context, state: State) -> Self {
        let mut open = BTreeSet::new();
        for server in Server::all(&cx.store, &state) {
            // A file of keys that is gone or empty is no choice to do without.
            if server.workload.is_open_to_all() && server.workload.value("--api-key-file").is_none()
            {
                open.insert(server.name);
            }
        }
        Self {
            cx,
            state,
            locks: Vec::new(),
            started: BTreeSet::new(),
            touched: BTreeSet::new(),
            open,
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn server(&self, name: Option<&str>) -> Result<Server> {
        Server::find(&self.cx.store, &self.state, name)
    }

    pub fn make_current(&mut self, build: &Build) {
        self.state.make_current(Activation {
            variant: build.variant.clone(),
            id: build.id().clone(),
        });
    }

    /// Adds a service, or replaces the one of this name. One that is not running stays so.
    pub fn serve(&mut self, name: &Name, service: Service) {
        self.state.services.insert(name.clone(), service);
    }

    pub fn start(&mut self, name: &Name) {
        if let Some(service) = self.state.services.get_mut(name) {
            service.is_stopped = false;
        }
        self.started.insert(name.clone());
    }

    pub fn stop(&mut self, name: &Name) {
        if let Some(service) = self.state.services.get_mut(name) {
            service.is_stopped = true;
        }
        self.touched.insert(name.clone());
    }

    /// This also removes a unit that the state does not know.
    pub fn remove(&mut self, name: &Name) {
        self.state.services.remove(name);
        self.touched.insert(name.clone());
    }

    /// Says whether other machines may use a service without a key. Unless this is said, it stays as it was.
    pub fn on_missing_key(&mut self, name: &Name, choice: MissingKey) {
        match choice {
            MissingKey::Allow => self.open.insert(name.clone()),
            MissingKey::Make => self.open.remove(name),
        };
    }

    /// Any change can open a server to the network, since its address and its key may come from a recipe's `[env]`.
    pub fn make_missing_keys(&mut self) -> Result<()> {
        for server in Server::all(&self.cx.store, &self.state) {
            if server.workload.is_open_to_all() && !self.open.contains(&server.name) {
                let service = Service {
                    made_key: Some(random_key()?),
                    ..server.service
                };
                self.serve(&server.name, service);
            }
        }
        Ok(())
    }

    /// Has a variant's lock hold these pins.
    pub(super) fn pin(&mut self, name: &Name, pins: &FinishedPins) {
        let Some(variant) = self.state.variants.get_mut(name) else {
            return;
        };
        variant.pinned = Some(pins.clone());
        self.locks.push(LockEntry {
            path: Lock::path(&self.cx.store, name, &variant.recipe, &variant.selection),
            variant: name.clone(),
            pins: Some(pins.clone()),
        });
    }
}
