//! `models`: lists the models on this machine, takes new uploads of them, and removes them.

mod update;
mod uses;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::flags::ServerArgs;
use crate::base::host::files_below;
use crate::base::types::text::{self, join};
use crate::base::types::{ModelChoice, Name};
use crate::deploy::Server;
use crate::server::models::{CachedModel, ModelError, ModelFinder, Unfinished, gguf};
use crate::server::workload::Workload;
use uses::Use;

pub use update::Update;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum ModelsError {
    #[error("the hub's cache has no model `{name}`")]
    #[diagnostic(help("{hint}"))]
    Unknown { name: String, hint: String },

    #[error("{0} stays, because the service {1} uses it")]
    #[diagnostic(help(
        "first give that another model, with `rocbake service set --model`, or remove the service"
    ))]
    InUse(String, String),

    #[error(
        "{0} has a new upload, which cannot be checked for the service {1}, since that does not name it as its one model"
    )]
    #[diagnostic(help(
        "to take it unchecked, download it with Hugging Face's `hf download`, and restart the service"
    ))]
    Indirect(String, Name),
}

impl Problem for ModelsError {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

/// A model in the output of `models`. Its JSON keys are stable.
#[derive(Serialize)]
pub struct ListedModel {
    /// The name to type for this model.
    pub name: String,
    pub path: PathBuf,
    pub size: u64,
    pub used_by: Vec<Name>,
    pub unfinished: bool,
    #[serde(skip)]
    origin: Origin,
}

enum Origin {
    Cache(Box<CachedModel>),
    Download(Unfinished),
    /// A file or a folder of the user's own, which rocbake leaves alone.
    User,
}

pub struct Models<'a> {
    cx: &'a Context,
    uses: Vec<Use>,
    pub listed: Vec<ListedModel>,
}

impl<'a> Models<'a> {
    pub fn read(cx: &'a Context) -> Result<Self> {
        let mut uses = Vec::new();
        for server in Server::all(&cx.store, &cx.store.state()?) {
            uses.push(Use::of(cx, server)?);
        }
        let mut models = Self {
            cx,
            uses,
            listed: Vec::new(),
        };
        let cache = ModelFinder::new(cx, &plain_workload(cx)).cache_folder();
        for model in CachedModel::all(&cache) {
            models.add(
                model.name.to_string(),
                model.path(),
                model.size(),
                Origin::Cache(model.into()),
            );
        }
        for path in Vec::from_iter(
            models
                .uses
                .iter()
                .flat_map(|it| it.server.workload.sources()),
        ) {
            match CachedModel::at(&path) {
                Some(model) => models.add(
                    model.name.to_string(),
                    path,
                    model.size(),
                    Origin::Cache(model.into()),
                ),
                None => models.add(
                    path.display().to_string(),
                    path.clone(),
                    size_of(&path),
                    Origin::User,
                ),
            }
        }
        for download in Unfinished::all(&cache) {
            models.add(
                download.repo.clone(),
                download.folder.clone(),
                download.size(),
                Origin::Download(download),
            );
        }
        Ok(models)
    }

    fn add(&mut self, name: String, path: PathBuf, size: u64, origin: Origin) {
        if self.listed.iter().any(|known| known.path == path) {
            return;
        }
        let users = self.uses.iter().filter(|it| it.needs(&path));
        self.listed.push(ListedModel {
            used_by: users.map(|it| it.server.name.clone()).collect(),
            unfinished: matches!(origin, Origin::Download(_)),
            name,
            path,
            size,
            origin,
        });
    }

    /// A file that several commits share counts once.
    pub fn size(&self) -> u64 {
        let mut sizes = std::collections::BTreeMap::new();
        for model in &self.listed {
            sizes.insert(model.path.canonicalize().unwrap_or_default(), model.size);
        }
        sizes.values().sum()
    }

    /// All copies in the cache of the model that `typed` names. Fails unless it names exactly one model.
    pub fn called(&self, typed: &str) -> Result<Vec<&ListedModel>> {
        let in_the_cache = || {
            self.listed
                .iter()
                .filter(|model| !matches!(model.origin, Origin::User))
        };
        let name = match typed.parse() {
            Ok(ModelChoice::Hub(name)) => Some(name),
            _ => None,
        };
        let workload = plain_workload(self.cx);
        let chosen = name
            .as_ref()
            .and_then(|name| ModelFinder::new(self.cx, &workload).cached(name));
        let chosen = chosen
            .and_then(|files| CachedModel::at(&files.model))
            .map(|model| model.name.to_string());
        let is_named = |model: &&ListedModel| {
            model.name.eq_ignore_ascii_case(typed) || model.path == Path::new(typed)
        };
        let is_meant = |model: &&ListedModel| match &model.origin {
            Origin::Cache(cached) => {
                chosen.as_ref() == Some(&model.name)
                    || cached.short_name() == typed
                    || cached.name.repo.eq_ignore_ascii_case(typed)
            }
            Origin::Download(_) | Origin::User => false,
        };
        let mut found = Vec::from_iter(in_the_cache().filter(is_named));
        if found.is_empty() {
            found.extend(in_the_cache().filter(is_meant));
        }
        match &found[..] {
            [] => {
                let names = in_the_cache().map(|model| model.name.as_str());
                let hint = text::suggest(
                    typed,
                    names,
                    "`rocbake models` lists them; a file of your own is yours to delete",
                );
                Err(ModelsError::Unknown {
                    name: typed.to_owned(),
                    hint,
                }
                .into())
            }
            [first, ..] if found.iter().all(|model| model.name == first.name) => Ok(found),
            _ => Err(ModelError::Several(
                typed.to_owned(),
                join(found.iter().map(|it| &it.name), ", "),
            )
            .into()),
        }
    }

    /// The copies of the model that no service uses. Fails if every copy is in use.
    pub fn removable(&self, typed: &str) -> Result<Vec<&ListedModel>> {
        let (mut unused, used): (Vec<_>, Vec<_>) = self
            .called(typed)?
            .into_iter()
            .partition(|it| it.used_by.is_empty());
        // An unfinished download is named after its repository, which may also match a finished model. Remove only the
        // download.
        if unused.iter().any(|model| model.unfinished) {
            unused.retain(|model| model.unfinished);
        }
        match used.first() {
            Some(model) if unused.is_empty() => {
                Err(ModelsError::InUse(model.name.clone(), join(&model.used_by, ", ")).into())
            }
            _ => Ok(unused),
        }
    }

    pub fn remove(&self, model: &ListedModel) -> Result<()> {
        let in_use = Vec::from_iter(self.uses.iter().flat_map(|it| it.paths.clone()));
        match &model.origin {
            Origin::Cache(cached) => cached.remove(&in_use)?,
            Origin::Download(download) => download.remove()?,
            Origin::User => {}
        }
        Ok(())
    }
}

fn plain_workload(cx: &Context) -> Workload {
    Workload::new(
        None,
        &ServerArgs::default(),
        &cx.config.settings.env,
        &cx.host.cwd,
    )
}

fn size_of(path: &Path) -> u64 {
    if path.is_dir() {
        return files_below(path)
            .filter_map(|file| file.metadata().ok())
            .map(|it| it.len())
            .sum();
    }
    gguf::examine(path).map_or(0, |shape| shape.size)
}
