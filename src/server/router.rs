//! The models behind llama-server's router, as the router itself lists them.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::client::ServerClient;
use super::connection::{LocalServer, RequestError};
use super::models::{ModelFinder, gguf};
use super::workload::{Purpose, Route, Workload};
use crate::base::context::Context;
use crate::base::flags::ServerArgs;

const TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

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
    /// The program and the flags with which the router starts it.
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
pub struct UsableModel {
    pub workload: Workload,
    pub is_in_use: bool,
}

impl RoutedModel {
    /// Asking for this list loads and wakes nothing.
    pub fn all(api: &LocalServer) -> Result<Vec<Self>, RequestError> {
        let listing: Value = api.ask("/models", None, TIMEOUT)?;
        super::client::part_of(&listing, "/models", "/data")
    }

    pub fn state(&self) -> LoadState {
        self.status.value
    }

    pub fn has_failed(&self) -> bool {
        self.status.failed && self.state() == LoadState::Unloaded
    }

    fn args(&self) -> ServerArgs {
        ServerArgs::parse(self.status.args.get(1..).unwrap_or_default())
    }

    /// The router puts this before each line of the model's log.
    pub fn port(&self) -> Option<u16> {
        self.args().value("--port")?.parse().ok()
    }

    /// What the router runs for it. It has no model if that is yet to be downloaded.
    pub fn workload(&self, cx: &Context, router: &Workload) -> Workload {
        let mut args = self.args();
        for flag in ["--host", "--port", "--alias", "--log-colors"] {
            args.remove(flag);
        }
        let hub_name = args.take_hub_name().ok().flatten();
        let mut workload = Workload {
            secrets: router.secrets.clone(),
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
        }
        workload
    }
}

/// Those in use come first, and then the smallest. One that merely lies in the hub's cache comes last.
pub fn usable_models(cx: &Context, router: &Workload, models: &[RoutedModel]) -> Vec<UsableModel> {
    let mut ranked = Vec::new();
    for model in models {
        let workload = model.workload(cx, router);
        let path: PathBuf = workload.model.clone().unwrap_or_default();
        if let Ok(shape) = gguf::examine(&path) {
            let is_in_use = model.state() != LoadState::Unloaded;
            let rank = (!is_in_use, model.source == "cache", shape.size);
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

/// Has the router load a model, also where it would not by itself. Says whether that came about in time.
pub fn load(api: &LocalServer, name: &str, limit: Duration) -> bool {
    let start = Instant::now();
    // This is refused for a model that is loaded already.
    let _ = api.text("/models/load", Some(&json!({ "model": name })), limit);
    while start.elapsed() < limit {
        let models = RoutedModel::all(api).unwrap_or_default();
        match models
            .iter()
            .find(|model| model.name == name)
            .map(RoutedModel::state)
        {
            Some(LoadState::Loading) => std::thread::sleep(POLL),
            Some(LoadState::Loaded | LoadState::Sleeping) => return true,
            Some(LoadState::Unloaded) | None => return false,
        }
    }
    false
}

impl ServerClient {
    /// Whether the model answers the smallest request of its kind.
    pub fn answers_at_all(&self) -> bool {
        let (path, body) = match self.purpose {
            Purpose::Chat => ("/completion", json!({ "prompt": "Hello", "n_predict": 1 })),
            Purpose::Embeddings => ("/v1/embeddings", json!({ "input": ["Hello"] })),
            Purpose::Ranking => (
                "/v1/rerank",
                json!({ "query": "Hello", "documents": ["Hello"] }),
            ),
        };
        self.post_within(self.limit, path, &body).is_ok()
    }
}

/// A page of one model, which is not loaded for the asking.
pub fn page_of(name: &str, path: &str) -> String {
    let name = percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC);
    format!("{path}?model={name}&autoload=false")
}
