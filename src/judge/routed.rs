//! Finds the models behind a router, so that they can be judged and measured one at a time.

use super::measure::{CheckSetup, MeasureError};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::Check;
use crate::deploy::Server;
use crate::server::models::ModelError;
use crate::server::private::PrivateServer;
use crate::server::router::{self, RoutedModel, UsableModel};
use crate::server::workload::Workload;

/// There is at least one. Where no service runs this router, `build` is started as one for a moment.
pub fn models(cx: &Context, workload: &Workload, build: &Build) -> Result<Vec<UsableModel>> {
    let mut listed = Vec::new();
    for server in Server::all(&cx.store, &cx.store.state()?) {
        if listed.is_empty() && server.workload.serves(workload) && server.is_running(&cx.host)? {
            listed = server.routed_models()?;
        }
    }
    if listed.is_empty() {
        listed = listed_by_a_private_router(cx, workload, build)?;
    }
    let usable = router::usable_models(cx, workload, &listed);
    if usable.is_empty() {
        return Err(ModelError::NoneUsable.into());
    }
    Ok(usable)
}

fn listed_by_a_private_router(
    cx: &Context,
    workload: &Workload,
    build: &Build,
) -> Result<Vec<RoutedModel>> {
    let runtime = workload.runtime(cx, build)?;
    let mut server =
        PrivateServer::launch(build, &runtime, workload, Check::default().time_limit())?;
    if !server.load()? {
        let reason = server.failure_to_load()?.failure;
        return Err(MeasureError::NoRouter(reason).into());
    }
    let listed = RoutedModel::all(&server.client.api).unwrap_or_default();
    server.end()?;
    Ok(listed)
}

/// For work on one model: of a router's, that is the one in use, or else the smallest.
pub fn narrowed(cx: &Context, mut setup: CheckSetup, build: &Build) -> Result<CheckSetup> {
    if setup.workload.is_a_router() {
        setup.workload = models(cx, &setup.workload, build)?.remove(0).workload;
    }
    Ok(setup)
}
