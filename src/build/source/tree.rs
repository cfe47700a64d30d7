//! A git tree with changes on top. Files are read straight from the repository, so no checkout setting can alter them.

use std::collections::{BTreeMap, BTreeSet};

use super::blobs::Blobs;
use super::git::Git;
use super::history::Past;
use super::{Repository, SourceError};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{GitId, SourcePin, SourceRequest};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Program,
    Link,
}

#[derive(Clone, PartialEq)]
enum Content {
    /// The index of a repository in [`Tree::gits`], and an id in that repository.
    Blob(usize, String),
    Bytes(Vec<u8>),
}

#[derive(Clone)]
pub struct Tree {
    /// The first is the source's own, and the others are those of its submodules.
    gits: Vec<Git>,
    /// The commit that each submodule is pinned at. Their files are not here until they are grafted in.
    pub(super) submodules: BTreeMap<String, GitId>,
    files: BTreeMap<String, (Kind, Content)>,
    pub(super) past: Past,
}

impl Repository<'_> {
    /// Whether every file of a pinned tree is here.
    pub fn can_list(&self, pin: &SourcePin) -> bool {
        Tree::list(self, &pin.tree, Past::of(self, pin)).is_ok()
    }
}

impl Tree {
    pub fn of(cx: &Context, pin: &SourcePin) -> Result<Self> {
        let repository = Repository::open(cx, &pin.asked.location())?;
        repository.require(pin)?;
        let past = Past::of(&repository, pin);
        match pin.asked {
            SourceRequest::Git { .. } => Self::fetched(&repository, &pin.tree, past),
            SourceRequest::Folder { .. } => Self::list(&repository, &pin.tree, past),
        }
    }

    /// The tree of a commit that the repository has.
    pub(super) fn at(repository: &Repository<'_>, commit: &GitId) -> Result<Self> {
        Self::fetched(
            repository,
            &format!("{commit}^{{tree}}"),
            Past::at(repository, commit),
        )
    }

    fn fetched(repository: &Repository<'_>, tree: &str, past: Past) -> Result<Self> {
        if let Ok(listed) = Self::list(repository, tree, past.clone()) {
            return Ok(listed);
        }
        repository.fetch_files(&[tree])?;
        Self::list(repository, tree, past)
    }

    /// Lists a tree. It asks for each file's size too, so that a missing file causes an error now.
    fn list(repository: &Repository<'_>, tree: &str, past: Past) -> Result<Self> {
        let mut submodules = BTreeMap::new();
        let git = repository.git.clone();
        let mut files = BTreeMap::new();
        for line in git
            .run(&["ls-tree", "-r", "-z", "--long", tree])?
            .split('\0')
        {
            let Some((details, path)) = line.split_once('\t') else {
                continue;
            };
            let (kind, blob) = match details.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "blob", _, "BAD"] => {
                    return Err(git.failure("ls-tree", &format!("{path} is lost")).into());
                }
                ["100755", "blob", blob, _] => (Kind::Program, blob),
                ["120000", "blob", blob, _] => (Kind::Link, blob),
                [_, "blob", blob, _] => (Kind::File, blob),
                [_, "commit", commit, _] => {
                    submodules.insert(safe(path)?, commit.parse()?);
                    continue;
                }
                _ => continue,
            };
            files.insert(safe(path)?, (kind, Content::Blob(0, blob.to_owned())));
        }
        Ok(Self {
            gits: vec![git],
            submodules,
            files,
            past,
        })
    }

    /// Becomes another tree of the same source. What differs is read into memory, so `repository` need not last.
    pub(super) fn change_to(&mut self, repository: &Repository<'_>, tree: &GitId) -> Result<()> {
        let other = Self::list(repository, tree, self.past.clone())?;
        let changed: BTreeSet<_> = self
            .paths_that_differ_in(&other)
            .into_iter()
            .map(str::to_owned)
            .collect();
        self.files.retain(|path, _| !changed.contains(path));
        other.each(
            |path| changed.contains(path),
            |path, kind, content| {
                self.files
                    .insert(path.to_owned(), (kind, Content::Bytes(content.to_vec())));
                Ok(())
            },
        )?;
        self.submodules = other.submodules;
        Ok(())
    }

    /// Puts another tree's files into a folder of this one.
    pub(super) fn graft(&mut self, folder: &str, other: Self) {
        for (path, (kind, mut content)) in other.files {
            if let Content::Blob(repository, _) = &mut content {
                *repository += self.gits.len();
            }
            self.files
                .insert(format!("{folder}/{path}"), (kind, content));
        }
        self.gits.extend(other.gits);
    }

    pub(super) fn paths_that_differ_in<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let all = self.paths().chain(other.paths());
        all.filter(|path| self.files.get(*path) != other.files.get(*path))
            .collect()
    }

    pub(super) fn submodule_that_differs_in<'a>(&'a self, other: &'a Self) -> Option<&'a String> {
        let mut all = self.submodules.keys().chain(other.submodules.keys());
        all.find(|path| self.submodules.get(*path) != other.submodules.get(*path))
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub fn kind(&self, path: &str) -> Option<Kind> {
        self.files.get(path).map(|(kind, _)| *kind)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let bytes = self.bytes(path)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn file_holds(&self, path: &str, text: &str) -> bool {
        let content = self.text(path).ok().flatten();
        content.is_some_and(|content| content.contains(text))
    }

    pub fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match self.files.get(path) {
            Some((_, Content::Blob(repository, blob))) => {
                let git = &self.gits[*repository];
                Ok(Some(git.output(
                    &mut git.command(["cat-file", "blob", blob]),
                    &[],
                )?))
            }
            Some((_, Content::Bytes(bytes))) => Ok(Some(bytes.clone())),
            None => Ok(None),
        }
    }

    pub fn put(&mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let kind = self.kind(path).unwrap_or(Kind::File);
        let content = Content::Bytes(bytes.into());
        self.files.insert(safe(path)?, (kind, content));
        Ok(())
    }

    pub fn remove(&mut self, path: &str) {
        self.files.remove(path);
    }

    /// The files whose paths start with `prefix`, without it.
    pub fn below(self, prefix: &str) -> Self {
        let files = self
            .files
            .into_iter()
            .filter_map(|(path, file)| Some((path.strip_prefix(prefix)?.to_owned(), file)));
        Self {
            files: files.collect(),
            ..self
        }
    }

    /// Visits the wanted files, reading them through one git process for each repository.
    pub fn each(
        &self,
        wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(&str, Kind, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut readers = Vec::new();
        for git in &self.gits {
            readers.push(Blobs::open(git)?);
        }
        for (path, (kind, content)) in self.files.iter().filter(|(path, _)| wanted(path)) {
            match content {
                Content::Bytes(bytes) => visit(path, *kind, bytes)?,
                Content::Blob(repository, blob) => {
                    visit(path, *kind, readers[*repository].read(blob)?)?
                }
            }
        }
        Ok(())
    }
}

fn safe(path: &str) -> Result<String, SourceError> {
    let is_safe = path
        .split('/')
        .all(|step| !matches!(step, "" | "." | ".." | ".git"));
    if is_safe {
        Ok(path.to_owned())
    } else {
        Err(SourceError::UnsafePath(path.to_owned()))
    }
}
