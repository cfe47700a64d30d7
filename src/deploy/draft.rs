//! A planned change: an edited copy of the state, which is not yet written.

use std::collections::BTreeSet;

use super::Server;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Activation, Build, LockEntry, State};
use crate::base::types::{FinishedPins, Name, Service};
use crate::build::recipe::Lock;
use crate::server::workload::access::{self, Cause};
use crate::server::workload::random_key;

/// What to do about a server that has no key, although other machines can reach it or it offers tools.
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
    /// These services count as changed, even if the state shows no difference.
    pub(super) touched: BTreeSet<Name>,
    /// The services that the command itself has changed, stopped or removed.
    pub(super) edited: BTreeSet<Name>,
    before: State,
    /// The services that other machines may use without a key.
    open: BTreeSet<Name>,
}

impl<'a> Draft<'a> {
    pub fn new(cx: &'a Context, before: State) -> Self {
        let mut state = before.clone();
        state.machine.clone_from(&cx.config.settings);
        let mut open = BTreeSet::new();
        for server in Server::all(&cx.store, &before) {
            // A key file that is missing or empty does not mean that the user chose to have no key.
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
            edited: BTreeSet::new(),
            before,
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

    /// Adds a service, or replaces the service of this name. This does not start a service that is not running.
    pub fn serve(&mut self, name: &Name, service: Service) {
        if self.state.services.get(name) != Some(&service) {
            self.edited.insert(name.clone());
        }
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
        self.edited.insert(name.clone());
        self.touched.insert(name.clone());
    }

    /// Removes a service. Its unit is removed even if the state does not know the service.
    pub fn remove(&mut self, name: &Name) {
        self.state.services.remove(name);
        self.edited.insert(name.clone());
        self.touched.insert(name.clone());
    }

    /// Sets whether a service may be public, or offer tools, without a key. Without this call the old choice stays.
    pub fn on_missing_key(&mut self, name: &Name, choice: MissingKey) {
        match choice {
            MissingKey::Allow => self.open.insert(name.clone()),
            MissingKey::Make => self.open.remove(name),
        };
        let offers_tools = self
            .server(Some(name))
            .is_ok_and(|server| server.workload.offers_tools());
        if let Some(service) = self.state.services.get_mut(name) {
            service.offers_tools_to_all = offers_tools && choice == MissingKey::Allow;
        }
    }

    /// Keeps each service's address and key, and makes a key where one is needed.
    /// Every change needs this, since the address and the key may come from a recipe's `[env]`.
    pub fn settle_access(&mut self) -> Result<()> {
        self.keep_keys_and_addresses();
        for server in Server::all(&self.cx.store, &self.state) {
            let Server {
                name,
                workload,
                service,
                ..
            } = server;
            let may_be_public = !workload.is_open_to_all() || self.open.contains(&name);
            let may_offer_tools = !workload.offers_tools() || service.offers_tools_to_all;
            if workload.lacks_a_key() && !(may_be_public && may_offer_tools) {
                let made_key = Some(random_key()?);
                self.state.services.insert(
                    name,
                    Service {
                        made_key,
                        ..service
                    },
                );
            }
        }
        Ok(())
    }

    fn keep_keys_and_addresses(&mut self) {
        for (name, old) in &self.before.services {
            let Some(service) = self.state.services.get(name) else {
                continue;
            };
            let (Some(from), Some(to)) = (
                self.before.followed_by(old),
                self.state.followed_by(service),
            ) else {
                continue;
            };
            let cause = if from == to {
                Cause::Edit
            } else {
                Cause::Switch
            };
            let kept = access::to_keep(
                service,
                &self.before.settings(from).env,
                &self.state.settings(to).env,
                cause,
            );
            let service = Service {
                kept,
                ..service.clone()
            };
            self.state.services.insert(name.clone(), service);
        }
    }

    /// Pins a variant to these versions, in the state and in its lock.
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
