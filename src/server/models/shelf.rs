//! What lies in the hub's cache, and how to take one model out without harm to the rest.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::cache::{OWN_FOLDER, RepoCache, files_in};
use super::gguf::name_without_part;
use super::offer::{Offer, RepoFile};
use crate::base::host::{entries, file_name, files_below, leads_through};
use crate::base::store::{disk_usage, remove};
use crate::base::types::{FileChoice, HubName};

/// The hub's own client and llama-server give their unfinished downloads these endings.
const UNFINISHED: [&str; 2] = [".incomplete", ".downloadInProgress"];

/// One model in one commit of a repository.
#[derive(Clone)]
pub struct CachedModel {
    /// The name that a user would type for this model.
    pub name: HubName,
    snapshot: PathBuf,
    pub(super) offer: Offer,
}

/// The unfinished downloads from one repository.
pub struct Unfinished {
    pub repo: String,
    pub folder: PathBuf,
    paths: Vec<PathBuf>,
}

impl CachedModel {
    pub fn all(cache: &Path) -> Vec<Self> {
        let snapshots = repositories(cache).flat_map(|folder| entries(&folder.join("snapshots")));
        snapshots
            .flat_map(|snapshot| Self::all_in(&snapshot))
            .collect()
    }

    /// The cached model at this path. `None` if the file is outside a cache, or is gone.
    pub fn at(model: &Path) -> Option<Self> {
        let is_a_snapshot = |folder: &&Path| {
            folder
                .parent()
                .is_some_and(|it| file_name(it) == "snapshots")
        };
        let snapshot = model.ancestors().find(is_a_snapshot)?;
        Self::all_in(snapshot)
            .into_iter()
            .find(|cached| cached.path() == model)
    }

    fn all_in(snapshot: &Path) -> Vec<Self> {
        let folder = repository_of(snapshot);
        let Some(repo) = repo_in(folder) else {
            return Vec::new();
        };
        let cache = RepoCache(folder.to_owned());
        let describe = |offer: Offer| {
            let mut name = HubName::of_file(&repo, offer.path());
            if offer.label != offer.path() && offer.is_the_plain_one_of(&repo) {
                name.file = FileChoice::Quant(offer.label.clone());
            }
            Self {
                name: cache.typed_name_of(offer.path()).unwrap_or(name),
                snapshot: snapshot.to_owned(),
                offer,
            }
        };
        Offer::all_among(&files_in(snapshot))
            .into_iter()
            .map(describe)
            .collect()
    }

    pub fn path(&self) -> PathBuf {
        self.snapshot.join(self.offer.path())
    }

    pub fn size(&self) -> u64 {
        self.offer.size()
    }

    /// The name that clients see.
    pub fn short_name(&self) -> String {
        name_without_part(file_name(&self.path())).to_owned()
    }

    /// A name for exactly this file in exactly this commit.
    pub fn exact_name(&self) -> HubName {
        HubName {
            revision: file_name(&self.snapshot).to_owned(),
            ..HubName::of_file(&self.name.repo, self.offer.path())
        }
    }

    /// Compares the hash and the size.
    /// A cache without links does not record hashes, so there only the size is compared.
    pub(super) fn has_the_content_of(&self, file: &RepoFile) -> bool {
        let path = self.snapshot.join(&file.path);
        let has_the_hash = path
            .read_link()
            .ok()
            .is_none_or(|blob| file_name(&blob) == file.blob);
        has_the_hash && path.metadata().is_ok_and(|found| found.len() == file.size)
    }

    /// Removes the model's files.
    /// Also removes its projector and drafts, unless another model or a path `in_use` needs them.
    pub fn remove(&self, in_use: &[PathBuf]) -> io::Result<()> {
        let Offer {
            parts,
            projector,
            drafts,
            ..
        } = &self.offer;
        let mut links = Vec::from_iter(parts.iter().map(|part| self.snapshot.join(&part.path)));
        if Self::all_in(&self.snapshot).len() == 1 {
            let companions = projector
                .iter()
                .chain(drafts)
                .map(|file| self.snapshot.join(&file.path));
            links.extend(
                companions.filter(|path| !in_use.iter().any(|used| leads_through(used, path))),
            );
        }
        let folder = repository_of(&self.snapshot);
        let mut blobs =
            BTreeSet::from_iter(links.iter().filter_map(|link| link.canonicalize().ok()));
        for used in in_use.iter().filter_map(|path| path.canonicalize().ok()) {
            blobs.remove(&used);
        }
        for link in &links {
            remove(link)?;
            remove_empty_folders_above(link, folder);
        }
        for other in files_below(&folder.join("snapshots")) {
            blobs.remove(&other.canonicalize().unwrap_or(other));
        }
        // Remove only the cache's own blobs. A link may lead out of the cache, to a file of the user's.
        let own_blobs = folder.join("blobs").canonicalize().ok();
        for blob in blobs
            .iter()
            .filter(|blob| blob.parent() == own_blobs.as_deref())
        {
            remove(blob)?;
        }
        tidy(folder)
    }
}

impl Unfinished {
    pub fn all(cache: &Path) -> Vec<Self> {
        let describe = |folder: PathBuf| {
            let mut paths = entries(&folder.join("blobs"));
            paths.retain(|path| UNFINISHED.iter().any(|end| file_name(path).ends_with(end)));
            paths.extend(
                entries(&folder.join(OWN_FOLDER))
                    .into_iter()
                    .filter(|path| path.is_dir()),
            );
            let repo = repo_in(&folder)?;
            // Other programs keep other kinds of model in the same cache.
            let is_of_llama_cpp =
                folder.join(OWN_FOLDER).exists() || repo.to_lowercase().contains("gguf");
            (is_of_llama_cpp && !paths.is_empty()).then_some(Self {
                repo,
                folder,
                paths,
            })
        };
        repositories(cache).filter_map(describe).collect()
    }

    pub fn size(&self) -> u64 {
        self.paths.iter().map(|path| disk_usage(path)).sum()
    }

    pub fn remove(&self) -> io::Result<()> {
        for path in &self.paths {
            let blob = file_name(path).split('.').next().unwrap_or_default();
            let lock = RepoCache(self.folder.clone()).lock_file(blob)?;
            if lock.try_lock().is_err() {
                return Err(io::Error::other(
                    "that download is still under way; stop it first",
                ));
            }
            remove(path)?;
        }
        tidy(&self.folder)
    }
}

fn repositories(cache: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(cache)
        .into_iter()
        .filter(|folder| repo_in(folder).is_some())
}

fn repository_of(snapshot: &Path) -> &Path {
    snapshot.ancestors().nth(2).unwrap_or(snapshot)
}

/// `OWNER/REPO`, from the name of its folder.
fn repo_in(folder: &Path) -> Option<String> {
    Some(
        file_name(folder)
            .strip_prefix("models--")?
            .replacen("--", "/", 1),
    )
}

fn remove_empty_folders_above(link: &Path, repository: &Path) {
    let snapshots = repository.join("snapshots");
    for folder in link
        .ancestors()
        .skip(1)
        .take_while(|folder| *folder != snapshots)
    {
        // This fails for a folder that holds anything.
        let _ = std::fs::remove_dir(folder);
    }
}

/// Removes an empty repository, and any revision whose commit is gone. The hub's client would take that for damage.
fn tidy(repository: &Path) -> io::Result<()> {
    let snapshots = repository.join("snapshots");
    for revision in files_below(&repository.join("refs")) {
        if !snapshots
            .join(fs_err::read_to_string(&revision)?.trim())
            .exists()
        {
            remove(&revision)?;
        }
    }
    let has_a_download = entries(&repository.join(OWN_FOLDER))
        .iter()
        .any(|path| path.is_dir());
    if entries(&snapshots).is_empty()
        && entries(&repository.join("blobs")).is_empty()
        && !has_a_download
    {
        remove(repository)?;
    }
    Ok(())
}
