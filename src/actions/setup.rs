//! Decides what the gates, `compare` and `tune` run: the command line's choice, else the recipe's, else the service's.

use crate::context::Context;
use crate::deploy::Server;
use crate::error::Result;
use crate::gates::refuse_missing_model;
use crate::measure::CheckSetup;
use crate::recipe;
use crate::types::{Check, Name, Settings};
use crate::workload::{ServerArgs, Workload};

/// `flags` are the keys of `[check]` that the command line sets.
pub fn for_stored_variant(cx: &Context, variant: &Name, flags: Check) -> Result<CheckSetup> {
    refuse_missing_model(flags.model.as_deref())?;
    let settings = recipe::settings_of(variant, &cx.host, &cx.store.state()?)?;
    for_variant(cx, variant, settings, flags)
}

pub fn for_variant(
    cx: &Context,
    variant: &Name,
    settings: Settings,
    flags: Check,
) -> Result<CheckSetup> {
    let mut check = flags.over(settings.check);
    let model = check.model.take();
    let args = check.args.take().map(|words| ServerArgs::parse(&words));
    let mut workload = Workload::new(
        model.as_deref(),
        &args.clone().unwrap_or_default(),
        &settings.env,
        &cx.host.cwd,
    );
    if let Some(server) = service_for(cx, variant, &workload)? {
        match args {
            Some(_) => workload.model = server.workload.model,
            None => workload = server.workload.with_env(&settings.env),
        }
    }
    Ok(CheckSetup { check, workload })
}

/// The service whose model is meant. One with another model than the chosen has flags that could be wrong for that.
fn service_for(cx: &Context, variant: &Name, chosen: &Workload) -> Result<Option<Server>> {
    let state = cx.store.state()?;
    let mut servers = Server::all(&cx.store, &state);
    servers.retain(|server| chosen.model.is_none() || server.workload.model == chosen.model);
    servers.sort_by_key(|server| {
        let follows_another = state.followed_by(&server.service) != Some(variant);
        (follows_another, server.service.is_stopped)
    });
    Ok(servers.into_iter().next())
}
