//! `service`: a llama-server on a stable path, which the user's systemd keeps running.

mod address;
mod error;
mod followers;
mod server;

use serde::Serialize;

pub use address::Address;
pub use error::ServiceError;
pub use followers::{Followers, fill_in_model, restart_all, stopping_them};
pub use server::{Activity, Server};

use super::systemd::{self, Unit, systemctl};
use crate::context::Context;
use crate::error::Result;
use crate::gates::ModelError;
use crate::host::file_name;
use crate::store::Store;
use crate::types::text::{self, quote_sh};
use crate::types::{BuildId, Name, Service};

pub const DEFAULT_NAME: &str = "llama";

pub fn all(store: &Store) -> Result<Vec<Server>> {
    let state = store.state()?;
    let services = state.services.clone().into_iter();
    Ok(services
        .map(|(name, service)| Server::new(store, &state, name, service))
        .collect())
}

/// Without a name, the only one that there is.
pub fn find(store: &Store, name: Option<&str>) -> Result<Server> {
    let mut servers = all(store)?;
    let names = text::join(servers.iter().map(|server| &server.name), ", ");
    let index = match (name, servers.len()) {
        (_, 0) => return Err(ServiceError::NoneInstalled.into()),
        (None, 1) => 0,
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

/// Makes sure that a service could run, and changes nothing. `build` names the variant that it is to follow.
pub fn prepare(
    cx: &Context,
    name: &str,
    build: Option<&str>,
    mut service: Service,
) -> Result<Server> {
    // The timer's unit is rocbake-nightly.service.
    if name == "nightly" || !text::made_of(name, "-_") {
        return Err(ServiceError::BadName(name.to_owned()).into());
    }
    if !service.model.is_file() {
        return Err(ModelError::NoSuchModel(service.model).into());
    }
    if let Some(typed) = build.filter(|typed| *typed != "current") {
        service.variant = Some(cx.store.find_build(Some(typed))?.variant);
    }
    let server = Server::new(&cx.store, &cx.store.state()?, name.parse()?, service);
    let build = server.build(&cx.store)?;
    if build.program(server::PROGRAM).is_none() {
        return Err(ServiceError::NoServer(build.variant).into());
    }
    Ok(server)
}

/// Replaces any service of the same name, and returns once the server is ready.
pub fn install(cx: &Context, server: &Server) -> Result<()> {
    if let Err(error) = systemctl(&["daemon-reload"]) {
        return Err(ServiceError::NoSystemd {
            reason: error.to_string(),
            command: by_hand(server),
        }
        .into());
    }
    let is_new = !cx.store.state()?.services.contains_key(&server.name);
    if is_new && server.address.probe()?.answers() {
        return Err(ServiceError::AddressTaken(server.address.to_string()).into());
    }
    cx.store.update(|state| {
        state
            .services
            .insert(server.name.clone(), server.service.clone());
        Ok(())
    })?;
    server.unit().write(&cx.host)?;
    systemctl(&["daemon-reload"]).map_err(|error| ServiceError::Systemctl {
        reason: error.to_string(),
        unit: server.unit_name(),
    })?;
    server.systemctl("enable")?;
    systemd::see_to_lingering(cx);

    let started = server.restart(cx);
    if started.is_err() {
        // It would otherwise load the model and fail every few seconds until the next boot.
        server.systemctl("stop")?;
    }
    started
}

fn by_hand(server: &Server) -> String {
    let mut words = vec!["rocbake".to_owned(), "run".to_owned()];
    if let Some(variant) = &server.service.variant {
        words.extend(["--build".to_owned(), variant.to_string()]);
    }
    words.push(server::PROGRAM.to_owned());
    words.extend(server.arguments());
    text::join(words.iter().map(|word| quote_sh(word)), " ")
}

pub fn uninstall(cx: &Context, server: &Server) -> Result<()> {
    Unit::remove(&cx.host, &server.unit_name(), "default.target")?;
    cx.store.update(|state| {
        state.services.remove(&server.name);
        Ok(())
    })
}

/// What `service status` and `status` say of a service. Its keys are stable.
#[derive(Serialize)]
pub struct ServiceStatus {
    pub name: Name,
    pub state: Activity,
    pub healthy: bool,
    pub address: String,
    pub model: std::path::PathBuf,
    /// It is absent for a service that follows the current build.
    pub variant: Option<Name>,
    /// The build that its process runs, where that can be told.
    pub running: Option<BuildId>,
    /// Whether that is the build which its stable path leads to now.
    pub up_to_date: Option<bool>,
}

impl ServiceStatus {
    pub fn of(server: &Server) -> Result<Self> {
        let state = server.activity();
        let running: Option<BuildId> = server
            .running_from()
            .and_then(|build| file_name(&build).parse().ok());
        let linked = server.link.canonicalize().unwrap_or_default();
        Ok(Self {
            name: server.name.clone(),
            state,
            healthy: state == Activity::Running && server.address.probe()?.is_healthy(),
            address: server.address.to_string(),
            model: server.service.model.clone(),
            variant: server.service.variant.clone(),
            up_to_date: running.as_ref().map(|id| **id == *file_name(&linked)),
            running,
        })
    }
}
