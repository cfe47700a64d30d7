//! The folder that holds everything rocbake makes. docs/architecture.md draws it.

mod build;
mod files;
mod sharing;
mod state;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use build::{Build, hash_files};
pub use files::{Format, disk_usage, read_versioned, remove, replace_link, write_atomically};
pub use sharing::{Reservation, Scratch};
pub use state::{Activation, Entry, Rejected, State, VariantState};

use crate::error::{Blame, Problem, Result};
use crate::host::{entries, file_name};
use crate::model::{BuildId, Location, Name, Sha256, text};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum StoreError {
    #[error("{} has format {found}, and this rocbake knows only format {}", path.display(), crate::model::FORMAT)]
    #[diagnostic(help("install a newer rocbake; the file was not changed"))]
    TooNew { path: PathBuf, found: u64 },

    #[error("{} cannot be read: {reason}", path.display())]
    #[diagnostic(help("restore it from a backup or move it away; the file was not changed"))]
    Damaged { path: PathBuf, reason: String },

    #[error("there is no current build yet")]
    #[diagnostic(help("run `rocbake build`"))]
    NoCurrent,

    #[error("there is no build or variant `{name}`")]
    #[diagnostic(help("{hint}"))]
    NoSuchBuild { name: String, hint: String },

    #[error("more than one build's id starts with `{0}`")]
    #[diagnostic(help("type more of the id; `rocbake list` shows them"))]
    Ambiguous(String),

    #[error("build {0} has been removed from the store")]
    #[diagnostic(help("`rocbake build` makes it again"))]
    Removed(BuildId),

    #[error("{what} needs about {} of disk, and {} has {} free",
        indicatif::HumanBytes(*needed), root.display(), indicatif::HumanBytes(*free))]
    #[diagnostic(help(
        "free some space (`rocbake gc` removes what nothing needs), or set ROCBAKE_HOME to a larger disk"
    ))]
    NoRoom {
        what: String,
        root: PathBuf,
        needed: u64,
        free: u64,
    },

    #[error("CMake cannot build in {}", .0.display())]
    #[diagnostic(help("set ROCBAKE_HOME to a path without any of {UNUSABLE}"))]
    UnusablePath(PathBuf),
}

impl Problem for StoreError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoSuchBuild { .. } | Self::Ambiguous { .. } | Self::UnusablePath { .. } => {
                Blame::Call
            }
            Self::TooNew { .. }
            | Self::Damaged { .. }
            | Self::NoCurrent { .. }
            | Self::Removed { .. }
            | Self::NoRoom { .. } => Blame::Machine,
        }
    }
}

/// Characters that CMake's lists, PATH or the quoting of compiler flags cannot carry.
const UNUSABLE: &str = r#";:"$`\"#;

/// A folder of the store whose entries come and go one by one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Area {
    Builds,
    Toolchains,
    Files,
    Downloads,
    Repositories,
    Work,
    /// The kernels that HIP compiles for itself at run time, for each toolchain.
    Comgr,
    Logs,
    Scratch,
}

impl Area {
    /// Whether rocbake gives such a name to an entry here.
    fn has_named(self, name: &str) -> bool {
        let hash = match self {
            Self::Scratch => return name.starts_with(Scratch::PREFIX),
            Self::Logs => name.strip_suffix(".log"),
            Self::Repositories => name.rsplit('-').next(),
            Self::Work => name.split('-').next(),
            Self::Builds | Self::Toolchains | Self::Comgr | Self::Files | Self::Downloads => {
                Some(name)
            }
        };
        hash.is_some_and(|hash| {
            matches!(hash.len(), 16 | 64) && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }
}

pub struct Store {
    root: PathBuf,
    leases: Mutex<BTreeMap<PathBuf, std::fs::File>>,
}

impl Store {
    const VARIANTS: &str = "variants";
    const LOCKS: &str = "locks";

    /// Nothing is created until something is stored.
    pub fn new(root: &Path) -> Self {
        // Compilers and /proc report real paths, so links are resolved as far as the path exists.
        let real = root.ancestors().find_map(|part| {
            Some(
                part.canonicalize()
                    .ok()?
                    .join(root.strip_prefix(part).ok()?),
            )
        });
        Self {
            root: real.as_deref().unwrap_or(root).components().collect(),
            leases: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn area(&self, area: Area) -> PathBuf {
        self.root.join(match area {
            Area::Builds => "builds",
            Area::Toolchains => "toolchains",
            Area::Files => "inputs/files",
            Area::Downloads => "inputs/downloads",
            Area::Repositories => "inputs/git",
            Area::Work => "cache/work",
            Area::Comgr => "cache/comgr",
            Area::Logs => "logs",
            Area::Scratch => "tmp",
        })
    }

    /// What rocbake has put in an area. A store may be a folder that had its own `tmp` or `logs` before.
    pub fn contents(&self, area: Area) -> Vec<PathBuf> {
        entries(&self.area(area))
            .into_iter()
            .filter(|path| area.has_named(file_name(path)))
            .collect()
    }

    pub fn build_path(&self, id: &BuildId) -> PathBuf {
        self.area(Area::Builds).join(&**id)
    }

    pub fn current_path(&self) -> PathBuf {
        self.root.join("current")
    }

    pub fn variant_path(&self, name: &Name) -> PathBuf {
        self.root.join(Self::VARIANTS).join(&**name)
    }

    pub fn toolchain_path(&self, tarball: &Sha256) -> PathBuf {
        self.area(Area::Toolchains).join(tarball.prefix())
    }

    /// An entry that another ROCm left in a shared cache makes HIP fail, and report that as a lack of memory.
    pub fn comgr_cache_path(&self, toolchain: &Sha256) -> PathBuf {
        self.area(Area::Comgr).join(toolchain.prefix())
    }

    pub fn file_path(&self, content: &Sha256) -> PathBuf {
        self.area(Area::Files).join(content.to_string())
    }

    pub fn download_path(&self, url: &Location) -> PathBuf {
        self.area(Area::Downloads)
            .join(Sha256::of(url.to_string()).prefix())
    }

    pub fn repository_path(&self, repo: &Location) -> PathBuf {
        let address = repo.to_string();
        let key = Sha256::of(address.trim_end_matches('/').trim_end_matches(".git")).prefix();
        self.area(Area::Repositories).join(format!(
            "{:.40}-{key}",
            text::slug(repo.file_name().trim_end_matches(".git"))
        ))
    }

    /// The lock of a built-in recipe.
    pub fn lock_path(&self, name: &Name) -> PathBuf {
        self.root.join(Self::LOCKS).join(format!("{name}.lock"))
    }

    pub fn trial_lock_path(&self, name: &Name) -> PathBuf {
        self.lock_path(name).with_extension("trial.lock")
    }

    pub fn work_path(&self, name: &str) -> PathBuf {
        self.area(Area::Work).join(name)
    }

    pub fn compile_cache_path(&self) -> PathBuf {
        self.root.join("cache/ccache")
    }

    /// Where the log of a failed build is kept.
    pub fn log_path(&self, id: &BuildId) -> PathBuf {
        self.area(Area::Logs).join(format!("{id}.log"))
    }

    pub fn nights_path(&self) -> PathBuf {
        self.root.join("nightly.jsonl")
    }

    /// Where an interrupted bisection keeps what it has found.
    pub fn bisection_path(&self, key: &Sha256) -> PathBuf {
        self.root
            .join(format!("cache/bisect/{}.json", key.prefix()))
    }

    /// What a build's `rocm` link holds. Within the store it is relative, so that the store can be moved.
    pub fn link_to_toolchain(&self, root: &Path) -> PathBuf {
        // A scratch folder lies as deep in the store as a build, so one link serves both.
        match root.strip_prefix(&self.root) {
            Ok(below) => Path::new("../..").join(below),
            Err(_) => root.to_owned(),
        }
    }

    pub fn own_locks(&self) -> impl Iterator<Item = PathBuf> {
        entries(&self.root.join(Self::LOCKS))
            .into_iter()
            .filter(|path| file_name(path).ends_with(".lock"))
    }

    /// The builds that the stable paths lead to.
    pub fn linked_builds(&self) -> impl Iterator<Item = PathBuf> {
        let links = entries(&self.root.join(Self::VARIANTS))
            .into_iter()
            .chain([self.current_path()]);
        links.filter_map(|link| {
            Some(
                self.area(Area::Builds)
                    .join(link.read_link().ok()?.file_name()?),
            )
        })
    }

    pub fn last_failure(&self) -> Option<PathBuf> {
        let logs = self.contents(Area::Logs);
        logs.into_iter()
            .max_by_key(|log| log.metadata().and_then(|file| file.modified()).ok())
    }

    pub fn free_space(&self) -> Option<u64> {
        let disk = self
            .root
            .ancestors()
            .find_map(|part| rustix::fs::statvfs(part).ok())?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub fn require_room(&self, what: &str, needed: u64) -> Result<()> {
        match self.free_space() {
            Some(free) if free < needed => Err(StoreError::NoRoom {
                what: what.to_owned(),
                root: self.root.clone(),
                needed,
                free,
            }
            .into()),
            _ => Ok(()),
        }
    }

    pub fn require_usable_path(&self) -> Result<()> {
        let is_usable =
            |path: &str| !path.contains(|c: char| c.is_control() || UNUSABLE.contains(c));
        if self.root.to_str().is_some_and(is_usable) {
            Ok(())
        } else {
            Err(StoreError::UnusablePath(self.root.clone()).into())
        }
    }
}
