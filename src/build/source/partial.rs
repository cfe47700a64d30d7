//! Keeps a repository small: it has every commit, but only the files of the trees that were asked for.

use std::path::{Path, PathBuf};

use super::Repository;
use super::git::Git;
use super::repository::BRANCHES_AND_TAGS;
use crate::base::error::{Blame, Result};
use crate::base::host::{entries, file_name};
use crate::base::store::{Area, write_atomically};
use crate::base::types::{Location, SourceRequest};

pub const REMOTE: &str = "rocbake";
/// The setting that tells git that files may be missing. Only the commands that need it get it, since any other would
/// then fetch those files by itself.
pub const PARTIAL: &str = "remote.rocbake.promisor=true";
pub const WITHOUT_FILES: &str = "--filter=blob:none";
const ALTERNATES: &str = "objects/info/alternates";
/// A repository with this file has no history in common with llama.cpp.
const APART: &str = "rocbake-apart";
/// With more packs than this, the repository is repacked. Each fetch adds one pack.
const MOST_PACKS: usize = 20;
/// A command line can take this many ids.
const FILES_AT_ONCE: usize = 10_000;

impl Git {
    /// Runs a command that walks through all the objects.
    pub fn run_partial(&self, arguments: &[&str]) -> Result<String> {
        self.run(&[&["-c", PARTIAL], arguments].concat())
    }
}

impl Repository<'_> {
    pub(super) fn fetch_branches_and_tags(&self) -> Result<()> {
        self.borrow_if_new()?;
        self.fetch(&BRANCHES_AND_TAGS)
    }

    /// Fetches the files that `git rev-list` reaches with these arguments, and that are not here.
    pub(super) fn fetch_files(&self, arguments: &[&str]) -> Result<()> {
        let listing = self
            .git
            .run(&[&["rev-list", "--objects", "--missing=print"], arguments].concat())?;
        let missing: Vec<_> = listing
            .lines()
            .filter_map(|line| line.strip_prefix('?'))
            .collect();
        self.fetch_blobs(&missing)
    }

    pub(super) fn fetch_blobs(&self, ids: &[&str]) -> Result<()> {
        for files in ids.chunks(FILES_AT_ONCE) {
            // Skip the negotiation. A server that is told which commits are here assumes that their files are here too.
            match self.fetch_with(
                &["fetch.negotiationAlgorithm=noop"],
                &[WITHOUT_FILES],
                files,
            ) {
                Err(error)
                    if error.blame() == Blame::Network
                        && error.to_string().contains("unadvertised") =>
                {
                    // This server does not serve single files, so fetch everything.
                    return self.fetch_with(&[], &["--refetch", "--no-filter"], &BRANCHES_AND_TAGS);
                }
                fetched => fetched?,
            }
        }
        Ok(())
    }

    /// Packs the refs and merges the packs, since thousands of tags and a pack for each night would take more room than
    /// the source. A failure loses nothing.
    pub(super) fn pack(&self) {
        let _ = self.git.run(&["pack-refs"]);
        let packs = entries(&self.git.dir.join("objects/pack"));
        if packs
            .iter()
            .filter(|path| file_name(path).ends_with(".pack"))
            .count()
            > MOST_PACKS
        {
            // Keep unreachable objects, since another repository may borrow them.
            let _ = self.git.run_partial(&[
                "repack",
                "-a",
                "-d",
                "-l",
                "-n",
                "-q",
                "--keep-unreachable",
            ]);
        }
    }

    /// Keeps a repository that is no fork of llama.cpp from borrowing objects, and from lending them.
    pub fn set_apart(&self) -> Result<()> {
        let mark = self.git.dir.join(APART);
        if !mark.exists() {
            write_atomically(&mark, "")?;
        }
        Ok(())
    }

    /// A new repository that can read all of this one's objects, and writes none there.
    pub(super) fn borrowed_in(&self, folder: &Path) -> Result<Self> {
        let new = Self::create(self.cx, &self.repo, folder)?;
        fs_err::write(
            folder.join(ALTERNATES),
            self.git.dir.join("objects").as_os_str().as_encoded_bytes(),
        )?;
        Ok(new)
    }

    /// Lets a new repository use another one's objects, so that a fork fetches only what is its own.
    fn borrow_if_new(&self) -> Result<()> {
        let store = &self.cx.store;
        let upstream = store.repository_path(&Location::fixed(SourceRequest::LLAMA_CPP));
        let rocwmma = store.repository_path(&Location::fixed(SourceRequest::ROCWMMA));
        let is_apart = |path: &Path| path == rocwmma || path.join(APART).exists();
        if is_apart(&self.git.dir) || has_packs(&self.git.dir) || lender_of(&self.git.dir).is_some()
        {
            return Ok(());
        }
        let can_lend = |path: &PathBuf| {
            !is_apart(path)
                && has_packs(path)
                && lender_of(path).is_none()
                && !path.join("shallow").exists()
        };
        let mut candidates = std::iter::once(upstream).chain(store.contents(Area::Repositories));
        if let Some(lender) = candidates.find(can_lend)
            && store.lease(&lender)
        {
            write_atomically(
                &self.git.dir.join(ALTERNATES),
                format!("../../{}/objects\n", file_name(&lender)),
            )?;
        }
        Ok(())
    }
}

pub fn has_packs(repository: &Path) -> bool {
    !entries(&repository.join("objects/pack")).is_empty()
}

/// The repository whose objects this one uses.
pub fn lender_of(repository: &Path) -> Option<PathBuf> {
    let objects = std::fs::read_to_string(repository.join(ALTERNATES)).ok()?;
    Some(repository.with_file_name(Path::new(objects.trim()).parent()?.file_name()?))
}
