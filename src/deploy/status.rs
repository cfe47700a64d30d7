//! What `service status` and `status` say of a service.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::before_start::NoGpu;
use super::placement::Placements;
use super::{Activity, Server, router};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::host::file_name;
use crate::base::store::PauseReason;
use crate::base::types::{BuildId, Name};
use crate::server::placement::Placement;

/// Its keys are stable, and none holds a secret.
#[derive(Serialize)]
pub struct ServiceStatus {
    pub name: Name,
    pub state: Activity,
    pub paused: Option<Pause>,
    /// Why it may not start, with the cure, where that is known.
    pub fault: Option<String>,
    pub healthy: bool,
    pub address: String,
    /// The address for other machines, if they can reach it.
    pub network_address: Option<String>,
    /// What a client of OpenAI's API takes as its base address. A server on a socket alone has none.
    pub api_address: Option<String>,
    pub has_key: bool,
    pub model: Option<PathBuf>,
    /// The names of a router's models.
    pub models: Vec<String>,
    /// What holds the models that are loaded, such as `ROCm0` or `CPU`. It is empty where the log does not tell.
    pub devices: Vec<String>,
    #[serde(skip)]
    pub placements: Placements,
    pub args: Vec<String>,
    /// It is absent for a service that follows the current build.
    pub variant: Option<Name>,
    /// The build that its process runs, where that can be told.
    pub running: Option<BuildId>,
    /// Whether that is the build which its stable path leads to now.
    pub up_to_date: Option<bool>,
}

#[derive(Serialize)]
pub struct Pause {
    pub since: Timestamp,
    pub reason: PauseReason,
}

impl ServiceStatus {
    pub fn of(cx: &Context, server: &Server) -> Result<Self> {
        let host = &cx.host;
        let mut state = Activity::of(host, &server.name);
        let mut paused = None;
        if state == Activity::Stopped
            && let Some(pending) = cx.store.state()?.pending
            && pending.paused.contains(&server.name)
        {
            state = Activity::Paused;
            paused = Some(Pause {
                since: pending.since,
                reason: pending.reason,
            });
        }
        let mut fault = None;
        if state == Activity::Failing {
            fault = NoGpu::noted_for(&cx.store, &server.name).map(|it| Error::from(it).with_hint());
        }
        let mut healthy = state == Activity::Running && server.client()?.is_healthy();
        let mut routed = Vec::new();
        let mut placements = Placements::new();
        if healthy {
            routed = server.routed_models()?;
            placements = server.placements(cx, &routed);
        }
        if let Some(model) = router::only_failure(&routed) {
            healthy = false;
            fault = Some(format!(
                "the model {} did not load; `rocbake service logs` says why",
                model.name
            ));
        }
        let devices: BTreeSet<_> = placements.values().flat_map(Placement::devices).collect();
        let mut devices = Vec::from_iter(devices);
        devices.sort_by_key(|name| name == "CPU");
        let running: Option<BuildId> = server
            .running_from(host)
            .and_then(|build| file_name(&build).parse().ok());
        let linked = server.link.canonicalize().unwrap_or_default();

        let address = &server.address;
        let mut api_address = None;
        if address.only_socket().is_none() {
            api_address = Some(format!("{}/v1", address.local_url()));
        }
        Ok(Self {
            name: server.name.clone(),
            state,
            paused,
            fault,
            healthy,
            address: address.to_string(),
            network_address: address.public_url(|| host.address_on_the_network()),
            api_address,
            has_key: server.workload.key().is_some(),
            model: server.workload.model.clone(),
            models: routed.into_iter().map(|model| model.name).collect(),
            devices,
            placements,
            args: server.workload.args.words(),
            variant: server.service.variant.clone(),
            up_to_date: running.as_ref().map(|id| **id == *file_name(&linked)),
            running,
        })
    }
}
