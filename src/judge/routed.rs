//! Finds the models behind a router, so that they can be judged and measured one at a time.

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::process::Failure;
use crate::base::store::Build;
use crate::deploy::Server;
use crate::server::models::ModelError;
use crate::server::private;
use crate::server::router::{self, UsableModel};
use crate::server::workload::Workload;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("llama-server did not start as a router: {0}")]
#[diagnostic(help("check its folder of models, or its preset"))]
struct NoRouter(Failure);

impl Problem for NoRouter {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// A router's usable models; never empty. If no service runs this router, `build` is briefly started to list them.
pub(super) fn models(cx: &Context, workload: &Workload, build: &Build) -> Result<Vec<UsableModel>> {
    let mut listed = Vec::new();
    for server in Server::all(&cx.store, &cx.store.state()?) {
        if listed.is_empty() && server.workload.serves(workload) && server.is_running(&cx.host)? {
            listed = server.routed_models()?;
        }
    }
    if listed.is_empty() {
        listed = private::list_models(build, &workload.runtime(cx, build)?, workload)?
            .map_err(NoRouter)?;
    }
    let usable = router::usable_models(cx, workload, &listed);
    if usable.is_empty() {
        return Err(ModelError::NoneUsable.into());
    }
    Ok(usable)
}

/// Picks one model to work on. For a router, that is a model in use, or else the smallest.
pub fn one_model(cx: &Context, workload: Workload, build: &Build) -> Result<Workload> {
    if !workload.is_a_router() {
        return Ok(workload);
    }
    Ok(models(cx, &workload, build)?.remove(0).workload)
}

/// What a router runs for the model that clients call by this name.
pub fn named_model(cx: &Context, router: &Workload, build: &Build, name: &str) -> Result<Workload> {
    let mut workloads = models(cx, router, build)?
        .into_iter()
        .map(|model| model.workload);
    let found = workloads.find(|workload| {
        workload
            .route
            .as_ref()
            .is_some_and(|route| route.name == name)
    });
    Ok(found.ok_or(ModelError::NoneUsable)?)
}
