//! Published builds, and how a user names one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Area, Format, State, Store, StoreError, read_versioned};
use crate::error::Result;
use crate::host::file_name;
use crate::model::{BuildId, Manifest, Name, Sha256, text};

#[derive(Debug, Clone)]
pub struct Build {
    pub path: PathBuf,
    /// The variant through which it was reached. Several can share one build.
    pub variant: Name,
    pub manifest: Manifest,
}

impl Build {
    pub const MANIFEST: &str = "manifest.json";

    pub fn open(path: &Path) -> Result<Option<Self>> {
        let manifest: Option<Manifest> = read_versioned(&path.join(Self::MANIFEST), Format::Json)?;
        Ok(manifest.map(|manifest| Self {
            path: path.to_owned(),
            variant: manifest.variant.clone(),
            manifest,
        }))
    }

    pub fn id(&self) -> &BuildId {
        &self.manifest.id
    }

    pub fn bin(&self) -> PathBuf {
        self.path.join("bin")
    }

    pub fn rocm(&self) -> PathBuf {
        self.path.join("rocm")
    }

    /// Whether none of its files has been deleted. `verify` looks inside them.
    pub fn is_whole(&self) -> bool {
        let bin = self.bin();
        let is_there = |name: &String| bin.join(name).symlink_metadata().is_ok();
        self.rocm().exists() && self.manifest.files.keys().all(is_there)
    }

    pub fn program(&self, name: &str) -> Option<PathBuf> {
        if !self.manifest.files.contains_key(name) {
            return None;
        }
        Some(self.bin().join(name))
    }

    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.manifest
            .files
            .keys()
            .map(String::as_str)
            .filter(|name| !name.contains(['.', '/']))
    }
}

/// The manifest's `files` for a `bin` folder.
pub fn hash_files(bin: &Path) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in walkdir::WalkDir::new(bin) {
        let entry = entry?;
        if entry.file_type().is_dir() {
            continue;
        }
        let path = entry.path();
        let content = if entry.file_type().is_symlink() {
            format!("-> {}", fs_err::read_link(path)?.display())
        } else {
            Sha256::of_reader(fs_err::File::open(path)?)?.to_string()
        };
        let name = path.strip_prefix(bin).unwrap_or(path);
        files.insert(name.to_string_lossy().into_owned(), content);
    }
    Ok(files)
}

impl Store {
    /// A build, leased along with its toolchain.
    pub fn build(&self, id: &BuildId, variant: &Name) -> Result<Option<Build>> {
        let path = self.build_path(id);
        if !self.lease(&path) {
            return Ok(None);
        }
        self.lease(&path.join("rocm"));
        Ok(Build::open(&path)?.map(|build| Build {
            variant: variant.clone(),
            ..build
        }))
    }

    /// The same as [`Self::build`], for a build that ought to be there.
    pub fn require_build(&self, id: &BuildId, variant: &Name) -> Result<Build> {
        let build = self.build(id, variant)?;
        build.ok_or_else(|| StoreError::Removed(id.clone()).into())
    }

    /// Every build whose manifest can be read, oldest first.
    pub fn builds(&self) -> Vec<Build> {
        let folders = self.contents(Area::Builds);
        let mut builds: Vec<_> = folders
            .iter()
            .filter_map(|path| Build::open(path).ok()?)
            .collect();
        builds.sort_by_key(|build| build.manifest.created);
        builds
    }

    /// The build that a variant, an id or the start of an id names. Without a name, the current one.
    pub fn find_build(&self, name: Option<&str>) -> Result<Build> {
        let name = name.unwrap_or("current");
        match self.lookup_build(name)? {
            Some(build) => Ok(build),
            None => Err(no_such_build(&self.state()?, name).into()),
        }
    }

    /// Like [`Self::find_build`], but a name that stands for no build is no error.
    pub fn lookup_build(&self, name: &str) -> Result<Option<Build>> {
        let state = self.state()?;
        if name == "current" {
            let current = state.current.as_ref().ok_or(StoreError::NoCurrent)?;
            return self.require_build(&current.id, &current.variant).map(Some);
        }
        if let Some((name, variant)) = state.variant(name)
            && let Some(head) = variant.head()
        {
            return self.require_build(&head.id, name).map(Some);
        }
        match self.build_starting_with(name)? {
            Some(build) => self.require_build(build.id(), &build.variant).map(Some),
            None => Ok(None),
        }
    }

    fn build_starting_with(&self, start: &str) -> Result<Option<Build>> {
        if start.is_empty() {
            return Ok(None);
        }
        let mut matching = self.contents(Area::Builds);
        matching.retain(|path| file_name(path).starts_with(start));
        match matching.as_slice() {
            [] => Ok(None),
            [path] => Build::open(path),
            _ => Err(StoreError::Ambiguous(start.to_owned()).into()),
        }
    }
}

fn no_such_build(state: &State, typed: &str) -> StoreError {
    let built = state
        .variants
        .iter()
        .filter(|(_, variant)| variant.head().is_some())
        .map(|(name, _)| &**name);
    StoreError::NoSuchBuild {
        name: typed.to_owned(),
        hint: text::suggest(typed, built, "`rocbake list` shows the builds"),
    }
}
