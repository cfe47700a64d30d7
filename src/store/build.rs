//! Published builds, and how a user names one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Area, Format, Store, StoreError, read_versioned};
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
        self.rocm().exists()
            && self
                .manifest
                .files
                .keys()
                .all(|name| self.bin().join(name).symlink_metadata().is_ok())
    }

    pub fn program(&self, name: &str) -> Option<PathBuf> {
        self.manifest
            .files
            .contains_key(name)
            .then(|| self.bin().join(name))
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
        let content = match entry.file_type() {
            kind if kind.is_dir() => continue,
            kind if kind.is_symlink() => {
                format!("-> {}", fs_err::read_link(entry.path())?.display())
            }
            _ => Sha256::of_reader(fs_err::File::open(entry.path())?)?.to_string(),
        };
        files.insert(
            entry
                .path()
                .strip_prefix(bin)
                .unwrap_or(entry.path())
                .to_string_lossy()
                .into_owned(),
            content,
        );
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
        if let Some(build) = self.lookup_build(name)? {
            return Ok(build);
        }
        let state = self.state()?;
        let built = state
            .variants
            .iter()
            .filter(|(_, variant)| variant.head().is_some());
        let hint = text::suggest(
            name,
            built.map(|(name, _)| &**name),
            "`rocbake list` shows the builds",
        );
        Err(StoreError::NoSuchBuild {
            name: name.to_owned(),
            hint,
        }
        .into())
    }

    /// Like [`Self::find_build`], but a name that stands for no build is no error.
    pub fn lookup_build(&self, name: &str) -> Result<Option<Build>> {
        let state = self.state()?;
        let existing = |id: &BuildId, variant| match self.build(id, variant)? {
            Some(build) => Ok(Some(build)),
            None => Err(StoreError::Removed(id.clone()).into()),
        };
        if name == "current" {
            let current = state.current.as_ref().ok_or(StoreError::NoCurrent)?;
            return existing(&current.id, &current.variant);
        }
        if let Some((name, variant)) = state.variant(name)
            && let Some(head) = variant.head()
        {
            return existing(&head.id, name);
        }
        let mut matching = self.contents(Area::Builds);
        matching.retain(|path| !name.is_empty() && file_name(path).starts_with(name));
        if matching.len() > 1 {
            return Err(StoreError::Ambiguous(name.to_owned()).into());
        }
        let Some(path) = matching.first() else {
            return Ok(None);
        };
        let Some(build) = Build::open(path)? else {
            return Ok(None);
        };
        existing(build.id(), &build.variant)
    }
}
