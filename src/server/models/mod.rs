//! Turns the name of a model into files on this machine, and knows a sound file from another.

mod cache;
mod error;
mod fit;
pub mod gguf;
mod hub;
mod offer;

use std::path::{Path, PathBuf};

pub use cache::CACHE_VARIABLES;
pub use error::ModelError;
pub use fit::Memory;

use crate::base::context::Context;
use crate::base::error::{Blame, Result};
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
    /// Of a model in parts, this is the first.
    pub model: PathBuf,
    pub projector: Option<PathBuf>,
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

    /// Downloads only what the cache lacks, and asks the hub nothing if that has the model.
    pub fn find(&self, choice: &ModelChoice) -> Result<Found> {
        match choice {
            ModelChoice::Path(path) if path.is_dir() => Ok(Found::Folder(path.clone())),
            ModelChoice::Path(path) => Ok(Found::File(ModelFiles {
                model: path.clone(),
                projector: None,
            })),
            ModelChoice::Hub(name) => match self.cached(name) {
                Some(files) => Ok(Found::File(files)),
                None => Ok(Found::File(self.download(name)?)),
            },
        }
    }

    /// The same, but a model that another tool has downloaded without its projector gets that too.
    pub fn find_with_projector(&self, choice: &ModelChoice) -> Result<Found> {
        let ModelChoice::Hub(name) = choice else {
            return self.find(choice);
        };
        let Some((commit, offer)) = self.cache(name).find(name) else {
            return self.find(choice);
        };
        if offer.projector.is_some() || !self.workload.wants_a_projector() || self.is_offline() {
            return self.find(choice);
        }
        let same_model = HubName {
            repo: name.repo.clone(),
            revision: commit,
            file: FileChoice::Path(offer.parts[0].path.clone()),
        };
        match self.download(&same_model) {
            Err(error) if error.blame() != Blame::Machine => {
                self.cx
                    .progress
                    .note("the hub did not answer, so the model is served as it is in the cache");
                self.find(choice)
            }
            files => Ok(Found::File(files?)),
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

    fn download(&self, name: &HubName) -> Result<ModelFiles> {
        let cache = self.cache(name);
        if self.is_offline() {
            return Err(ModelError::Offline(name.to_string()).into());
        }
        let hub = Hub::new(self, name)?;
        let commit = hub.commit()?;
        let offers = Offer::all_among(&hub.files(&commit)?);
        let offer =
            Offer::choose(&offers, &name.file).ok_or_else(|| self.not_on_offer(name, &offers))?;

        // The model's first part comes last, so that whoever finds it finds all the rest.
        let projector = offer
            .projector
            .iter()
            .filter(|_| self.workload.wants_a_projector());
        let wanted: Vec<&RepoFile> = projector.chain(offer.parts.iter().rev()).collect();
        if !offer.parts.iter().all(|part| cache.has(&commit, part)) {
            let shape = gguf::Shape {
                size: offer.size(),
                ..Default::default()
            };
            self.memory().judge(&shape, &offers, self)?;
        }
        cache.require_room_for(&commit, &wanted)?;
        for file in wanted {
            cache.add(self.cx, &hub, &commit, file)?;
        }
        cache.note(name, &commit, offer)?;
        Ok(self.files(&cache, &commit, offer))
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
        let projector = offer
            .projector
            .as_ref()
            .filter(|_| self.workload.wants_a_projector());
        ModelFiles {
            model: path(&offer.parts[0]),
            projector: projector.map(path),
        }
    }

    fn memory(&self) -> Memory {
        let backend = self.backend.filter(|_| !self.workload.asks_for_the_cpu());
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

    /// The server's own variables go before the shell's.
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
