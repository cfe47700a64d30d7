//! `service`: a llama-server on a stable path, which the user's systemd keeps running.

mod changes;
mod edit;

pub use changes::ServiceChange;
pub use edit::{Follow, ServiceEdit};

use crate::context::Context;
use crate::deploy::{self, Draft, PROGRAM, Policy, Server, ServiceError, ServiceStatus};
use crate::error::Result;
use crate::gates::ModelError;
use crate::systemd::{self, systemctl};
use crate::types::text::{self, quote_sh};
use crate::types::{Name, Service};
use crate::workload::ServerArgs;

/// What a command did to a service.
pub struct Changed {
    pub server: Server,
    pub changes: Vec<ServiceChange>,
    /// The key that was made just now. It is shown this once.
    pub new_key: Option<String>,
    pub was_left_alone: bool,
}

pub fn find(cx: &Context, name: Option<&str>) -> Result<Server> {
    Server::find(&cx.store, &cx.store.state()?, name)
}

/// The server that `wanted` would be, once it is known that it could run. This changes nothing.
pub fn prepare(cx: &Context, name: &str, wanted: &Service) -> Result<Server> {
    let name = Server::checked_name(name)?;
    let server = Server::new(&cx.store, &cx.store.state()?, &name, wanted);
    require_runnable(cx, &server)?;
    Ok(server)
}

fn require_runnable(cx: &Context, server: &Server) -> Result<()> {
    if let Some(model) = &server.workload.model
        && !model.is_file()
    {
        return Err(ModelError::NoSuchModel(model.clone()).into());
    }
    let build = server.build(&cx.store)?;
    if build.program(PROGRAM).is_none() {
        return Err(ServiceError::NoServer(build.variant).into());
    }
    Ok(())
}

/// Replaces any service of the same name, and returns once the server is ready.
pub fn install(cx: &Context, wanted: &Server, allows_no_key: bool) -> Result<Changed> {
    if let Err(error) = systemctl(&cx.host, &["daemon-reload"]) {
        return Err(ServiceError::NoSystemd {
            reason: error.to_string(),
            command: by_hand(wanted),
        }
        .into());
    }
    let name = &wanted.name;
    let changed = change(cx, name, |draft| {
        let old = Server::named(&cx.store, draft.state(), name);
        let mut service = wanted.service.clone();
        let mut is_in_place = false;
        if let Some(old) = &old {
            keep_what_was_not_chosen(&mut service, &old.service);
            if wanted.workload.is_open_to_all() && !allows_no_key {
                service.made_key.clone_from(&old.service.made_key);
            }
            is_in_place = service == old.service && runs_as_it_should(cx, old)?;
        }
        draft.serve(name, service);
        draft.allow_no_key(name, allows_no_key);
        if !is_in_place {
            draft.start(name);
        }
        Ok(is_in_place)
    })?;
    systemd::see_to_lingering(cx);
    Ok(changed)
}

/// The same command from another folder, or with its flags in another order, is no change.
fn keep_what_was_not_chosen(service: &mut Service, old: &Service) {
    let args = ServerArgs::parse(&service.args);
    let old_args = ServerArgs::parse(&old.args);
    if args.mean_the_same_as(&old_args) {
        service.args.clone_from(&old.args);
    }
    if !args.depend_on(&service.folder) && !args.depend_on(&old.folder) {
        service.folder.clone_from(&old.folder);
    }
}

fn runs_as_it_should(cx: &Context, server: &Server) -> Result<bool> {
    let status = ServiceStatus::of(cx, server)?;
    Ok(status.healthy && status.up_to_date != Some(false) && server.has_fresh_unit(cx))
}

/// Changes only what `edit` names. A server that is stopped stays so.
pub fn set(
    cx: &Context,
    name: Option<&str>,
    edit: &ServiceEdit,
    allows_no_key: bool,
) -> Result<Changed> {
    let name = find(cx, name)?.name;
    change(cx, &name, |draft| {
        let old = draft.server(Some(&name))?.service;
        let mut service = edit.applied_to(&old)?;
        if allows_no_key {
            service.made_key = None;
            draft.allow_no_key(&name, true);
        }
        let is_in_place = service == old;
        draft.serve(&name, service);
        require_runnable(cx, &draft.server(Some(&name))?)?;
        Ok(is_in_place)
    })
}

/// Starts a server that is not ready, and lets it start with the machine again.
pub fn start(cx: &Context, name: Option<&str>) -> Result<Changed> {
    let name = find(cx, name)?.name;
    change(cx, &name, |draft| {
        let server = draft.server(Some(&name))?;
        let is_in_place = !server.service.is_stopped && ServiceStatus::of(cx, &server)?.healthy;
        if !is_in_place {
            draft.start(&name);
        }
        Ok(is_in_place)
    })
}

pub fn restart(cx: &Context, name: Option<&str>) -> Result<Changed> {
    let name = find(cx, name)?.name;
    change(cx, &name, |draft| {
        draft.start(&name);
        Ok(false)
    })
}

pub fn stop(cx: &Context, name: Option<&str>) -> Result<Changed> {
    let name = find(cx, name)?.name;
    change(cx, &name, |draft| {
        draft.stop(&name);
        Ok(false)
    })
}

/// This also finds a service that the state has lost.
pub fn remove(cx: &Context, typed: Option<&str>) -> Result<Name> {
    let mut units = deploy::installed_names(cx);
    units.retain(|name| typed.is_none_or(|typed| &**name == typed));
    let name = match (find(cx, typed), &units[..]) {
        (Ok(server), _) => server.name,
        (Err(_), [only]) => only.clone(),
        (Err(error), _) => return Err(error),
    };
    deploy::change(cx, Policy::Restart, |draft| {
        draft.remove(&name);
        Ok(())
    })?;
    Ok(name)
}

/// `alter` says whether all was as it should be already.
fn change(
    cx: &Context,
    name: &Name,
    alter: impl Fn(&mut Draft<'_>) -> Result<bool>,
) -> Result<Changed> {
    deploy::change(cx, Policy::Restart, |draft| {
        let old = draft.state().services.get(name).cloned();
        let is_in_place = alter(draft)?;
        draft.make_missing_keys()?;
        let server = draft.server(Some(name))?;
        let old_key = old.as_ref().and_then(|old| old.made_key.as_ref());
        let new_key = server.service.made_key.clone();
        let changes = match &old {
            Some(old) => ServiceChange::between(old, &server.service),
            None => Vec::new(),
        };
        Ok(Changed {
            new_key: new_key.filter(|key| Some(key) != old_key),
            was_left_alone: is_in_place && changes.is_empty(),
            changes,
            server,
        })
    })
}

fn by_hand(server: &Server) -> String {
    let mut words = vec!["rocbake".to_owned(), "run".to_owned()];
    if let Some(variant) = &server.service.variant {
        words.extend(["--build".to_owned(), variant.to_string()]);
    }
    words.push(PROGRAM.to_owned());
    words.extend(server.arguments());
    let mut command = text::join(words.iter().map(|word| quote_sh(word)), " ");
    // The shell refuses to run this line until the variable is set, so it cannot start a server without a key.
    if server.workload.secrets.contains_key("LLAMA_API_KEY") {
        command += r#" --api-key "${KEY:?set KEY to your key first}""#;
    }
    command
}
