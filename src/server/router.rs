//! The models behind llama-server's router, as the router itself lists them.

use std::path::PathBuf;

use serde::Deserialize;

use super::models::{ModelFinder, gguf};
use super::workload::{Route, Workload};
use crate::base::context::Context;
use crate::base::flags::ServerArgs;

#[derive(Deserialize)]
pub struct RoutedModel {
    #[serde(rename = "id")]
    pub name: String,
    status: RoutedStatus,
    #[serde(default)]
    source: String,
}

#[derive(Deserialize)]
struct RoutedStatus {
    value: LoadState,
    /// The program and the flags with which the router starts the model.
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    failed: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LoadState {
    Loading,
    Loaded,
    Sleeping,
    #[serde(other)]
    Unloaded,
}

/// A router's model that is on this machine, and sound.
#[derive(Clone)]
pub struct UsableModel {
    pub workload: Workload,
    pub is_in_use: bool,
}

impl RoutedModel {
    pub fn state(&self) -> LoadState {
        self.status.value
    }

    /// Whether the router lists the model only because it is in the hub's cache, and not in its folder or preset.
    pub fn is_only_in_the_cache(&self) -> bool {
        self.source == "cache"
    }

    pub fn has_failed(&self) -> bool {
        self.status.failed && self.state() == LoadState::Unloaded
    }

    fn args(&self) -> ServerArgs {
        ServerArgs::parse(self.status.args.get(1..).unwrap_or_default())
    }

    /// The model's own port. The router puts it before each line of the model's log.
    pub fn port(&self) -> Option<u16> {
        self.args().value("--port")?.parse().ok()
    }

    /// What the router runs for this model. The workload's `model` is `None` if the file is not downloaded yet.
    pub fn workload(&self, cx: &Context, router: &Workload) -> Workload {
        let mut args = self.args();
        for flag in ["--host", "--port", "--alias", "--log-colors"] {
            args.remove(flag);
        }
        let hub_name = args.take_hub_name().ok().flatten();
        let mut workload = Workload {
            secrets: router.secrets.clone(),
            own_env: router.own_env.clone(),
            is_a_service: router.is_a_service,
            route: Some(Route {
                name: self.name.clone(),
                router_args: router.args.clone(),
            }),
            ..Workload::new(None, &args, &router.env, &router.folder)
        };
        if let Some(files) = hub_name.and_then(|name| ModelFinder::new(cx, &workload).cached(&name))
        {
            workload.model = Some(files.model);
            workload.add_projector(files.projector.as_deref());
            workload.add_draft(files.draft.as_deref());
        }
        workload
    }
}

/// The usable models: first those in use, then the rest, each by size.
/// Those that are only in the hub's cache come last within each group.
pub fn usable_models(cx: &Context, router: &Workload, models: &[RoutedModel]) -> Vec<UsableModel> {
    let mut ranked = Vec::new();
    for model in models {
        let workload = model.workload(cx, router);
        let path: PathBuf = workload.model.clone().unwrap_or_default();
        if let Ok(shape) = gguf::examine(&path) {
            let is_in_use = model.state() != LoadState::Unloaded;
            let rank = (!is_in_use, model.is_only_in_the_cache(), shape.size);
            ranked.push((
                rank,
                UsableModel {
                    workload,
                    is_in_use,
                },
            ));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, model)| model).collect()
}
