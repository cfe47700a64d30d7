//! The machine that rocbake runs on, read once.

mod boot;
mod detect;
mod distro;
mod drivers;
mod files;
mod gpu;
mod need;
mod network;
mod pci;
mod probe;
mod tools;
mod vulkan;
mod wsl;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

pub use distro::{Distro, Upkeep};
pub use drivers::Drivers;
pub use files::{entries, field, file_name, files_below, leads_through, stamp};
pub use gpu::Gpu;
pub use need::Need;
pub use probe::system_library;
pub use tools::{MissingTools, Tools};

use crate::base::types::{FileChoice, Location, ModelChoice, Sha256};

/// The largest HIP files take about this much to compile.
pub const MEMORY_PER_JOB: u64 = 1536 << 20;

pub struct Host {
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    pub home: PathBuf,
    /// Where this program is installed.
    pub program: PathBuf,
    /// This very program, even after an upgrade has replaced its file. It also serves as the build's helpers.
    pub exe: PathBuf,
    pub today: jiff::civil::Date,
    gpus: OnceLock<gpu::Found>,
    sysroot: PathBuf,
    header_folders: OnceLock<Vec<PathBuf>>,
}

/// Every date in the store is in UTC.
pub fn day_of(time: jiff::Timestamp) -> jiff::civil::Date {
    jiff::tz::TimeZone::UTC.to_datetime(time).date()
}

impl Host {
    pub fn read() -> std::io::Result<Self> {
        let mut host = Self {
            env: std::env::vars_os().collect(),
            cwd: std::env::current_dir().unwrap_or_else(|_| "/".into()),
            home: std::env::home_dir().unwrap_or_else(|| "/".into()),
            program: std::env::current_exe()?,
            exe: fs_err::canonicalize("/proc/self")?.join("exe"),
            today: day_of(jiff::Timestamp::now()),
            gpus: OnceLock::new(),
            sysroot: "/".into(),
            header_folders: OnceLock::new(),
        };
        host.require_utf8_store()?;
        if let Some(sysroot) = host.path_var("ROCBAKE_SYSROOT") {
            host.sysroot = sysroot;
        }
        Ok(host)
    }

    /// [`Self::var`] passes over a value that is not UTF-8, which would put the store somewhere else in silence.
    fn require_utf8_store(&self) -> std::io::Result<()> {
        let names = ["ROCBAKE_HOME", "XDG_DATA_HOME", "HOME"];
        let deciding = names.iter().find_map(|name| self.env.get(OsStr::new(name)));
        if let Some(value) = deciding
            && value.to_str().is_none()
        {
            let message = format!(
                "{} is not UTF-8; set ROCBAKE_HOME to a path that is",
                value.display()
            );
            return Err(std::io::Error::other(message));
        }
        Ok(())
    }

    /// A variable that is set and not empty.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.env
            .get(OsStr::new(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    pub fn path_var(&self, name: &str) -> Option<PathBuf> {
        self.var(name)
            .map(|value| self.anchor(&self.cwd, value.as_ref()))
    }

    pub fn config_home(&self) -> PathBuf {
        self.path_var("XDG_CONFIG_HOME")
            .unwrap_or_else(|| self.home.join(".config"))
    }

    pub fn data_home(&self) -> PathBuf {
        self.path_var("XDG_DATA_HOME")
            .unwrap_or_else(|| self.home.join(".local/share"))
    }

    pub fn store_root(&self) -> PathBuf {
        self.path_var("ROCBAKE_HOME")
            .unwrap_or_else(|| self.data_home().join("rocbake"))
    }

    /// `path` made absolute against `base`, with `~` expanded and without `.` and leading `..` steps.
    pub fn anchor(&self, base: &Path, path: &Path) -> PathBuf {
        let path = path.to_str().map_or(path, |text| text.trim().as_ref());
        let mut base = base;
        let mut rest = path;
        if let Ok(below_home) = path.strip_prefix("~") {
            base = &self.home;
            rest = below_home;
        }
        while let Ok(below) = rest.strip_prefix(Component::ParentDir)
            && let Some(parent) = base.parent()
        {
            base = parent;
            rest = below;
        }
        // Paths go into locks and JSON. One that is not UTF-8 is reported as missing, with its odd bytes marked.
        Path::new(&*base.join(rest).to_string_lossy())
            .components()
            .collect()
    }

    pub fn anchor_location(&self, base: &Path, location: Location) -> Location {
        match location.as_path() {
            Some(path) => self.anchor(base, path).as_path().into(),
            None => location,
        }
    }

    /// Makes a model's path absolute. `OWNER/REPO` counts as a path if `OWNER` is a folder here, so that a missing
    /// local folder is not looked for on the hub.
    pub fn anchor_model(&self, base: &Path, choice: ModelChoice) -> ModelChoice {
        let path = match &choice {
            ModelChoice::Path(path) => path.clone(),
            ModelChoice::Hub(name) => {
                let owner = name.repo.split('/').next().unwrap_or_default();
                if name.file != FileChoice::Default || !base.join(owner).is_dir() {
                    return choice;
                }
                name.repo.clone().into()
            }
        };
        ModelChoice::Path(self.anchor(base, &path))
    }

    /// Where a file that describes the machine is read from.
    pub fn system(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.sysroot.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn read_system(&self, path: impl AsRef<Path>) -> Option<String> {
        let text = std::fs::read_to_string(self.system(path)).ok()?;
        Some(text.trim().to_owned())
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.system(path).exists()
    }

    pub fn is_container(&self) -> bool {
        self.has_file("/run/.containerenv") || self.has_file("/.dockerenv")
    }

    pub fn kernel(&self) -> Option<String> {
        self.read_system("/proc/sys/kernel/osrelease")
    }

    /// A line of `/proc/meminfo`, in bytes.
    pub fn memory(&self, key: &str) -> Option<u64> {
        let text = self.read_system("/proc/meminfo")?;
        let amount = field(&text, key, ':')?.trim_end_matches("kB");
        let kibibytes: u64 = amount.trim().parse().ok()?;
        kibibytes.checked_mul(1024)
    }

    /// As many jobs as both the cores and the free memory allow.
    pub fn jobs(&self) -> usize {
        let mut jobs = std::thread::available_parallelism().map_or(1, usize::from);
        let limits = [self.memory("MemAvailable"), self.container_memory()];
        for bytes in limits.into_iter().flatten() {
            jobs = jobs.min((bytes / MEMORY_PER_JOB) as usize);
        }
        jobs.max(1)
    }

    fn container_memory(&self) -> Option<u64> {
        self.read_system("/sys/fs/cgroup/memory.max")?.parse().ok()
    }

    /// What `-march=native` depends on. Flags that a kernel or microcode update adds are left out.
    pub fn cpu(&self) -> String {
        const INSTRUCTIONS: [&str; 12] = [
            "sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "adx", "aes", "vaes", "gfni", "sha",
        ];
        let text = self.read_system("/proc/cpuinfo").unwrap_or_default();
        let value = |key| field(&text, key, ':').unwrap_or_default();
        let flags = value("flags")
            .split(' ')
            .filter(|flag| INSTRUCTIONS.iter().any(|set| flag.starts_with(set)));
        let features = Sha256::of(flags.collect::<Vec<_>>().join(" ")).prefix();
        format!(
            "{} family {} model {}, features {features}",
            value("vendor_id"),
            value("cpu family"),
            value("model")
        )
    }
}
