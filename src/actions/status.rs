//! How things stand: the build in use, the services, the timer, the last night and the disk.

use jiff::Timestamp;

use super::follow;
use super::models::Models;
use super::schedule::TimerState;
use super::usage::Usage;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::Name;
use crate::deploy::{Server, ServiceStatus};
use crate::history::{Night, nights};

pub struct MachineStatus {
    pub current: Option<Build>,
    /// The one with the default name comes first.
    pub services: Vec<ServiceStatus>,
    pub timer: TimerState,
    pub last_night: Option<Night>,
    /// The followed variants whose publisher has been silent for weeks, each with the time of its last index.
    pub silent: Vec<(Name, Timestamp)>,
    pub disk: Usage,
}

impl MachineStatus {
    pub fn of(cx: &Context) -> Result<Self> {
        let store = &cx.store;
        let mut current = None;
        if store.state()?.current.is_some() {
            current = Some(store.find_build(None)?);
        }
        let mut services = Vec::new();
        for server in Server::all(store, &store.state()?) {
            services.push(ServiceStatus::as_far_as_known(cx, &server)?);
        }
        Ok(Self {
            current,
            services,
            timer: TimerState::of(&cx.host),
            last_night: nights::read(store, &[]).pop(),
            silent: follow::silent(&store.state()?),
            disk: Usage {
                models: Some(Models::read(cx)?.size()),
                ..Usage::of(store, &[])
            },
        })
    }
}
