//! One service as the state describes it, and what systemd says of it. Nothing here changes a server.

use std::path::PathBuf;
use std::time::Duration;

use super::ServiceError;
use super::systemd::{self, ActiveState, Unit, UnitState};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::store::{Build, State, Store};
use crate::base::types::{BuildId, Name, Service, Settings, text};
use crate::history::ServiceRecord;
use crate::history::probation::Conditions;
use crate::server::client::ServerClient;
use crate::server::workload::{Address, Workload};

pub use crate::server::PROGRAM;
pub const DEFAULT_NAME: &str = "llama";

pub struct Server {
    pub name: Name,
    pub service: Service,
    pub workload: Workload,
    pub address: Address,
    /// The stable path that the server runs from.
    pub link: PathBuf,
    /// How long the server may take to load its model.
    pub(super) timeout: Duration,
}

impl Server {
    pub fn new(store: &Store, state: &State, name: &Name, service: &Service) -> Self {
        let link = match &service.variant {
            Some(variant) => store.variant_path(variant),
            None => store.current_path(),
        };
        let settings = match state.followed_by(service) {
            Some(variant) => state.settings(variant),
            None => Settings::default(),
        };
        let workload = Workload::of_service(service, &settings.env);
        Self {
            name: name.clone(),
            service: service.clone(),
            address: Address::of(&workload),
            workload,
            link,
            timeout: settings.check.time_limit(),
        }
    }

    pub fn checked_name(typed: &str) -> Result<Name> {
        // The timer's unit is rocbake-nightly.service.
        if typed == "nightly" || !text::made_of(typed, "-_") {
            return Err(ServiceError::BadName(typed.to_owned()).into());
        }
        Ok(typed.parse()?)
    }

    pub fn named(store: &Store, state: &State, name: &Name) -> Option<Self> {
        Some(Self::new(store, state, name, state.services.get(name)?))
    }

    /// Every service. The service with the default name comes first.
    pub fn all(store: &Store, state: &State) -> Vec<Self> {
        let mut servers = Vec::new();
        for (name, service) in &state.services {
            servers.push(Self::new(store, state, name, service));
        }
        servers.sort_by_key(|server| &*server.name != DEFAULT_NAME);
        servers
    }

    /// Finds a service by name. Without a name, takes the service with the default name, or else the only service.
    pub fn find(store: &Store, state: &State, name: Option<&str>) -> Result<Self> {
        let mut servers = Self::all(store, state);
        let names = text::join(state.services.keys(), ", ");
        let index = match (name, servers.len()) {
            (_, 0) => return Err(ServiceError::NoneInstalled.into()),
            (None, 1) => 0,
            (None, _) if &*servers[0].name == DEFAULT_NAME => 0,
            (None, _) => return Err(ServiceError::Several(names).into()),
            (Some(name), _) => {
                let found = servers.iter().position(|server| &*server.name == name);
                found.ok_or_else(|| ServiceError::Unknown {
                    name: name.to_owned(),
                    hint: format!("these are installed: {names}"),
                })?
            }
        };
        Ok(servers.swap_remove(index))
    }

    /// The build that the stable path leads to. A server that started before a switch still runs the earlier build.
    pub fn build(&self, store: &Store) -> Result<Build> {
        store.find_build(self.service.variant.as_deref())
    }

    pub fn is_running(&self, host: &Host) -> Result<bool> {
        Ok(Activity::of(host, &self.name)? == Activity::Running)
    }

    pub fn client(&self) -> std::io::Result<ServerClient> {
        let socket = self.address.only_socket();
        let url = self.address.local_url();
        let client = ServerClient::new(url, socket.as_deref(), self.workload.key())?;
        Ok(client.for_workload(&self.workload, self.timeout))
    }

    /// Records which build the service runs.
    /// Does nothing if the watch is off: no incident would be seen, and the build would wrongly look free of them.
    pub fn note_stint(&self, cx: &Context, build: &BuildId) {
        if !cx.config.service.watch {
            return;
        }
        let conditions = Conditions::of(&cx.host, &self.workload);
        // A full disk must not keep a server from being changed.
        let _ = ServiceRecord::update(&cx.store, &self.name, |record| {
            record.note_stint(build, conditions, jiff::Timestamp::now());
        });
    }

    /// Where `systemctl edit` puts the user's own changes to its unit.
    pub fn folder_of_drop_ins(&self, host: &Host) -> PathBuf {
        systemd::folder(host).join(unit_name(&self.name) + ".d")
    }

    /// The `--name` option that selects this service in a command. Empty for the default name.
    pub fn option_for(name: &Name) -> String {
        if &**name == DEFAULT_NAME {
            return String::new();
        }
        format!(" --name {name}")
    }

    /// systemd cannot see a process inside a distrobox, so there the process is read from the unit's pid file.
    pub fn unit_state(&self, host: &Host) -> Result<UnitState> {
        let unit = unit_name(&self.name);
        let mut state = state_of_unit(host, &self.name)?;
        if Unit::script_path(host, &unit).exists()
            && let Ok(note) = std::fs::read_to_string(Unit::pid_path(host, &unit))
        {
            let pid = note.split_whitespace().next();
            state.process = pid.map(|pid| format!("/proc/{pid}").into());
        }
        Ok(state)
    }
}

pub(super) fn state_of_unit(host: &Host, service: &str) -> Result<UnitState> {
    Ok(systemd::unit_state(host, &unit_name(service)).map_err(ServiceError::StateUnknown)?)
}

pub(super) fn unit_name(service: &str) -> String {
    format!("rocbake-{service}.service")
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Running,
    /// The server has crashed or cannot start, and systemd keeps trying.
    Failing,
    /// The server is up, but a request has made no progress for too long, or the server does not answer at all.
    Stuck,
    Stopped,
    /// rocbake has stopped the server for a while, and will start it again. To systemd it is simply stopped.
    Paused,
    /// systemd does not answer. This occurs only in a status that is shown to the user.
    Unknown,
}

impl Activity {
    pub(super) fn of(host: &Host, service: &str) -> Result<Self> {
        Ok(state_of_unit(host, service)?.active.into())
    }
}

impl From<ActiveState> for Activity {
    fn from(state: ActiveState) -> Self {
        match state {
            ActiveState::Active => Self::Running,
            ActiveState::Activating | ActiveState::Failed => Self::Failing,
            ActiveState::Deactivating | ActiveState::Inactive => Self::Stopped,
        }
    }
}
