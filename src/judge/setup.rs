//! Decides what the gates, `compare` and `tune` run: the command line's choice, else the recipe's, else the service's.

use std::path::Path;

use super::measure::CheckSetup;
use super::routed;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::host::file_name;
use crate::base::types::{Check, ModelChoice, Name, Settings};
use crate::build::recipe;
use crate::deploy::Server;
use crate::server::models::{Found, ModelFinder, refuse_unusable_model};
use crate::server::workload::{ROUTER_FLAGS, Workload};

/// `flags` are the keys of `[check]` that the command line sets.
pub fn for_stored_variant(cx: &Context, variant: &Name, flags: Check) -> Result<CheckSetup> {
    let names_a_model = flags.model.is_some();
    let settings = recipe::settings_of(variant, &cx.host, &cx.store.state()?)?;
    let setup = for_variant(cx, variant, settings, flags)?;
    refuse_unusable_model(setup.workload.model.as_deref().filter(|_| names_a_model))?;
    Ok(setup)
}

/// This does without a model that would have to be downloaded.
pub fn without_a_download(
    cx: &Context,
    variant: &Name,
    mut settings: Settings,
) -> Result<CheckSetup> {
    let (choice, workload) = read(cx, &settings.check, &settings)?;
    if let Some(ModelChoice::Hub(name)) = &choice
        && ModelFinder::new(cx, &workload).cached(name).is_none()
    {
        settings.check.model = None;
        settings.check.args = None;
    }
    for_variant(cx, variant, settings, Check::default())
}

pub fn for_variant(
    cx: &Context,
    variant: &Name,
    settings: Settings,
    flags: Check,
) -> Result<CheckSetup> {
    let mut check = flags.over(settings.check.clone());
    let (choice, mut workload) = read(cx, &check, &settings)?;
    let has_own_flags = check.args.take().is_some();
    check.model = None;
    let servers = servers_by_relevance(cx, variant)?;

    let own_args = workload.args.clone();
    let mut is_chosen = workload.is_a_router();
    if let Some(choice) = &choice {
        is_chosen = true;
        match ModelFinder::new(cx, &workload).find(choice)? {
            Found::File(files) => {
                workload.model = Some(files.model);
                workload.add_projector(files.projector.as_deref());
            }
            Found::Folder(folder) => {
                workload.model = None;
                workload.args.set("--models-dir", &folder.to_string_lossy());
            }
        }
    }

    // A service with another model than the chosen has flags that could be wrong for that.
    let has_the_model =
        |server: &&Server| !is_chosen || has_the_same_models(&server.workload, &workload);
    if let Some(server) = servers.iter().find(has_the_model) {
        if !has_own_flags {
            workload = server.workload.with_env(&settings.env);
        } else if !is_chosen {
            workload.model.clone_from(&server.workload.model);
            let router_flags = server
                .workload
                .args
                .iter()
                .filter(|it| ROUTER_FLAGS.iter().any(|flag| it.is(flag)));
            workload.args.merge(
                &router_flags
                    .cloned()
                    .collect::<ServerArgs>()
                    .anchored(&server.workload.folder),
            );
        }
    } else if let Some(model) = &workload.model
        && let Some(routed) = behind_a_router(cx, &servers, model)?
    {
        workload = routed.with_env(&settings.env);
        if let Some(route) = &mut workload.route {
            route.router_args.merge(&own_args);
        }
        workload.args.merge(&own_args);
    }
    Ok(CheckSetup { check, workload })
}

/// The model that `[check]` names in any way, and its flags without that.
fn read(
    cx: &Context,
    check: &Check,
    settings: &Settings,
) -> Result<(Option<ModelChoice>, Workload)> {
    let mut args = ServerArgs::parse(check.args.as_deref().unwrap_or_default());
    let hub_name = args.take_hub_name()?.map(ModelChoice::Hub);
    let file = args
        .value("--model")
        .map(|path| ModelChoice::Path(cx.host.cwd.join(path)));
    let choice = hub_name.or(file).or(check.model.clone());
    Ok((
        choice,
        Workload::new(None, &args, &settings.env, &cx.host.cwd),
    ))
}

fn servers_by_relevance(cx: &Context, variant: &Name) -> Result<Vec<Server>> {
    let state = cx.store.state()?;
    let mut servers = Server::all(&cx.store, &state);
    servers.sort_by_key(|server| {
        let follows_another = state.followed_by(&server.service) != Some(variant);
        (follows_another, server.service.is_stopped)
    });
    Ok(servers)
}

fn has_the_same_models(one: &Workload, other: &Workload) -> bool {
    let sources = |workload: &Workload| {
        ROUTER_FLAGS.map(|flag| Some(workload.folder.join(workload.value(flag)?)))
    };
    one.model == other.model && (one.model.is_some() || sources(one) == sources(other))
}

/// A router's model goes by its file, or by the name that clients use.
fn behind_a_router(cx: &Context, servers: &[Server], chosen: &Path) -> Result<Option<Workload>> {
    for server in servers
        .iter()
        .filter(|server| server.workload.is_a_router())
    {
        for model in routed::models(cx, &server.workload, &server.build(&cx.store)?)? {
            let has_the_name = model
                .workload
                .route
                .as_ref()
                .is_some_and(|route| route.name == file_name(chosen));
            if model.workload.model.as_deref() == Some(chosen) || (has_the_name && !chosen.exists())
            {
                return Ok(Some(model.workload));
            }
        }
    }
    Ok(None)
}
