//! What `service status` and `status` say of a service.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::before_start::NoGpu;
use super::placement::Placements;
use super::vitals::{self, Vitals};
use super::{Activity, Server, router};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::host::{Host, file_name};
use crate::base::process::family;
use crate::base::store::PauseReason;
use crate::base::types::{BuildId, Name, holds_a_secret};
use crate::history::probation::{Probation, probation};
use crate::history::{Incident, ServiceRecord, Speed};
use crate::server::models::CachedModel;
use crate::server::placement::Placement;
use crate::server::router::LoadState;

/// The JSON keys are stable, and no value holds a secret.
#[derive(Serialize)]
pub struct ServiceStatus {
    pub name: Name,
    pub state: Activity,
    pub paused: Option<Pause>,
    /// Why the server does not start or does not work, if that is known, and the cure.
    pub fault: Option<String>,
    pub healthy: bool,
    pub address: String,
    /// The address for other machines, if they can reach it.
    pub network_address: Option<String>,
    /// The base address for clients of OpenAI's API. `None` for a server that listens only on a socket.
    pub api_address: Option<String>,
    pub has_key: bool,
    pub model: Option<PathBuf>,
    /// The model's name on the hub, if it came from there.
    pub model_name: Option<String>,
    /// The names of a router's models.
    pub models: Vec<String>,
    /// The devices that hold the loaded models, such as `ROCm0` or `CPU`. Empty if the log does not say.
    pub devices: Vec<String>,
    #[serde(skip)]
    pub placements: Placements,
    pub args: Vec<String>,
    /// The service's own variables. A secret's value is left empty.
    pub env: BTreeMap<String, String>,
    /// The variant that the service follows. `None` if it follows the current build.
    pub variant: Option<Name>,
    /// The build that the server's process runs, if that is known.
    pub running: Option<BuildId>,
    /// Whether `running` is the build that the stable path leads to now.
    pub up_to_date: Option<bool>,
    /// For how many seconds its process has run.
    pub uptime: Option<u64>,
    /// The speed of its recent real requests.
    pub speed: Option<Speed>,
    pub probation: Option<Probation>,
    /// The oldest comes first.
    pub incidents: Vec<Incident>,
}

#[derive(Serialize)]
pub struct Pause {
    pub since: Timestamp,
    pub reason: PauseReason,
}

impl ServiceStatus {
    /// Fails if systemd does not answer.
    pub fn of(cx: &Context, server: &Server) -> Result<Self> {
        let unit = server.unit_state(&cx.host)?;
        Self::given(cx, server, unit.active.into(), unit.process.as_deref())
    }

    /// The status to show to the user. If systemd does not answer, this reports what the server itself says.
    pub fn as_far_as_known(cx: &Context, server: &Server) -> Result<Self> {
        match server.unit_state(&cx.host) {
            Ok(unit) => Self::given(cx, server, unit.active.into(), unit.process.as_deref()),
            Err(error) => Ok(Self {
                fault: Some(error.with_hint()),
                ..Self::given(cx, server, Activity::Unknown, None)?
            }),
        }
    }

    fn given(
        cx: &Context,
        server: &Server,
        activity: Activity,
        process: Option<&Path>,
    ) -> Result<Self> {
        let paused = match activity {
            Activity::Stopped => Pause::of(cx, &server.name)?,
            _ => None,
        };
        let mut state = match paused {
            Some(_) => Activity::Paused,
            None => activity,
        };
        let mut fault = match NoGpu::noted_for(&cx.store, &server.name) {
            Some(no_gpu) if state == Activity::Failing => Some(Error::from(no_gpu).with_hint()),
            _ => None,
        };
        if state == Activity::Running
            && let Some(process) = process
        {
            let vitals = server.fresh_vitals(cx, process)?;
            if vitals.has_lost_its_device {
                state = Activity::Failing;
                fault = Some("it has lost its GPU, and answers every request with an error".into());
            } else if server.stall(cx, process, &vitals).is_some() {
                state = Activity::Stuck;
            }
        }
        let may_answer = matches!(state, Activity::Running | Activity::Unknown);
        let mut healthy = may_answer && server.client()?.is_healthy();
        let mut routed = Vec::new();
        let mut placements = Placements::new();
        if healthy {
            routed = server.routed_models()?;
        }
        if healthy && let Some(process) = process {
            placements = server.placements(cx, process, &routed);
        }
        if let Some(model) = router::only_failure(&routed) {
            healthy = false;
            fault = Some(format!(
                "the model {} did not load; `rocbake service logs` says why",
                model.name
            ));
        }
        let ignores_its_key = healthy && server.ignores_its_key()?;
        if ignores_its_key {
            fault = Some("it takes requests without its key; to go back to the build before, run: rocbake rollback".into());
        }
        let devices: BTreeSet<_> = placements.values().flat_map(Placement::devices).collect();
        let mut devices = Vec::from_iter(devices);
        devices.sort_by_key(|name| name == "CPU");
        let running = process.and_then(build_run_by);
        let linked = server.link.canonicalize().unwrap_or_default();

        let record = ServiceRecord::read(&cx.store, &server.name);
        let on_probation = if cx.config.service.watch {
            probation(&record.stints, Timestamp::now())
        } else {
            None
        };

        let address = &server.address;
        Ok(Self {
            uptime: process.and_then(family::age).map(|age| age.as_secs()),
            speed: record.requests.speed(),
            probation: on_probation,
            incidents: record.incidents,
            name: server.name.clone(),
            state,
            paused,
            fault,
            healthy,
            address: address.to_string(),
            network_address: address.public_url(|| cx.host.address_on_the_network()),
            api_address: address.api_url(),
            has_key: server.workload.key().is_some() && !ignores_its_key,
            model: server.workload.model.clone(),
            model_name: server
                .workload
                .model
                .as_deref()
                .and_then(CachedModel::at)
                .map(|cached| cached.name.to_string()),
            models: routed.into_iter().map(|model| model.name).collect(),
            devices,
            placements,
            args: server.workload.args.words(),
            env: without_secrets(server.workload.own_env.clone()),
            variant: server.service.variant.clone(),
            up_to_date: running.as_ref().map(|id| **id == *file_name(&linked)),
            running,
        })
    }
}

impl Pause {
    fn of(cx: &Context, service: &Name) -> Result<Option<Self>> {
        Ok(match cx.store.state()?.pending {
            Some(pending) if pending.paused.contains(service) => Some(Self {
                since: pending.since,
                reason: pending.reason,
            }),
            _ => None,
        })
    }
}

fn without_secrets(mut variables: BTreeMap<String, String>) -> BTreeMap<String, String> {
    for (name, value) in &mut variables {
        if holds_a_secret(name, value) {
            value.clear();
        }
    }
    variables
}

pub fn build_run_by(process: &Path) -> Option<BuildId> {
    let program = process.join("exe").read_link().ok()?;
    file_name(program.parent()?.parent()?).parse().ok()
}

impl Server {
    /// Asking for the slots keeps a server awake. So a server that may sleep is asked only if it was last seen busy.
    fn fresh_vitals(&self, cx: &Context, process: &Path) -> Result<Vitals> {
        let vitals = self.vitals(cx, process);
        if self.workload.may_sleep() && !vitals.pulse.is_still_since(vitals::now()) {
            return Ok(vitals);
        }
        Ok(self.note_looks(cx, process, &self.client()?.looks()))
    }

    pub(super) fn running_build(&self, host: &Host) -> Result<Option<BuildId>> {
        Ok(self
            .unit_state(host)?
            .process
            .as_deref()
            .and_then(build_run_by))
    }

    /// Whether the server has a key, but accepts requests without the key.
    pub(super) fn ignores_its_key(&self) -> Result<bool> {
        Ok(self.workload.key().is_some() && self.client()?.refuses_strangers() == Some(false))
    }

    /// Whether the server should be running but cannot serve. A server in its first load is not failing.
    pub(super) fn is_failing(&self, cx: &Context) -> Result<bool> {
        let unit = self.unit_state(&cx.host)?;
        let activity = Activity::from(unit.active);
        if activity != Activity::Running {
            return Ok(activity == Activity::Failing);
        }
        // A server that crashes again and again counts as active during each load.
        if unit.restarts > 0 && !self.client()?.is_healthy() {
            return Ok(true);
        }
        if !self.workload.is_a_router() || !self.client()?.is_healthy() {
            return Ok(false);
        }
        // A router is healthy even if none of its models can load. So if none is loaded, try to load one.
        let models = self.routed_models()?;
        let has_loaded_none = models.iter().all(|it| it.state() == LoadState::Unloaded);
        Ok(has_loaded_none && !self.has_a_model_that_answers(cx, self.timeout)?)
    }
}
