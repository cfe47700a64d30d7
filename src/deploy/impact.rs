//! Works out what a change means for each server.

use std::collections::{BTreeMap, BTreeSet};

use super::unit::{Files, no_files};
use super::{Activity, Draft, Server};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::State;
use crate::base::types::{BuildId, Name, Service};
use crate::build::runtime;

#[derive(Default)]
pub struct Impact {
    /// The services whose files are written anew.
    pub changed: BTreeSet<Name>,
    pub to_stop: BTreeSet<Name>,
    pub to_start: BTreeSet<Name>,
    /// The services that the command itself starts, stops, edits or removes. The others only follow a build.
    pub named: BTreeSet<Name>,
}

/// Everything that decides how a server's process behaves.
#[derive(PartialEq)]
struct Deployment<'a> {
    service: &'a Service,
    build: Option<&'a BuildId>,
    env: Option<BTreeMap<String, String>>,
    visible_devices: Option<&'a str>,
}

impl<'a> Deployment<'a> {
    fn of(state: &'a State, name: &Name) -> Option<Self> {
        let service = state.services.get(name)?;
        let variant = state
            .followed_by(service)
            .and_then(|variant| state.variants.get(variant));
        Some(Self {
            service,
            build: state.build_of(service),
            env: state
                .followed_by(service)
                .map(|variant| state.settings(variant).env),
            visible_devices: variant.and_then(|variant| variant.visible_devices.as_deref()),
        })
    }
}

impl Impact {
    /// `paused` are the services that this transaction has already stopped. They start again after the change.
    pub fn of(
        before: &State,
        draft: &Draft<'_>,
        paused: &BTreeSet<Name>,
        may_restart: bool,
    ) -> Result<Self> {
        let cx = draft.cx;
        let after = &draft.state;
        let mut impact = Self {
            changed: &draft.touched | &draft.started,
            to_start: paused | &draft.started,
            named: &draft.started | &draft.edited,
            ..Self::default()
        };
        for name in after.services.keys() {
            if Deployment::of(before, name) != Deployment::of(after, name) {
                impact.changed.insert(name.clone());
            }
        }

        for name in &impact.changed {
            if Activity::of(&cx.host, name)? == Activity::Stopped {
                continue;
            }
            let is_ending = match after.services.get(name) {
                Some(service) => service.is_stopped && draft.touched.contains(name),
                None => true,
            };
            if is_ending || draft.started.contains(name) {
                impact.to_stop.insert(name.clone());
            } else if may_restart && !is_left_for_its_gpu(cx, before, after, name)? {
                impact.to_stop.insert(name.clone());
                impact.to_start.insert(name.clone());
            }
        }
        Ok(impact)
    }

    pub fn new_files(&self, cx: &Context, after: &State) -> Files {
        let mut files = Files::new();
        for name in &self.changed {
            files.extend(match Server::named(&cx.store, after, name) {
                Some(server) => server.files(cx),
                None => no_files(cx, name),
            });
        }
        files
    }
}

/// Whether to leave a server running because its new build cannot run on this machine's GPU. Warns if so.
fn is_left_for_its_gpu(cx: &Context, before: &State, after: &State, name: &Name) -> Result<bool> {
    let service = &after.services[name];
    let (Some(id), Some(variant)) = (after.build_of(service), after.followed_by(service)) else {
        return Ok(false);
    };
    if before.services.get(name) != Some(service) {
        return Ok(false);
    }
    let build = cx.store.require_build(id, variant)?;
    if runtime::can_run_here(&cx.host, &build, &after.settings(variant).env) {
        return Ok(false);
    }
    cx.progress.warn(format!(
        "the service {name} was not restarted, because the new build cannot run on this machine's GPU\n\
         To go back before it next starts, run: rocbake rollback"
    ));
    Ok(true)
}
