//! The machine that rocbake runs on, read once.

mod distro;
mod gpu;
mod tools;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

pub use distro::{Distro, Need};
pub use gpu::Gpu;
pub use tools::{MissingTools, Tools};

use crate::model::{Location, Sha256};

/// The largest HIP files take about this much to compile.
pub const MEMORY_PER_JOB: u64 = 1536 << 20;

pub struct Host {
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    pub home: PathBuf,
    /// This program, which also serves as the build's helpers.
    pub exe: PathBuf,
    pub today: jiff::civil::Date,
    pub gpus: Vec<Gpu>,
    sysroot: PathBuf,
    header_folders: OnceLock<Vec<PathBuf>>,
}

impl Host {
    pub fn read() -> std::io::Result<Self> {
        let mut host = Self {
            env: std::env::vars_os().collect(),
            cwd: std::env::current_dir().unwrap_or_else(|_| "/".into()),
            home: std::env::home_dir().unwrap_or_else(|| "/".into()),
            exe: std::env::current_exe()?,
            today: jiff::tz::TimeZone::UTC
                .to_datetime(jiff::Timestamp::now())
                .date(),
            gpus: Vec::new(),
            sysroot: "/".into(),
            header_folders: OnceLock::new(),
        };
        let store_variables = ["ROCBAKE_HOME", "XDG_DATA_HOME", "HOME"].map(OsString::from);
        if let Some(value) = store_variables
            .iter()
            .find_map(|name| host.env.get(name))
            .filter(|it| it.to_str().is_none())
        {
            return Err(std::io::Error::other(format!(
                "{} is not UTF-8; set ROCBAKE_HOME to a path that is",
                value.display()
            )));
        }
        host.sysroot = host
            .path_var("ROCBAKE_SYSROOT")
            .unwrap_or_else(|| "/".into());
        host.gpus = gpu::detect(&host);
        Ok(host)
    }

    /// A variable that is set and not empty.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.env
            .get(std::ffi::OsStr::new(name))?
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

    pub fn store_root(&self) -> PathBuf {
        let data = self
            .path_var("XDG_DATA_HOME")
            .unwrap_or_else(|| self.home.join(".local/share"));
        self.path_var("ROCBAKE_HOME")
            .unwrap_or_else(|| data.join("rocbake"))
    }

    /// `path` made absolute against `base`, with `~` expanded and without `.` and leading `..` steps.
    pub fn anchor(&self, base: &Path, path: &Path) -> PathBuf {
        let path = path.to_str().map_or(path, |text| text.trim().as_ref());
        let (mut base, mut rest) = path
            .strip_prefix("~")
            .map_or((base, path), |rest| (&self.home, rest));
        while let (Ok(below), Some(parent)) =
            (rest.strip_prefix(Component::ParentDir), base.parent())
        {
            (base, rest) = (parent, below);
        }
        // Paths go into locks and JSON. One that is not UTF-8 is reported as missing, with its odd bytes marked.
        Path::new(&*base.join(rest).to_string_lossy())
            .components()
            .collect()
    }

    pub fn anchor_location(&self, base: &Path, location: Location) -> Location {
        location
            .as_path()
            .map(|path| self.anchor(base, path).as_path().into())
            .unwrap_or(location)
    }

    /// Where a file that describes the machine is read from.
    pub fn system(&self, path: impl AsRef<Path>) -> PathBuf {
        self.sysroot
            .join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    pub fn read_system(&self, path: impl AsRef<Path>) -> Option<String> {
        std::fs::read_to_string(self.system(path))
            .ok()
            .map(|text| text.trim().to_owned())
    }

    pub fn kernel(&self) -> Option<String> {
        let from_banner = || {
            Some(
                self.read_system("/proc/version")?
                    .split(' ')
                    .nth(2)?
                    .to_owned(),
            )
        };
        self.read_system("/proc/sys/kernel/osrelease")
            .or_else(from_banner)
    }

    /// A line of `/proc/meminfo`, in bytes.
    pub fn memory(&self, key: &str) -> Option<u64> {
        let text = self.read_system("/proc/meminfo")?;
        field(&text, key, ':')?
            .trim_end_matches("kB")
            .trim()
            .parse::<u64>()
            .ok()?
            .checked_mul(1024)
    }

    /// As many jobs as both the cores and the free memory allow.
    pub fn jobs(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let container = self
            .read_system("/sys/fs/cgroup/memory.max")
            .and_then(|limit| limit.parse().ok());
        let memory = self
            .memory("MemAvailable")
            .into_iter()
            .chain(container)
            .min();
        memory
            .map_or(cores, |bytes| cores.min((bytes / MEMORY_PER_JOB) as usize))
            .max(1)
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

/// The value of the first `key<separator>value` line.
pub fn field<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}

/// The paths in a folder, sorted. A folder that cannot be read has none.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// Every file in a folder and in the folders inside it.
pub fn files_below(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.is_file())
}

/// The last part of a path, or nothing where that is not UTF-8.
pub fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}
