//! Published builds, and how a user names one.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Area, Format, State, Store, StoreError, read_versioned, replace_link};
use crate::base::error::Result;
use crate::base::host::file_name;
use crate::base::types::{BuildId, Manifest, Name, Sha256, text};

#[derive(Debug, Clone)]
pub struct Build {
    pub path: PathBuf,
    /// The variant through which it was reached. Several can share one build.
    pub variant: Name,
    pub manifest: Manifest,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    CompiledHere,
    /// Another machine compiled it. Its ROCm can only run programs, and its source is not here.
    Publisher,
}

impl Build {
    pub const MANIFEST: &str = "manifest.json";
    /// The folder of licences. Only a build from a publisher has one, since the store lacks its source, so the folder
    /// also marks such a build.
    pub const LICENCES: &str = "licenses";

    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = path.join(Self::MANIFEST);
        let Some(manifest) = read_manifest(&file)? else {
            return Ok(None);
        };
        if path.file_name().is_some_and(|name| *name != *manifest.id) {
            let reason = format!("it is the manifest of another build, {}", manifest.id);
            return Err(StoreError::Damaged { path: file, reason }.into());
        }
        let origin = if path.join(Self::LICENCES).exists() {
            Origin::Publisher
        } else {
            Origin::CompiledHere
        };
        Ok(Some(Self {
            path: path.to_owned(),
            variant: manifest.variant.clone(),
            manifest,
            origin,
        }))
    }

    pub fn id(&self) -> &BuildId {
        &self.manifest.id
    }

    pub fn bin(&self) -> PathBuf {
        self.path.join("bin")
    }

    /// The link to its ROCm. A build without HIP has none.
    pub fn rocm(&self) -> Option<PathBuf> {
        self.manifest
            .recipe
            .has_hip()
            .then(|| self.path.join("rocm"))
    }

    /// The first of its files that is missing or changed.
    ///
    /// The manifest is written last, so only a file that was touched after it has to be read. `verify` reads them all.
    pub fn damaged_file(&self) -> Option<&str> {
        let finished = last_change(&self.path.join(Self::MANIFEST));
        let is_whole = |name: &str, expected: &str| {
            let path = self.bin().join(name);
            let is_untouched = last_change(&path).is_some_and(|change| Some(change) < finished);
            is_untouched || describe(&path).is_ok_and(|content| content == expected)
        };
        let mut files = self.manifest.files.iter();
        let (name, _) = files.find(|(name, expected)| !is_whole(name, expected))?;
        Some(name)
    }

    /// Touches the build's folder, so that `gc` sees that it is still wanted. A failure, as in another user's
    /// store, is no error.
    pub fn note_use(&self) {
        let now = std::time::SystemTime::now();
        let _ = std::fs::File::open(&self.path).and_then(|folder| folder.set_modified(now));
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

/// Reads a manifest, if it exists, and refuses one that does not match its own id.
pub fn read_manifest(path: &Path) -> Result<Option<Manifest>> {
    let manifest: Option<Manifest> = read_versioned(path, Format::Json)?;
    if let Some(part) = manifest.as_ref().and_then(Manifest::contradiction) {
        let reason = format!("its id does not match its {part}");
        return Err(StoreError::Damaged {
            path: path.to_owned(),
            reason,
        }
        .into());
    }
    Ok(manifest)
}

/// The kernel's own time of a file's last change, which no program can set.
fn last_change(path: &Path) -> Option<(i64, i64)> {
    let metadata = path.symlink_metadata().ok()?;
    Some((metadata.ctime(), metadata.ctime_nsec()))
}

/// What a manifest says of one file.
fn describe(path: &Path) -> std::io::Result<String> {
    if path.is_symlink() {
        return Ok(format!("-> {}", fs_err::read_link(path)?.display()));
    }
    Ok(Sha256::of_reader(fs_err::File::open(path)?)?.to_string())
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
        let name = path.strip_prefix(bin).unwrap_or(path);
        files.insert(name.to_string_lossy().into_owned(), describe(path)?);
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

    /// Points a build at its ROCm again, if either has been moved.
    pub fn link_rocm(&self, build: &Build, root: &Path) -> Result<()> {
        if let Some(link) = build.rocm()
            && link.canonicalize().ok() != root.canonicalize().ok()
        {
            let _reservation = self.reserve_state()?;
            replace_link(&link, &self.link_to_toolchain(root))?;
        }
        Ok(())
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

    /// The build that a variant, its unique part, an id or the start of an id names. Without a name, the current one.
    pub fn find_build(&self, name: Option<&str>) -> Result<Build> {
        let typed = name.unwrap_or("current");
        if let Some(build) = self.lookup_build(typed)? {
            return Ok(build);
        }
        let state = self.state()?;
        let is_built = |name: &Name| state.head_of(name).is_some();
        match state.variant_with_part(typed, is_built)? {
            Some(name) => self.find_build(Some(name)),
            None => Err(no_such_build(&state, typed).into()),
        }
    }

    /// The id that starts with `typed`. The build is not leased, so that `gc` can still remove it.
    pub fn find_id(&self, state: &State, typed: &str) -> Result<BuildId> {
        match self.build_starting_with(typed)? {
            Some(build) => Ok(build.manifest.id),
            None => Err(no_such_build(state, typed).into()),
        }
    }

    /// The variant that a name or an id stands for. Its newest build need not be sound.
    pub fn find_variant(&self, typed: &str) -> Result<Name> {
        match self.state()?.variant(typed) {
            Some((name, _)) => Ok(name.clone()),
            None => Ok(self.find_build(Some(typed))?.variant),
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

fn built_variants(state: &State) -> impl Iterator<Item = &str> {
    let built = state
        .variants
        .iter()
        .filter(|(_, variant)| variant.head().is_some());
    built.map(|(name, _)| &**name)
}

impl State {
    /// The one variant whose name has this part, such as `rocwmma` or `pr-101`, among those that `counts` accepts.
    pub fn variant_with_part(
        &self,
        part: &str,
        counts: impl Fn(&Name) -> bool,
    ) -> Result<Option<&Name>> {
        let is_trial = |name: &Name| self.variants[name].selection.trial.is_some();
        let mut matching: Vec<_> = self
            .variants
            .keys()
            .filter(|name| counts(name) && has_part(name, part))
            .collect();
        // A trial's name contains its parent's, so prefer the parent. A trial is found by the part that only it has.
        if !matching.iter().all(|name| is_trial(name)) {
            matching.retain(|name| !is_trial(name));
        }
        if matching.len() > 1 {
            return Err(StoreError::SeveralVariants {
                part: part.to_owned(),
                names: text::join(matching, ", "),
            }
            .into());
        }
        Ok(matching.pop())
    }
}

/// Whether `typed` is a part of `name`. The hash at the end of a trial's name may be left out.
fn has_part(name: &str, typed: &str) -> bool {
    let typed = typed.trim_start_matches(['+', '@']);
    let is_hash = |text: &str| text.len() == 6 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.split(['+', '@']).any(|part| {
        part == typed
            || part
                .rsplit_once('-')
                .is_some_and(|(words, end)| words == typed && is_hash(end))
    })
}

fn no_such_build(state: &State, typed: &str) -> StoreError {
    let is_a_bundle = typed.contains('/') || typed.ends_with("gz");
    let hint = if is_a_bundle {
        "a bundle runs by itself; to serve and upgrade another machine's builds, `rocbake publish` them there and `rocbake follow` them here".into()
    } else {
        text::suggest(
            typed,
            built_variants(state),
            "`rocbake list` shows the builds",
        )
    };
    StoreError::NoSuchBuild {
        name: typed.to_owned(),
        hint,
    }
}
