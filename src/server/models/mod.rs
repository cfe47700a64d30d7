//! Turns the name of a model into files on this machine, and tells sound files from unusable ones.

mod cache;
mod error;
mod fit;
pub mod gguf;
mod hub;
mod offer;
mod shelf;

use std::path::{Path, PathBuf};

pub use cache::CACHE_VARIABLES;
pub use error::ModelError;
pub use fit::Memory;
pub use shelf::{CachedModel, Unfinished};

use crate::base::context::Context;
use crate::base::error::{Blame, Result};
use crate::base::flags::ServerArgs;
use crate::base::host::file_name;
use crate::base::types::text::join;
use crate::base::types::{Backend, FileChoice, HubName, ModelChoice};
use crate::server::workload::Workload;
use cache::RepoCache;
use hub::Hub;
use offer::{Offer, RepoFile};

/// What a name has led to.
#[derive(Clone)]
pub enum Found {
    File(ModelFiles),
    Folder(PathBuf),
}

#[derive(Clone)]
pub struct ModelFiles {
    /// The model's file, or its first part if it has several.
    pub model: PathBuf,
    pub projector: Option<PathBuf>,
    pub draft: Option<PathBuf>,
}

/// What the hub says that a name means just now. Nothing has been downloaded yet.
pub struct Upload {
    name: HubName,
    commit: String,
    offer: Offer,
}

impl Upload {
    pub fn size(&self) -> u64 {
        self.offer.size()
    }
}

/// Finds models for a server with these flags and variables.
pub struct ModelFinder<'a> {
    pub cx: &'a Context,
    pub workload: &'a Workload,
    pub backend: Option<Backend>,
    /// Whether to take even a model that is too large for this machine.
    pub is_forced: bool,
}

impl<'a> ModelFinder<'a> {
    pub fn new(cx: &'a Context, workload: &'a Workload) -> Self {
        Self {
            cx,
            workload,
            backend: Some(Backend::Hip),
            is_forced: false,
        }
    }

    /// Finds a model. If the name's earlier file is still in the cache and whole, this takes it without asking the hub.
    pub fn find(&self, choice: &ModelChoice) -> Result<Found> {
        match choice {
            ModelChoice::Path(path) if path.is_dir() => Ok(Found::Folder(path.clone())),
            ModelChoice::Path(path) => Ok(Found::File(self.at_or_called(path)?)),
            ModelChoice::Hub(name) => match self
                .cached(name)
                .filter(|files| gguf::examine(&files.model).is_ok())
            {
                Some(files) => Ok(Found::File(files)),
                None => Ok(Found::File(self.take(&self.look_up(name)?)?)),
            },
        }
    }

    /// Asks the hub what a name means, and falls back on the cache if the hub cannot tell.
    pub fn find_anew(&self, choice: &ModelChoice) -> Result<Found> {
        match self.plan(choice)? {
            Some(upload) => Ok(Found::File(self.take(&upload)?)),
            None => self.find(choice),
        }
    }

    /// What [`Self::find_anew`] would take from the hub, after checking that it fits this machine.
    pub fn plan(&self, choice: &ModelChoice) -> Result<Option<Upload>> {
        let ModelChoice::Hub(name) = choice else {
            return Ok(None);
        };
        match self.look_up(name) {
            Err(error) if error.blame() != Blame::Machine && self.cached(name).is_some() => {
                if !self.is_offline() {
                    self.cx
                        .progress
                        .note(format!("the model is taken from the cache, since {error}"));
                }
                Ok(None)
            }
            upload => Ok(Some(upload?)),
        }
    }

    pub fn cached(&self, name: &HubName) -> Option<ModelFiles> {
        let cache = self.cache(name);
        let (commit, offer) = cache.find(name)?;
        Some(self.files(&cache, &commit, &offer))
    }

    /// Refuses a file that is no model, or that this machine cannot hold.
    pub fn require_usable(&self, model: &Path) -> Result<()> {
        let shape = gguf::examine(model)?;
        self.memory().judge(&shape, &[], self)
    }

    /// The author's newest upload of a model. `None` if the cache already has the same content.
    pub fn newer_than(&self, model: &CachedModel) -> Result<Option<Upload>> {
        // Look for the same file first. If it has been renamed, fall back on the name that the user typed.
        let mut upload = match self.look_up(&HubName::of_file(&model.name.repo, model.offer.path()))
        {
            Err(error) if matches!(error.downcast(), Some(ModelError::NotOnOffer { .. })) => {
                self.look_up(&model.name)?
            }
            upload => upload?,
        };
        upload.name.clone_from(&model.name);
        let has_it = |file: &&RepoFile| model.has_the_content_of(file);
        let mut files = Vec::from_iter(&upload.offer.parts);
        if model.offer.projector.is_some() {
            files.extend(upload.offer.projector.iter());
        }
        Ok((!files.iter().all(has_it)).then_some(upload))
    }

    /// Downloads what the cache lacks. The model's name keeps leading to its earlier files.
    pub fn download(&self, upload: &Upload) -> Result<ModelFiles> {
        let commit = self.fill_the_cache(upload)?;
        Ok(self.files(&self.cache(&upload.name), &commit, &upload.offer))
    }

    /// Downloads what the cache lacks, and makes the model's name lead to the new files.
    pub fn take(&self, upload: &Upload) -> Result<ModelFiles> {
        let cache = self.cache(&upload.name);
        let commit = self.fill_the_cache(upload)?;
        cache.note(&upload.name, &commit, &upload.offer)?;
        Ok(self.files(&cache, &commit, &upload.offer))
    }

    fn look_up(&self, name: &HubName) -> Result<Upload> {
        if self.is_offline() {
            return Err(ModelError::Offline(name.to_string()).into());
        }
        let hub = Hub::new(self, name)?;
        let commit = hub.commit()?;
        let offers = Offer::all_among(&hub.files(&commit)?);
        let offer =
            Offer::choose(&offers, &name.file).ok_or_else(|| self.not_on_offer(name, &offers))?;
        let cache = self.cache(name);
        if !offer.parts.iter().all(|part| cache.has(&commit, part)) {
            let shape = gguf::Shape {
                size: offer.size(),
                ..Default::default()
            };
            self.memory().judge(&shape, &offers, self)?;
        }
        cache.require_room_for(&commit, &self.wanted(offer))?;
        Ok(Upload {
            name: name.clone(),
            offer: offer.clone(),
            commit,
        })
    }

    /// Downloads the missing files. Returns the commit that holds them in the cache.
    fn fill_the_cache(&self, upload: &Upload) -> Result<String> {
        let cache = self.cache(&upload.name);
        let wanted = self.wanted(&upload.offer);
        if let Some(commit) = cache.commit_with(&wanted) {
            return Ok(commit);
        }
        let hub = Hub::new(self, &upload.name)?;
        for file in wanted {
            cache
                .add(self.cx, &hub, &upload.commit, file)
                .map_err(|error| ModelError::of_a_download(&file.path, error))?;
        }
        Ok(upload.commit.clone())
    }

    /// The files to download. The model's first part comes last, so that it exists only once all the others do.
    fn wanted<'o>(&self, offer: &'o Offer) -> Vec<&'o RepoFile> {
        let companions = self.projector(offer).into_iter().chain(self.draft(offer));
        companions.chain(offer.parts.iter().rev()).collect()
    }

    fn projector<'o>(&self, offer: &'o Offer) -> Option<&'o RepoFile> {
        if !self.workload.wants_a_projector() {
            return None;
        }
        offer.projector.as_ref()
    }

    fn draft<'o>(&self, offer: &'o Offer) -> Option<&'o RepoFile> {
        offer.draft(self.workload.wanted_draft()?)
    }

    /// Takes `path` as a file if it exists.
    /// Otherwise tries it as the short name of a service's model, or of a cached one.
    fn at_or_called(&self, path: &Path) -> Result<ModelFiles> {
        let alone = |model: &Path| ModelFiles {
            model: model.to_owned(),
            projector: None,
            draft: None,
        };
        let word = file_name(path);
        if path.exists() || word.ends_with(".gguf") {
            return Ok(alone(path));
        }
        for service in self.cx.store.state()?.services.into_values() {
            let has_the_alias = ServerArgs::parse(&service.args).value("--alias") == Some(word);
            if let Some(model) = service.model
                && (has_the_alias || gguf::name_without_part(file_name(&model)) == word)
            {
                let (projector, draft) = (service.projector, service.draft);
                return Ok(ModelFiles {
                    model,
                    projector,
                    draft,
                });
            }
        }
        let mut called = CachedModel::all(&self.cache_folder());
        called.retain(|model| model.short_name() == word);
        match &called[..] {
            [first, ..]
                if called
                    .iter()
                    .any(|other| other.name.repo != first.name.repo) =>
            {
                Err(ModelError::Several(
                    word.to_owned(),
                    join(called.iter().map(|it| &it.name), ", "),
                )
                .into())
            }
            [first, ..] => Ok(self
                .cached(&first.name)
                .unwrap_or_else(|| alone(&first.path()))),
            [] => Ok(alone(path)),
        }
    }

    fn not_on_offer(&self, name: &HubName, offers: &[Offer]) -> ModelError {
        let repo = name.repo.clone();
        if offers.is_empty() {
            return ModelError::NoGguf(repo);
        }
        let problem = match &name.file {
            FileChoice::Default => format!(
                "{repo} has no {}, so say which quant to take",
                Offer::DEFAULT_QUANT
            ),
            FileChoice::Quant(wanted) | FileChoice::Path(wanted) => {
                format!("{repo} has no {wanted}")
            }
        };
        ModelError::NotOnOffer {
            problem,
            repo,
            list: self.memory().list(offers),
        }
    }

    fn files(&self, cache: &RepoCache, commit: &str, offer: &Offer) -> ModelFiles {
        let path = |file: &RepoFile| cache.snapshot(commit).join(&file.path);
        ModelFiles {
            model: path(&offer.parts[0]),
            projector: self.projector(offer).map(path),
            draft: self.draft(offer).map(path),
        }
    }

    fn memory(&self) -> Memory {
        let backend = if self.workload.asks_for_the_cpu() {
            None
        } else {
            self.backend
        };
        Memory::of(&self.cx.host, backend)
    }

    fn cache(&self, name: &HubName) -> RepoCache {
        RepoCache::new(&self.cache_folder(), &name.repo)
    }

    fn is_offline(&self) -> bool {
        self.cx.http.offline
            || self.workload.is_on("--offline")
            || self
                .variable("HF_HUB_OFFLINE")
                .is_some_and(|value| !["0", "false"].contains(&value))
    }

    /// The server's own variables take precedence over the shell's.
    fn variable(&self, name: &str) -> Option<&str> {
        self.workload
            .variable(name)
            .or_else(|| self.cx.host.var(name))
    }
}

/// Setting no model is fine; setting one that is not there, or is damaged, is not.
pub fn refuse_unusable_model(model: Option<&Path>) -> Result<()> {
    model.map(gguf::examine).transpose()?;
    Ok(())
}

/// A model as one would type it: by its name on the hub, or else by its path.
pub fn name_of(model: &Path) -> String {
    match CachedModel::at(model) {
        Some(cached) => cached.name.to_string(),
        None => model.display().to_string(),
    }
}
