//! Turns the model that a command names into what a service runs, before the service is touched.

use std::path::Path;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::host::{entries, file_name};
use crate::base::types::ModelChoice;
use crate::deploy::Server;
use crate::server::models::{CachedModel, Found, ModelError, ModelFiles, ModelFinder};
use crate::server::workload::{ROUTER_FLAGS, Workload};

/// The model that is named by `--model` or by `-hf`. The latter is taken out of `args`.
pub fn named(option: Option<ModelChoice>, args: &mut ServerArgs) -> Result<Option<ModelChoice>> {
    let hub_name = args.take_hub_name()?.map(ModelChoice::Hub);
    if matches!(option, Some(ModelChoice::Hub(_))) && args.has("--model") {
        return Err(ModelError::TwoSources {
            first: "--model",
            second: "-m",
        }
        .into());
    }
    if option.is_some() && hub_name.is_some() {
        return Err(ModelError::TwoSources {
            first: "--model",
            second: "-hf",
        }
        .into());
    }
    Ok(option.or(hub_name))
}

/// The service's own model, to be looked up again if the flags now ask for a draft that its repository may have.
pub fn for_its_draft(workload: &Workload) -> Option<ModelChoice> {
    workload.wanted_draft()?;
    let cached = CachedModel::at(workload.model.as_ref()?)?;
    Some(ModelChoice::Hub(cached.exact_name()))
}

/// What a server runs, without the projector and the draft that came with its model.
pub fn without_companions(server: &Server) -> Workload {
    let mut workload = server.workload.clone();
    let own_flags = ServerArgs::parse(&server.service.args);
    for flag in ["--mmproj", "--spec-draft-model"] {
        if !own_flags.has(flag) {
            workload.args.remove(flag);
        }
    }
    workload
}

/// Gives the files of one model. A folder becomes a flag in `args` instead.
pub fn find(
    finder: &ModelFinder<'_>,
    choice: &ModelChoice,
    args: &mut ServerArgs,
) -> Result<Option<ModelFiles>> {
    let is_a_folder = matches!(choice, ModelChoice::Path(path) if path.is_dir());
    let rivals = if is_a_folder {
        &ROUTER_FLAGS[..1]
    } else {
        &ROUTER_FLAGS
    };
    if let Some(second) = rivals.iter().find(|flag| args.has(flag)) {
        return Err(ModelError::TwoSources {
            first: "--model",
            second,
        }
        .into());
    }
    match finder.find_anew(choice)? {
        Found::File(files) => Ok(Some(files)),
        Found::Folder(folder) => {
            args.set("--models-dir", &folder.to_string_lossy());
            Ok(None)
        }
    }
}

/// What the command line says of the model.
pub struct ModelRequest {
    pub choice: Option<ModelChoice>,
    /// Whether to take even a model that is too large for this machine.
    pub is_forced: bool,
}

impl ModelRequest {
    pub(super) fn finder<'a>(
        &self,
        cx: &'a Context,
        server: &'a Server,
    ) -> Result<ModelFinder<'a>> {
        Ok(ModelFinder {
            backend: server.build(&cx.store)?.manifest.recipe.main_backend(),
            is_forced: self.is_forced,
            ..ModelFinder::new(cx, &server.workload)
        })
    }
}

/// Refuses a server that has nothing to serve, or a model that is damaged or too large.
pub fn require_usable(finder: &ModelFinder<'_>) -> Result<()> {
    let workload = finder.workload;
    let router_flag = ROUTER_FLAGS
        .into_iter()
        .find(|flag| workload.value(flag).is_some());
    match (&workload.model, router_flag) {
        (Some(_), Some(second)) => Err(ModelError::TwoSources {
            first: "the model",
            second,
        }
        .into()),
        (Some(model), None) => finder.require_usable(model),
        (None, Some(flag)) => {
            let path = workload
                .folder
                .join(workload.value(flag).unwrap_or_default());
            if !path.exists() {
                return Err(ModelError::NoSuchModel(path).into());
            }
            if workload.value("--models-preset").is_none() && !holds_a_model(&path) {
                return Err(ModelError::EmptyFolder(path).into());
            }
            Ok(())
        }
        (None, None) => Err(ModelError::NoModel {
            what: "the service".into(),
            otherwise: ", such as `--model unsloth/Qwen3-8B-GGUF:Q4_K_M`".into(),
        }
        .into()),
    }
}

/// A router looks for models in its folder and in the folders directly inside it.
fn holds_a_model(folder: &Path) -> bool {
    let mut paths = entries(folder);
    paths.extend(entries(folder).iter().flat_map(|inner| entries(inner)));
    paths.iter().any(|path| file_name(path).ends_with(".gguf"))
}
