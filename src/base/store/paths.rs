//! Where each thing lies in the store.

use std::path::{Path, PathBuf};

use super::{Build, Scratch, Store};
use crate::base::host::{entries, file_name};
use crate::base::types::{BuildId, Location, Name, Sha256, text};

const VARIANTS: &str = "variants";
const SERVICES: &str = "services";
const SECRETS: &str = ".secrets.env";
const START_FAULT: &str = ".fault.json";
const PLACEMENT: &str = ".placement.json";
const PULSE: &str = ".pulse.json";
const LOG_CURSOR: &str = ".cursor";
const LAST_CRASH: &str = ".crash";
const RECORD: &str = ".record.json";
const NOTES: [&str; 6] = [
    START_FAULT,
    PLACEMENT,
    PULSE,
    LOG_CURSOR,
    LAST_CRASH,
    RECORD,
];
const LOCKS: &str = "locks";
const BISECTIONS: &str = "cache/bisect";
pub(super) const RESERVATIONS: &str = ".busy";

/// A folder of the store whose entries come and go one by one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Area {
    Builds,
    Toolchains,
    VulkanSdks,
    Files,
    Downloads,
    Repositories,
    Work,
    /// The kernels that HIP compiles for itself at run time, for each toolchain.
    Comgr,
    Logs,
    /// A note of each hook that is still to run.
    PendingHooks,
    Scratch,
}

impl Area {
    pub const ALL: [Self; 11] = [
        Self::Builds,
        Self::Toolchains,
        Self::VulkanSdks,
        Self::Files,
        Self::Downloads,
        Self::Repositories,
        Self::Work,
        Self::Comgr,
        Self::Logs,
        Self::PendingHooks,
        Self::Scratch,
    ];

    /// Whether `name` has the form that rocbake gives to its own entries in this area.
    fn has_named(self, name: &str) -> bool {
        let hash = match self {
            Self::Scratch => return name.starts_with(Scratch::PREFIX),
            Self::Logs => name.strip_suffix(".log"),
            Self::Repositories => name.rsplit('-').next(),
            Self::Work => name.split('-').next(),
            Self::Builds
            | Self::Toolchains
            | Self::VulkanSdks
            | Self::Comgr
            | Self::Files
            | Self::Downloads
            | Self::PendingHooks => Some(name),
        };
        hash.is_some_and(is_hash)
    }
}

/// Whether a text is a SHA-256 hash, whole or shortened.
fn is_hash(text: &str) -> bool {
    matches!(text.len(), 16 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Store {
    pub fn area(&self, area: Area) -> PathBuf {
        self.root.join(match area {
            Area::Builds => "builds",
            Area::Toolchains => "toolchains",
            Area::VulkanSdks => "cache/vulkan",
            Area::Files => "inputs/files",
            Area::Downloads => "inputs/downloads",
            Area::Repositories => "inputs/git",
            Area::Work => "cache/work",
            Area::Comgr => "cache/comgr",
            Area::Logs => "logs",
            Area::PendingHooks => "owed",
            Area::Scratch => "tmp",
        })
    }

    /// Whether the user has moved an area, and left a link to it.
    pub(super) fn is_elsewhere(&self, area: Area) -> bool {
        let folder = self.area(area);
        super::real_path(&folder) != folder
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

    pub fn state_path(&self) -> PathBuf {
        self.root.join("state.json")
    }

    pub(super) fn spare_room_path(&self) -> PathBuf {
        self.root.join(".room-for-undo")
    }

    pub fn current_path(&self) -> PathBuf {
        self.root.join("current")
    }

    pub fn variant_path(&self, name: &Name) -> PathBuf {
        self.root.join(VARIANTS).join(&**name)
    }

    pub fn services_path(&self) -> PathBuf {
        self.root.join(SERVICES)
    }

    /// The variables that hold a service's keys.
    pub fn secrets_path(&self, service: &Name) -> PathBuf {
        self.services_path().join(format!("{service}{SECRETS}"))
    }

    /// Where a service's unit notes why it did not start the server.
    pub fn start_fault_path(&self, service: &Name) -> PathBuf {
        self.services_path().join(format!("{service}{START_FAULT}"))
    }

    /// Where it is noted which devices hold a running service's models.
    pub fn placement_path(&self, service: &Name) -> PathBuf {
        self.services_path().join(format!("{service}{PLACEMENT}"))
    }

    /// What was last seen of a running service's requests.
    pub fn pulse_path(&self, service: &Name) -> PathBuf {
        self.services_path().join(format!("{service}{PULSE}"))
    }

    /// How far the watch has read a service's log.
    pub fn log_cursor_path(&self, service: &Name) -> PathBuf {
        self.services_path().join(format!("{service}{LOG_CURSOR}"))
    }

    /// The number of the last process whose crash the watch has recorded.
    pub fn last_crash_path(&self, service: &Name) -> PathBuf {
        self.services_path().join(format!("{service}{LAST_CRASH}"))
    }

    /// The builds that a service has run, and its incidents.
    pub fn record_path(&self, service: &Name) -> PathBuf {
        self.services_path().join(format!("{service}{RECORD}"))
    }

    /// All that is noted of a service while it runs. It goes when the service is removed.
    pub fn notes_of(&self, service: &Name) -> [PathBuf; 6] {
        NOTES.map(|end| self.services_path().join(format!("{service}{end}")))
    }

    pub fn toolchain_path(&self, tarball: &Sha256) -> PathBuf {
        self.area(Area::Toolchains).join(tarball.prefix())
    }

    pub fn vulkan_sdk_path(&self, tarball: &Sha256) -> PathBuf {
        self.area(Area::VulkanSdks).join(tarball.prefix())
    }

    /// comgr's cache for the build's toolchain. Each toolchain has its own, since an entry from another ROCm makes HIP
    /// fail and report a lack of memory.
    pub fn comgr_cache_path(&self, build: &Build) -> Option<PathBuf> {
        let toolchain = build.manifest.inputs.toolchain?;
        Some(self.area(Area::Comgr).join(toolchain.prefix()))
    }

    pub fn file_path(&self, content: &Sha256) -> PathBuf {
        self.area(Area::Files).join(content.to_string())
    }

    pub fn download_path(&self, url: &Location) -> PathBuf {
        let key = Sha256::of(url.to_string()).prefix();
        self.area(Area::Downloads).join(key)
    }

    /// Every way to spell one repository's address gives the same hash.
    pub fn repository_path(&self, repo: &Location) -> PathBuf {
        let address = repo.to_string();
        let address = address.trim_end_matches('/').trim_end_matches(".git");
        let key = Sha256::of(address).prefix();
        let name = text::slug(repo.file_name().trim_end_matches(".git"));
        self.area(Area::Repositories)
            .join(format!("{name:.40}-{key}"))
    }

    /// The lock of a built-in recipe.
    pub fn lock_path(&self, name: &Name) -> PathBuf {
        self.root.join(LOCKS).join(format!("{name}.lock"))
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

    /// The GPU code of earlier compiles.
    pub fn kernels_path(&self) -> PathBuf {
        self.root.join("cache/kernels")
    }

    /// What the gates have measured of good builds.
    pub fn figures_path(&self) -> PathBuf {
        self.root.join("cache/figures.json")
    }

    pub fn proven_path(&self) -> PathBuf {
        self.root.join("cache/proven.json")
    }

    /// This exists while a timer's night runs, and after one that was killed.
    pub fn night_under_way_path(&self) -> PathBuf {
        self.root.join("cache/night-under-way")
    }

    pub fn last_tuning_path(&self) -> PathBuf {
        self.root.join("cache/last-tuning.json")
    }

    pub fn last_troubleshooting_path(&self) -> PathBuf {
        self.root.join("cache/last-troubleshooting.json")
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
            .join(BISECTIONS)
            .join(format!("{}.json", key.prefix()))
    }

    /// What a build's `rocm` link holds. Within the store it is relative, so that the store can be moved.
    pub fn link_to_toolchain(&self, root: &Path) -> PathBuf {
        // A scratch folder lies as deep in the store as a build, so one link serves both.
        match root.strip_prefix(&self.root) {
            Ok(below) if !self.is_elsewhere(Area::Builds) => Path::new("../..").join(below),
            _ => root.to_owned(),
        }
    }

    pub fn own_locks(&self) -> impl Iterator<Item = PathBuf> {
        entries(&self.root.join(LOCKS))
            .into_iter()
            .filter(|path| file_name(path).ends_with(".lock"))
    }

    /// The builds that the stable paths lead to.
    pub fn linked_builds(&self) -> impl Iterator<Item = PathBuf> {
        let mut links = entries(&self.root.join(VARIANTS));
        links.push(self.current_path());
        links.into_iter().filter_map(|link| {
            let target = link.read_link().ok()?;
            Some(self.area(Area::Builds).join(target.file_name()?))
        })
    }

    /// All that rocbake has made here, with the stable paths first. The folder may hold the user's own files too.
    pub fn belongings(&self) -> Vec<PathBuf> {
        let mut links = entries(&self.root.join(VARIANTS));
        links.push(self.current_path());
        let mut paths = Vec::new();
        for link in links.into_iter().filter(|link| link.is_symlink()) {
            paths.extend([Self::env_file(&link), link]);
        }
        paths.extend([
            self.state_path(),
            self.spare_room_path(),
            self.nights_path(),
            self.compile_cache_path(),
            self.kernels_path(),
            self.figures_path(),
            self.proven_path(),
            self.night_under_way_path(),
            self.last_tuning_path(),
            self.last_troubleshooting_path(),
        ]);
        paths.extend([BISECTIONS, RESERVATIONS].map(|name| self.root.join(name)));
        paths.extend(self.own_locks());
        for path in entries(&self.services_path()) {
            let mut ends = NOTES.iter().chain(&[SECRETS]);
            if ends.any(|end| file_name(&path).ends_with(end)) {
                paths.push(path);
            }
        }
        for area in Area::ALL {
            let is_own = |path: &PathBuf| {
                area.has_named(file_name(path)) || Area::Scratch.has_named(file_name(path))
            };
            paths.extend(entries(&self.area(area)).into_iter().filter(is_own));
        }
        paths.retain(|path| path.symlink_metadata().is_ok());
        paths
    }

    /// Removes those of its folders that are empty, and then itself if nothing else is in it.
    pub fn remove_empty_folders(&self) {
        let mut folders = Area::ALL.map(|area| self.area(area)).to_vec();
        folders.extend([VARIANTS, SERVICES, LOCKS].map(|name| self.root.join(name)));
        for folder in &folders {
            for inner in folder
                .ancestors()
                .take_while(|path| path.starts_with(&self.root))
            {
                // This fails for a folder that holds anything.
                let _ = std::fs::remove_dir(inner);
            }
        }
    }

    /// The log of the build that failed last.
    pub fn last_failure(&self) -> Option<PathBuf> {
        let written = |log: &PathBuf| log.metadata().ok()?.modified().ok();
        self.contents(Area::Logs).into_iter().max_by_key(written)
    }
}
