//! A working copy as it is right now, recorded in the store without writing to it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::git::Git;
use super::reference::{DESCRIBE, nightly_number};
use super::{Repository, SourceError};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::store::remove;
use crate::base::types::{GitId, Location, SourcePin, SourceRequest};

pub fn take(cx: &Context, folder: &Path) -> Result<SourcePin> {
    let place = Location::from(folder);
    if !folder.is_dir() {
        return Err(SourceError::NoFolder(place).into());
    }
    let repository = Repository::open(cx, &place)?;
    let scratch = cx.store.scratch()?;
    let copy = WorkingCopy {
        git: &repository.git,
        folder,
        index: scratch.path().join("index"),
    };
    let tree = copy.write_tree(cx.store.root())?;
    repository.keep(&tree)?;

    let head = copy.fact(&["rev-parse", "--verify", "HEAD"]);
    let count = copy.fact(&["rev-list", "--count", "HEAD"]);
    Ok(SourcePin {
        resolved: cx.host.today,
        reference: "working copy".into(),
        commit: head.parse().unwrap_or_else(|_| tree.clone()),
        build_number: count.parse().unwrap_or(0),
        nearest_tag: nightly_number(&copy.fact(&DESCRIBE)),
        tree,
        asked: SourceRequest::Folder {
            path: folder.to_owned(),
        },
    })
}

struct WorkingCopy<'a> {
    git: &'a Git,
    folder: &'a Path,
    /// An index of our own, so that the user's is left alone.
    index: PathBuf,
}

impl WorkingCopy<'_> {
    /// Records each file that git does not ignore, except those of a store that lies in the folder.
    fn write_tree(&self, store: &Path) -> Result<GitId> {
        let mut files = Vec::new();
        let mut absent_submodules = Vec::new();
        self.list(Path::new(""), store, &mut files, &mut absent_submodules)?;
        self.in_store(&["update-index", "-z", "--index-info"], &absent_submodules)?;
        self.in_store(&["update-index", "--add", "-z", "--stdin"], &files)?;
        let tree = self.in_store(&["write-tree"], &[])?;
        Ok(String::from_utf8_lossy(&tree).parse()?)
    }

    /// Lists the files of the repository in `below`. A submodule that is checked out counts with its files as they are.
    fn list(
        &self,
        below: &Path,
        store: &Path,
        files: &mut Vec<u8>,
        absent_submodules: &mut Vec<u8>,
    ) -> Result<()> {
        let list = [
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ];
        let folder = self.folder.join(below);
        // A folder need not be a repository.
        let listing = self
            .in_repository(&folder, &list)
            .or_else(|_| self.in_store(&list, &[]))?;
        for name in listing.split_str("\0").filter(|name| !name.is_empty()) {
            let name = below.join(OsStr::from_bytes(name));
            let path = self.folder.join(&name);
            if path.symlink_metadata().is_ok_and(|entry| !entry.is_dir())
                && !path.starts_with(store)
            {
                files.extend([name.as_os_str().as_bytes(), b"\0"].concat());
            }
        }

        let index = self
            .in_repository(&folder, &["ls-files", "-z", "--stage"])
            .unwrap_or_default();
        for entry in index
            .split_str("\0")
            .filter(|entry| entry.starts_with(b"160000 "))
        {
            let Some((pin, name)) = entry.split_once_str("\t") else {
                continue;
            };
            let name = below.join(OsStr::from_bytes(name));
            if self
                .in_repository(&self.folder.join(&name), &["rev-parse", "HEAD"])
                .is_ok()
            {
                self.list(&name, store, files, absent_submodules)?;
            } else {
                absent_submodules.extend([pin, b"\t", name.as_os_str().as_bytes(), b"\0"].concat());
            }
        }
        Ok(())
    }

    /// What the folder's repository answers, or nothing if it cannot.
    fn fact(&self, arguments: &[&str]) -> String {
        let output = self
            .in_repository(self.folder, arguments)
            .unwrap_or_default();
        String::from_utf8_lossy(&output).trim().to_owned()
    }

    fn in_store(&self, arguments: &[&str], given: &[u8]) -> Result<Vec<u8>> {
        let mut command = self.git.command(arguments);
        command
            .current_dir(self.folder)
            .env("GIT_WORK_TREE", self.folder)
            .env("GIT_INDEX_FILE", &self.index);
        self.git.output(&mut command, given)
    }

    /// Only the folder's own repository counts, never one that it happens to lie in.
    fn in_repository(&self, folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut command = self.git.command(["-c", "core.fsmonitor=false"]);
        command
            .args(arguments)
            .current_dir(folder)
            .env("GIT_DIR", folder.join(".git"));
        self.git.output(&mut command, &[])
    }
}

/// Some of the snapshots in one of the store's repositories.
pub struct Snapshots {
    git: Git,
    refs: Vec<String>,
    /// The bytes that only these take.
    pub size: u64,
}

impl Snapshots {
    /// Gives `None` if every snapshot is needed.
    pub fn besides(
        host: &Host,
        repository: &Path,
        needed: &BTreeSet<GitId>,
    ) -> Result<Option<Self>> {
        let git = Git::new(host, repository)?;
        let mut refs = Vec::new();
        let mut revisions = Vec::new();
        for line in git
            .run(&[
                "for-each-ref",
                "--format=%(objecttype) %(objectname)",
                "refs/pins",
            ])?
            .lines()
        {
            let Some(tree) = line.strip_prefix("tree ") else {
                continue;
            };
            if needed.contains(&tree.parse()?) {
                revisions.push(format!("^{tree}"));
            } else {
                refs.push(format!("refs/pins/{tree}"));
                revisions.push(tree.to_owned());
            }
        }
        if refs.is_empty() {
            return Ok(None);
        }
        let mut measure = git.command(["rev-list", "--objects", "--disk-usage", "--stdin"]);
        let size = git.output(&mut measure, revisions.join("\n").as_bytes())?;
        let size = String::from_utf8_lossy(&size).trim().parse().unwrap_or(0);
        Ok(Some(Self { git, refs, size }))
    }

    pub fn remove(&self) -> Result<()> {
        // Delete the refs' files directly, since git's own way needs room on the disk. A snapshot's ref is never
        // packed.
        for name in &self.refs {
            remove(&self.git.dir.join(name))?;
        }
        self.git.run_partial(&["prune", "--expire=now"])?;
        Ok(())
    }
}
