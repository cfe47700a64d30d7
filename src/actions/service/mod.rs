//! `service`: a llama-server on a stable path, which the user's systemd keeps running.

mod changes;
mod edit;
mod first_day;
mod model;
mod removed_flags;

pub use changes::ServiceChange;
pub use edit::{Follow, ServiceEdit};
pub use first_day::build_beside_the_download;
pub use model::{ModelRequest, without_companions};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::types::text::{self, quote_sh};
use crate::base::types::{ModelChoice, Name, Service};
use crate::build::runtime;
use crate::deploy::systemd::{self, Unit, systemctl};
use crate::deploy::{
    self, Activity, Draft, MissingKey, PROGRAM, Policy, Server, ServiceError, ServiceStatus,
};
use crate::judge::door;

/// What a command did to a service.
pub struct Changed {
    pub server: Server,
    pub changes: Vec<ServiceChange>,
    /// The key that was made just now. It is shown this once.
    pub new_key: Option<String>,
    pub was_left_alone: bool,
}

/// Whether a command had anything to do to a service.
#[derive(PartialEq)]
enum Outcome {
    Changed,
    AlreadyInPlace,
}

pub fn find(cx: &Context, name: Option<&str>) -> Result<Server> {
    Server::find(&cx.store, &cx.store.state()?, name)
}

/// The server that `wanted` would be with the requested model. Fails if it could not run. No service is changed.
pub fn prepare(
    cx: &Context,
    name: &str,
    wanted: &Service,
    request: ModelRequest,
) -> Result<Server> {
    let name = Server::checked_name(name)?;
    let state = cx.store.state()?;
    let mut server = Server::new(&cx.store, &state, &name, wanted);
    require_a_fitting_build(cx, &server)?;

    let mut args = ServerArgs::parse(&wanted.args);
    let mut choice = model::named(request.choice.clone(), &mut args)?;
    if choice.is_none() && !server.workload.has_a_model() {
        choice = cx.host.path_var("LLAMA_ARG_MODEL").map(ModelChoice::Path);
    }
    if let Some(choice) = choice {
        let files = model::find(&request.finder(cx, &server)?, &choice, &mut args)?;
        let service = Service {
            projector: files.as_ref().and_then(|files| files.projector.clone()),
            draft: files.as_ref().and_then(|files| files.draft.clone()),
            model: files.map(|files| files.model),
            args: args.words(),
            ..wanted.clone()
        };
        server = Server::new(&cx.store, &state, &name, &service);
    }
    model::require_usable(&request.finder(cx, &server)?)?;
    mention_the_shells_settings(cx, &server);
    Ok(server)
}

fn mention_the_shells_settings(cx: &Context, server: &Server) {
    let is_lost = |name: &&str| {
        *name != "LLAMA_ARG_MODEL" && server.workload.variable(name) != cx.host.var(name)
    };
    let lost = Vec::from_iter(runtime::settings_for_llama_cpp(&cx.host).filter(is_lost));
    if let Some(first) = lost.first() {
        cx.progress.warn(format!(
            "a service gets no variable from your shell, so it runs without your {}\n\
             To give it one, add `--env {first}=\"${first}\"` to this command.",
            lost.join(", ")
        ));
    }
}

fn require_a_fitting_build(cx: &Context, server: &Server) -> Result<()> {
    let build = server.build(&cx.store)?;
    if build.program(PROGRAM).is_none() {
        return Err(ServiceError::NoServer(build.variant).into());
    }
    removed_flags::refuse(cx, &server.workload, &build)
}

/// Replaces any service of the same name, and returns once the server is ready.
pub fn install(cx: &Context, wanted: &Server, missing_key: MissingKey) -> Result<Changed> {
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
        if let Some(old) = &old {
            keep_what_was_not_chosen(&mut service, &old.service);
            if wanted.workload.lacks_a_key() && missing_key == MissingKey::Make {
                service.made_key.clone_from(&old.service.made_key);
            }
        }
        draft.serve(name, service);
        draft.on_missing_key(name, missing_key);
        if let Some(old) = &old
            && draft.server(Some(name))?.service == old.service
            && runs_as_it_should(cx, old)?
        {
            return Ok(Outcome::AlreadyInPlace);
        }
        draft.start(name);
        Ok(Outcome::Changed)
    })?;
    systemd::see_to_lingering(cx);
    Ok(changed)
}

/// The unit that `install` would write.
pub fn unit_of(cx: &Context, mut server: Server, missing_key: MissingKey) -> Unit {
    // Add an empty key, so that the unit names the key's file and cannot start without that file.
    if server.workload.lacks_a_key() && missing_key == MissingKey::Make {
        let secrets = &mut server.workload.secrets;
        secrets.insert("LLAMA_API_KEY".into(), String::new());
    }
    server.unit(cx)
}

/// Keeps the old flags and folder where they mean the same. So running the same command from another folder, or with
/// its flags in another order, changes nothing.
fn keep_what_was_not_chosen(service: &mut Service, old: &Service) {
    let args = ServerArgs::parse(&service.args);
    let old_args = ServerArgs::parse(&old.args);
    service.kept.clone_from(&old.kept);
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
    mut edit: ServiceEdit,
    request: ModelRequest,
    missing_key: MissingKey,
) -> Result<Changed> {
    let old = find(cx, name)?;
    let name = old.name.clone();
    let edited = |edit: &ServiceEdit| -> Result<Server> {
        Ok(Server::new(
            &cx.store,
            &cx.store.state()?,
            &name,
            &edit.applied_to(&old.service),
        ))
    };
    let named = model::named(request.choice.clone(), &mut edit.args)?;
    if let Some(choice) = named.or(model::for_its_draft(&edited(&edit)?.workload)) {
        let mut server = edited(&edit)?;
        server.workload = model::without_companions(&server);
        edit.model = model::find(&request.finder(cx, &server)?, &choice, &mut edit.args)?;
    }
    for name in edit.idle_unsets(&old.service) {
        cx.progress
            .warn(format!("the service has no `{name}` to take away"));
    }
    let server = edited(&edit)?;
    require_a_fitting_build(cx, &server)?;
    model::require_usable(&request.finder(cx, &server)?)?;
    change(cx, &name, |draft| {
        let old = draft.server(Some(&name))?.service;
        let mut service = edit.applied_to(&old);
        if missing_key == MissingKey::Allow {
            service.made_key = None;
        }
        draft.serve(&name, service);
        if missing_key == MissingKey::Allow {
            draft.on_missing_key(&name, missing_key);
        }
        if draft.server(Some(&name))?.service == old {
            return Ok(Outcome::AlreadyInPlace);
        }
        Ok(Outcome::Changed)
    })
}

/// Starts a server that is not ready, and lets it start with the machine again.
pub fn start(cx: &Context, name: Option<&str>) -> Result<Changed> {
    let name = find(cx, name)?.name;
    change(cx, &name, |draft| {
        let server = draft.server(Some(&name))?;
        if !server.service.is_stopped && ServiceStatus::of(cx, &server)?.healthy {
            return Ok(Outcome::AlreadyInPlace);
        }
        draft.start(&name);
        Ok(Outcome::Changed)
    })
}

pub fn restart(cx: &Context, name: Option<&str>) -> Result<Changed> {
    let name = find(cx, name)?.name;
    change(cx, &name, |draft| {
        draft.start(&name);
        Ok(Outcome::Changed)
    })
}

pub fn stop(cx: &Context, name: Option<&str>) -> Result<Changed> {
    let name = find(cx, name)?.name;
    change(cx, &name, |draft| {
        let server = draft.server(Some(&name))?;
        if server.service.is_stopped && ServiceStatus::of(cx, &server)?.state == Activity::Stopped {
            return Ok(Outcome::AlreadyInPlace);
        }
        draft.stop(&name);
        Ok(Outcome::Changed)
    })
}

/// Removes a service and returns its name, or `None` if there was none. It also finds a service that the state has
/// lost.
pub fn remove(cx: &Context, typed: Option<&str>) -> Result<Option<Name>> {
    let mut units = deploy::installed_names(cx);
    units.retain(|name| typed.is_none_or(|typed| &**name == typed));
    let name = match (find(cx, typed), &units[..]) {
        (Ok(server), _) => server.name,
        (Err(_), [only]) => only.clone(),
        (Err(error), [])
            if matches!(
                error.downcast(),
                Some(ServiceError::NoneInstalled | ServiceError::Unknown { .. })
            ) =>
        {
            return Ok(None);
        }
        (Err(error), _) => return Err(error),
    };
    deploy::change(cx, Policy::Restart, |draft| {
        draft.remove(&name);
        Ok(())
    })?;
    Ok(Some(name))
}

fn change(
    cx: &Context,
    name: &Name,
    alter: impl Fn(&mut Draft<'_>) -> Result<Outcome>,
) -> Result<Changed> {
    let way_around = "to switch all the same, first run: rocbake service stop";
    door::change(cx, Policy::Restart, way_around, |draft| {
        let old = draft.state().services.get(name).cloned();
        let outcome = alter(draft)?;
        draft.settle_access()?;
        let server = draft.server(Some(name))?;
        let old_key = old.as_ref().and_then(|old| old.made_key.as_ref());
        let new_key = server.service.made_key.clone();
        let changes = match &old {
            Some(old) => ServiceChange::between(old, &server.service),
            None => Vec::new(),
        };
        Ok(Changed {
            new_key: new_key.filter(|key| Some(key) != old_key),
            was_left_alone: outcome == Outcome::AlreadyInPlace && changes.is_empty(),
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
