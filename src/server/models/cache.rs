//! Hugging Face's common cache, in the layout that llama-server and the hub's own clients read.

use std::path::{Path, PathBuf};

use super::hub::Hub;
use super::offer::{Offer, RepoFile};
use super::{ModelError, ModelFinder};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{entries, file_name, files_below, stamp};
use crate::base::store::{disk_usage, remove, replace_link, write_atomically};
use crate::base::types::{FileChoice, GitId, HubName, Sha256, Step};

/// These decide where the cache is, and where it is filled from.
pub const CACHE_VARIABLES: [&str; 7] = [
    "LLAMA_CACHE",
    "HF_HUB_CACHE",
    "HUGGINGFACE_HUB_CACHE",
    "HF_HOME",
    "XDG_CACHE_HOME",
    "HF_ENDPOINT",
    "MODEL_ENDPOINT",
];

/// The subfolder of each repository that holds rocbake's unfinished downloads and notes. Other clients ignore it.
pub(super) const OWN_FOLDER: &str = ".rocbake";

impl ModelFinder<'_> {
    /// The cache's folder. The variables are tried in the same order as in llama.cpp.
    pub fn cache_folder(&self) -> PathBuf {
        let named = CACHE_VARIABLES[..3]
            .iter()
            .find_map(|name| self.path_variable(name));
        named.unwrap_or_else(|| self.hub_home().join("hub"))
    }

    pub(super) fn hub_home(&self) -> PathBuf {
        let caches = self
            .path_variable("XDG_CACHE_HOME")
            .unwrap_or_else(|| self.cx.host.home.join(".cache"));
        self.path_variable("HF_HOME")
            .unwrap_or_else(|| caches.join("huggingface"))
    }

    fn path_variable(&self, name: &str) -> Option<PathBuf> {
        Some(
            self.cx
                .host
                .anchor(&self.workload.folder, self.variable(name)?.as_ref()),
        )
    }
}

/// One repository's folder in the cache.
pub struct RepoCache(pub(super) PathBuf);

impl RepoCache {
    /// The hub ignores case in names, so this also finds a folder whose name differs only in case.
    pub fn new(cache: &Path, repo: &str) -> Self {
        let name = format!("models--{}", repo.replace('/', "--"));
        let mut known = entries(cache).into_iter();
        let existing = known.find(|folder| file_name(folder).eq_ignore_ascii_case(&name));
        Self(existing.unwrap_or_else(|| cache.join(name)))
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.0.join("snapshots").join(commit)
    }

    fn blob(&self, file: &RepoFile) -> PathBuf {
        self.0.join("blobs").join(&file.blob)
    }

    fn unfinished(&self, file: &RepoFile) -> PathBuf {
        self.0.join(OWN_FOLDER).join(&file.blob)
    }

    /// Finds a cached model: its commit and its files. The commit that the name last led to is tried first.
    ///
    /// A cache holds only some of a repository's files, so it cannot match a name as freely as the hub's listing can.
    pub fn find(&self, name: &HubName) -> Option<(String, Offer)> {
        let noted = std::fs::read_to_string(self.0.join("refs").join(&name.revision));
        let noted = noted.unwrap_or_else(|_| name.revision.clone());
        let mut snapshots = entries(&self.0.join("snapshots"));
        snapshots.retain(|snapshot| name.revision == "main" || file_name(snapshot) == noted.trim());
        let choice = Choice::read(&self.choice_path(name));
        let commit_before = choice.as_ref().map(|choice| choice.commit.as_str());
        snapshots.sort_by_key(|snapshot| {
            let commit = file_name(snapshot);
            (Some(commit) != commit_before, commit != noted.trim())
        });
        let chosen_before = choice.map(|choice| FileChoice::Path(choice.path));
        snapshots.iter().find_map(|snapshot| {
            let offers = Offer::all_among(&files_in(snapshot));
            let offer = match (&chosen_before, &name.file) {
                (Some(path), _) | (None, path @ FileChoice::Path(_)) => {
                    Offer::choose(&offers, path)?
                }
                (None, FileChoice::Default) => plain_one(&offers, Offer::DEFAULT_QUANT, name)?,
                (None, FileChoice::Quant(quant)) => plain_one(&offers, quant, name)?,
            };
            Some((file_name(snapshot).to_owned(), offer.clone()))
        })
    }

    fn choice_path(&self, name: &HubName) -> PathBuf {
        let key = Sha256::of(name.to_string().to_lowercase());
        self.0
            .join(OWN_FOLDER)
            .join(format!("{}.choice", key.prefix()))
    }

    /// The name by which a file was last asked for.
    pub(super) fn typed_name_of(&self, path: &str) -> Option<HubName> {
        let mut notes = entries(&self.0.join(OWN_FOLDER));
        notes.sort_by_key(|note| stamp(note).map(|(_, time)| time));
        let choices = notes.iter().rev().filter_map(|note| Choice::read(note));
        choices
            .filter(|choice| choice.path == path)
            .find_map(|choice| choice.name)
    }

    /// Records which commit and file a name leads to, so that the name works later without asking the hub.
    pub fn note(&self, name: &HubName, commit: &str, offer: &Offer) -> Result<()> {
        if name.revision.parse::<GitId>().is_err() {
            write_atomically(&self.0.join("refs").join(&name.revision), commit)?;
        } else if self.typed_name_of(offer.path()).is_some() {
            // Keep the name that the user typed. rocbake itself asks by commit when it fetches a draft.
            return Ok(());
        }
        let note = format!("{}\n{name}\n{commit}", offer.path());
        Ok(write_atomically(&self.choice_path(name), note)?)
    }

    /// A cached commit that has exactly these files. Most new commits change only a repository's page.
    pub fn commit_with(&self, files: &[&RepoFile]) -> Option<String> {
        let holds = |snapshot: &Path, file: &RepoFile| {
            let link = snapshot.join(&file.path);
            link.read_link()
                .is_ok_and(|blob| file_name(&blob) == file.blob)
                && is_whole(&link, file)
        };
        let mut snapshots = entries(&self.0.join("snapshots")).into_iter();
        let snapshot = snapshots.find(|snapshot| files.iter().all(|file| holds(snapshot, file)))?;
        Some(file_name(&snapshot).to_owned())
    }

    pub fn has(&self, commit: &str, file: &RepoFile) -> bool {
        is_whole(&self.blob(file), file) || is_whole(&self.snapshot(commit).join(&file.path), file)
    }

    pub fn require_room_for(&self, commit: &str, files: &[&RepoFile]) -> Result<()> {
        let mut needed: u64 = 0;
        for file in files.iter().filter(|file| !self.has(commit, file)) {
            let received = disk_usage(&self.unfinished(file));
            needed = needed.saturating_add(file.size.saturating_sub(received));
        }
        let disk = self
            .0
            .ancestors()
            .find_map(|folder| rustix::fs::statvfs(folder).ok());
        let free = disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        if free < needed {
            let folder = self.0.parent().unwrap_or(&self.0).to_owned();
            return Err(ModelError::NoRoom {
                folder,
                needed,
                free,
            }
            .into());
        }
        Ok(())
    }

    pub fn add(&self, cx: &Context, hub: &Hub<'_>, commit: &str, file: &RepoFile) -> Result<()> {
        let link = self.snapshot(commit).join(&file.path);
        if is_whole(&link, file) {
            return Ok(());
        }
        let _lock = self.lock(cx, file)?;
        if !is_whole(&self.blob(file), file) {
            let unfinished = self.unfinished(file);
            fs_err::create_dir_all(&unfinished)?;
            fs_err::create_dir_all(self.0.join("blobs"))?;
            hub.download(cx, commit, file, &unfinished, &self.blob(file))?;
            remove(&unfinished)?;
        }
        let up = "../".repeat(file.path.split('/').count() + 1);
        Ok(replace_link(
            &link,
            format!("{up}blobs/{}", file.blob).as_ref(),
        )?)
    }

    /// The hub's own clients take the same lock.
    pub(super) fn lock_file(&self, blob: &str) -> std::io::Result<std::fs::File> {
        let folder = self.0.with_file_name(".locks").join(file_name(&self.0));
        fs_err::create_dir_all(&folder)?;
        Ok(fs_err::File::create(folder.join(format!("{blob}.lock")))?.into_file())
    }

    fn lock(&self, cx: &Context, file: &RepoFile) -> Result<std::fs::File> {
        let lock = self.lock_file(&file.blob)?;
        if lock.try_lock().is_err() {
            let _step = cx
                .progress
                .start(Step::Wait, format!("for another download of {}", file.path));
            lock.lock()?;
        }
        Ok(lock)
    }
}

/// Which file a name has led to. Format 1 noted only the path.
struct Choice {
    path: String,
    name: Option<HubName>,
    commit: String,
}

impl Choice {
    fn read(note: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(note).ok()?;
        let mut lines = text.lines();
        Some(Self {
            path: lines.next()?.to_owned(),
            name: lines.next().and_then(|name| name.parse().ok()),
            commit: lines.next().unwrap_or_default().to_owned(),
        })
    }
}

fn plain_one<'a>(offers: &'a [Offer], quant: &str, name: &HubName) -> Option<&'a Offer> {
    let offer = Offer::choose(offers, &FileChoice::Quant(quant.to_owned()))?;
    (offer.label.eq_ignore_ascii_case(quant) && offer.is_the_plain_one_of(&name.repo))
        .then_some(offer)
}

fn is_whole(path: &Path, file: &RepoFile) -> bool {
    path.metadata().is_ok_and(|found| found.len() == file.size)
}

pub(super) fn files_in(snapshot: &Path) -> Vec<RepoFile> {
    let describe = |path: PathBuf| {
        Some(RepoFile {
            path: path.strip_prefix(snapshot).ok()?.to_str()?.to_owned(),
            size: path.metadata().ok()?.len(),
            blob: String::new(),
        })
    };
    files_below(snapshot).filter_map(describe).collect()
}
