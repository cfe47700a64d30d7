//! `models`: lists the models on this machine, takes new uploads of them, and removes them.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::service::{ServiceEdit, without_companions};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::flags::ServerArgs;
use crate::base::host::{file_name, files_below, leads_through};
use crate::base::types::text::{self, join};
use crate::base::types::{ModelChoice, Name};
use crate::deploy::{Server, ServiceStatus};
use crate::judge::door;
use crate::server::models::{
    CachedModel, ModelError, ModelFiles, ModelFinder, Unfinished, Upload, gguf,
};
use crate::server::router::LoadState;
use crate::server::workload::Workload;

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

/// Its keys are stable.
#[derive(Serialize)]
pub struct ListedModel {
    /// What one would type for it.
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

/// Its keys are stable.
#[derive(Serialize)]
pub struct Update {
    pub name: String,
    /// Whether the author has a newer upload.
    pub available: bool,
    pub size: Option<u64>,
    pub changed: bool,
}

/// The files that each service needs.
struct Use {
    server: Server,
    paths: Vec<PathBuf>,
    /// The preset of a router that does not answer, in lower case. Whatever it mentions counts as in use.
    unread_preset: String,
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

    /// All copies of the one model in the cache that a word means.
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

    /// The copies that no service uses. It is an error if that leaves none.
    pub fn removable(&self, typed: &str) -> Result<Vec<&ListedModel>> {
        let (mut unused, used): (Vec<_>, Vec<_>) = self
            .called(typed)?
            .into_iter()
            .partition(|it| it.used_by.is_empty());
        // A finished model may have the name of its repository too.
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

    /// The models that `update` is about: the named one, or else all in the cache. Of several copies, those in use count.
    pub fn to_update(&self, typed: Option<&str>) -> Result<Vec<&ListedModel>> {
        let mut models = match typed {
            Some(typed) => self.called(typed)?,
            None => self.listed.iter().collect(),
        };
        models.retain(|model| matches!(&model.origin, Origin::Cache(cached) if cached.name.revision == "main"));
        models.sort_by_key(|model| (&model.name, model.used_by.is_empty()));
        models.dedup_by(|later, first| later.name == first.name && later.used_by.is_empty());
        Ok(models)
    }

    pub fn look_for_an_update(&self, model: &ListedModel) -> Result<Update> {
        let upload = self.newer_upload(model)?;
        Ok(Update::of(model, upload.as_ref()))
    }

    /// The old file stays until each service that had it is ready on the new one.
    pub fn update(&self, model: &ListedModel) -> Result<Update> {
        let cx = self.cx;
        let Some(upload) = self.newer_upload(model)? else {
            return Ok(Update::of(model, None));
        };
        let is_direct = |name: &&Name| self.servers_of(model).any(|server| server.name == **name);
        if let Some(name) = model.used_by.iter().find(|name| !is_direct(name)) {
            return Err(ModelsError::Indirect(model.name.clone(), name.clone()).into());
        }
        let mut edits: Vec<(&Name, ModelFiles)> = Vec::new();
        for server in self.servers_of(model) {
            edits.push((
                &server.name,
                ModelFinder::new(cx, &without_companions(server)).download(&upload)?,
            ));
        }
        if !edits.is_empty() {
            let way_around = format!(
                "to take it all the same, run: rocbake service set --model {}",
                text::quote_sh(&model.name)
            );
            door::change_the_upload(cx, &way_around, |draft| {
                for (name, files) in &edits {
                    let edit = ServiceEdit {
                        model: Some(files.clone()),
                        ..ServiceEdit::default()
                    };
                    draft.serve(name, edit.applied_to(&draft.server(Some(name))?.service));
                }
                Ok(())
            })?;
        }
        let new = ModelFinder::new(cx, &self.workload_for(model)).take(&upload)?;

        let now = Self::read(cx)?;
        let mut has_served = true;
        for changed in now
            .uses
            .iter()
            .filter(|it| model.used_by.contains(&it.server.name))
        {
            has_served &= ServiceStatus::of(cx, &changed.server)?.healthy;
        }
        let old = now
            .listed
            .iter()
            .find(|it| it.path == model.path && it.path != new.model);
        if let Some(old) = old.filter(|old| has_served && old.used_by.is_empty())
            && !self.is_named_under_check(&old.path)?
        {
            now.remove(old)?;
        }
        Ok(Update {
            changed: true,
            ..Update::of(model, Some(&upload))
        })
    }

    fn is_named_under_check(&self, model: &Path) -> Result<bool> {
        let state = self.cx.store.state()?;
        let of_the_variants = state.variants.values().map(|variant| &variant.settings);
        let mut named = of_the_variants
            .chain([&self.cx.config.settings])
            .flat_map(|it| &it.check.model);
        Ok(named
            .any(|choice| matches!(choice, ModelChoice::Path(path) if leads_through(path, model))))
    }

    fn newer_upload(&self, model: &ListedModel) -> Result<Option<Upload>> {
        let Origin::Cache(cached) = &model.origin else {
            return Ok(None);
        };
        // It has been on this machine, so the new upload is not refused for its size.
        let workload = self.workload_for(model);
        ModelFinder {
            is_forced: true,
            ..ModelFinder::new(self.cx, &workload)
        }
        .newer_than(cached)
    }

    fn servers_of(&self, model: &ListedModel) -> impl Iterator<Item = &Server> {
        let servers = self.uses.iter().map(|it| &it.server);
        servers.filter(|server| server.workload.model.as_ref() == Some(&model.path))
    }

    /// A service's variables may name the cache, the hub and the token.
    fn workload_for(&self, model: &ListedModel) -> Workload {
        self.servers_of(model)
            .next()
            .map_or_else(|| plain_workload(self.cx), without_companions)
    }
}

impl Update {
    fn of(model: &ListedModel, upload: Option<&Upload>) -> Self {
        Self {
            name: model.name.clone(),
            available: upload.is_some(),
            size: upload.map(Upload::size),
            changed: false,
        }
    }
}

impl Use {
    /// A router offers all that is in the cache. It needs what its folder or its preset names, and what it has loaded.
    fn of(cx: &Context, server: Server) -> Result<Self> {
        let mut paths = [server.workload.sources(), server.workload.inputs()].concat();
        let routed_models = server.routed_models()?;
        let mut unread_preset = String::new();
        if let Some(preset) = server
            .workload
            .value("--models-preset")
            .filter(|_| routed_models.is_empty())
        {
            unread_preset = std::fs::read_to_string(server.workload.folder.join(preset))
                .unwrap_or_default()
                .to_lowercase();
        }
        for routed in routed_models {
            if !routed.is_only_in_the_cache() || routed.state() != LoadState::Unloaded {
                let workload = routed.workload(cx, &server.workload);
                paths.extend(workload.inputs().into_iter().chain(workload.model));
            }
        }
        let folders = Vec::from_iter(paths.iter().filter(|path| path.is_dir()).cloned());
        paths.extend(folders.iter().flat_map(|folder| files_below(folder)));
        Ok(Self {
            server,
            paths,
            unread_preset,
        })
    }

    fn needs(&self, model: &Path) -> bool {
        let is_mentioned = |word: &str| self.unread_preset.contains(&word.to_lowercase());
        let is_in_the_preset = || {
            is_mentioned(file_name(model))
                || CachedModel::at(model).is_some_and(|it| is_mentioned(&it.name.repo))
        };
        self.paths.iter().any(|path| leads_through(path, model))
            || (!self.unread_preset.is_empty() && is_in_the_preset())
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
