//! Decides what the gates, `compare` and `tune` run: the command line's choice, else the recipe's, else the service's.

use std::path::Path;

use super::{GateSettings, Hooks, Setup, routed};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::host::file_name;
use crate::base::types::{Check, ModelChoice, Name, Settings};
use crate::build::recipe;
use crate::deploy::Server;
use crate::server::models::{Found, ModelFinder, refuse_unusable_model};
use crate::server::workload::{ROUTER_FLAGS, Workload};

pub struct Choice {
    variant: Name,
    /// `model` and `args` are `None` here, since they have been moved into `workload`.
    pub check: Check,
    pub workload: Workload,
    /// The service that has this model.
    pub service: Option<Server>,
}

impl Choice {
    /// `flags` are the keys of `[check]` that the command line sets.
    pub fn for_stored_variant(cx: &Context, variant: &Name, flags: Check) -> Result<Self> {
        let names_a_model = flags.model.is_some();
        let settings = recipe::settings_of(cx, variant, &cx.store.state()?)?;
        let choice = Self::for_variant(cx, variant, &settings, flags)?;
        if names_a_model {
            refuse_unusable_model(choice.workload.model.as_deref())?;
        }
        Ok(choice)
    }

    /// Like [`Self::for_variant`], but ignores `model` and `args` if the model would have to be downloaded.
    pub fn without_a_download(
        cx: &Context,
        variant: &Name,
        settings: &Settings,
        flags: Check,
    ) -> Result<Self> {
        let mut settings = settings.clone().over(&cx.config.settings);
        settings.check = flags.over(settings.check);
        let (model, workload) = read(cx, &settings.check, &settings)?;
        if let Some(ModelChoice::Hub(name)) = &model
            && ModelFinder::new(cx, &workload).cached(name).is_none()
        {
            settings.check.model = None;
            settings.check.args = None;
        }
        Self::under(cx, variant, &settings, Check::default())
    }

    pub fn for_variant(
        cx: &Context,
        variant: &Name,
        settings: &Settings,
        flags: Check,
    ) -> Result<Self> {
        Self::under(
            cx,
            variant,
            &settings.clone().over(&cx.config.settings),
            flags,
        )
    }

    /// `settings` must already include the machine's own settings from config.toml.
    fn under(cx: &Context, variant: &Name, settings: &Settings, flags: Check) -> Result<Self> {
        let mut check = flags.over(settings.check.clone());
        let (model, mut workload) = read(cx, &check, settings)?;
        let has_own_flags = check.args.take().is_some();
        check.model = None;
        let own_args = workload.args.clone();
        if let Some(model) = &model {
            set_model(cx, &mut workload, model)?;
        }

        // If a model was chosen, use only a service with that model. Another service's flags could be wrong for it.
        let is_chosen = model.is_some() || workload.is_a_router();
        let mut servers = servers_by_relevance(cx, variant)?;
        let mut place = servers
            .iter()
            .position(|server| !is_chosen || server.workload.sources() == workload.sources());
        if let Some(server) = place.map(|place| &servers[place]) {
            if !has_own_flags {
                workload = server.workload.with_env(&settings.env);
            } else if !is_chosen {
                take_the_models_of(&server.workload, &mut workload);
            }
        } else if let Some(model) = &workload.model
            && let Some((router, routed)) = behind_a_router(cx, &servers, model)
        {
            place = Some(router);
            workload = routed.with_env(&settings.env);
            if let Some(route) = &mut workload.route {
                route.router_args.merge(&own_args);
            }
            workload.args.merge(&own_args);
        }
        Ok(Self {
            variant: variant.clone(),
            check,
            workload,
            service: place.map(|place| servers.swap_remove(place)),
        })
    }

    pub fn resolve(self) -> Setup {
        Setup {
            settings: GateSettings::of(&self.check),
            hooks: Hooks::of(&self.check, &self.variant),
            workload: self.workload,
        }
    }
}

/// Returns the model that `[check]` names, by `model` or in `args`, and a workload with the remaining flags.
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
    let model = hub_name.or(file).or(check.model.clone());
    Ok((
        model,
        Workload::new(None, &args, &settings.env, &cx.host.cwd),
    ))
}

fn set_model(cx: &Context, workload: &mut Workload, model: &ModelChoice) -> Result<()> {
    match ModelFinder::new(cx, workload).find(model)? {
        Found::File(files) => {
            workload.model = Some(files.model);
            workload.add_projector(files.projector.as_deref());
            workload.add_draft(files.draft.as_deref());
        }
        Found::Folder(folder) => {
            workload.model = None;
            workload.args.set("--models-dir", &folder.to_string_lossy());
        }
    }
    Ok(())
}

fn take_the_models_of(service: &Workload, workload: &mut Workload) {
    workload.model.clone_from(&service.model);
    let arguments = service.args.iter();
    let sources = arguments.filter(|it| ROUTER_FLAGS.iter().any(|flag| it.is(flag)));
    workload
        .args
        .merge(&ServerArgs::from_iter(sources.cloned()).anchored(&service.folder));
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

/// Finds the router that serves the chosen model. Returns its index in `servers`, and the model's workload.
///
/// `chosen` may be the model's file, or the name that clients use.
fn behind_a_router(cx: &Context, servers: &[Server], chosen: &Path) -> Option<(usize, Workload)> {
    let is_chosen = |workload: &Workload| {
        let has_the_name = workload
            .route
            .as_ref()
            .is_some_and(|route| route.name == file_name(chosen));
        workload.model.as_deref() == Some(chosen) || (has_the_name && !chosen.exists())
    };
    for (place, server) in servers.iter().enumerate() {
        if !server.workload.is_a_router() {
            continue;
        }
        let build = server.build(&cx.store);
        match build.and_then(|build| routed::models(cx, &server.workload, &build)) {
            Ok(models) => {
                if let Some(model) = models.into_iter().find(|model| is_chosen(&model.workload)) {
                    return Some((place, model.workload));
                }
            }
            // A broken router is no error here: it serves no model, and may have nothing to do with the chosen model.
            Err(error) => {
                let name = &server.name;
                cx.progress.note(format!(
                    "the service {name} does not list its models: {error}"
                ));
            }
        }
    }
    None
}
