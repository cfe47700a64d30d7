//! config.toml: what belongs to the machine, and never changes what is built.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use crate::base::document::{Document, OneOrMany};
use crate::base::error::Result;
use crate::base::fetch::DownloadConfig;
use crate::base::flags::ServerArgs;
use crate::base::host::Host;
use crate::base::types::{
    Check, Invalid, Location, Settings, SourceRequest, Value, VariableName, checked_string,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub jobs: Option<NonZeroUsize>,
    /// Whether to unpack even the parts of ROCm that llama.cpp never needs.
    pub whole_rocm: bool,
    pub mirrors: Mirrors,
    pub cache: Cache,
    pub download: DownloadConfig,
    pub service: ServiceConfig,
    env: BTreeMap<VariableName, Value>,
    check: Check,
    /// `[env]` and `[check]`, for every variant. A recipe's keys go on top.
    #[serde(skip)]
    pub settings: Settings,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceConfig {
    /// For how many seconds a stop waits for the answers in flight.
    wait_for_answers: u32,
    /// Whether `rocbake watch` looks after the services.
    pub watch: bool,
    /// After how many seconds without progress a server is stuck.
    stuck_after: NonZeroU32,
    /// How many seconds a server must have had no request before a timer's night may stop it.
    quiet_for: u32,
}

impl ServiceConfig {
    pub fn wait_for_answers(&self) -> Duration {
        Duration::from_secs(self.wait_for_answers.into())
    }

    pub fn stuck_after(&self) -> Duration {
        Duration::from_secs(self.stuck_after.get().into())
    }

    pub fn quiet_for(&self) -> Duration {
        Duration::from_secs(self.quiet_for.into())
    }
}

impl Default for ServiceConfig {
    fn default() -> Self {
        Self {
            wait_for_answers: 120,
            watch: true,
            stuck_after: const { NonZeroU32::new(300).expect("it is not zero") },
            quiet_for: 600,
        }
    }
}

/// Each one that is set is used in place of the default host, which is then never contacted.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mirrors {
    pub rocm: OneOrMany<Location>,
    pub source: Option<Location>,
    pub rocwmma: Option<Location>,
    pub ui: Option<Location>,
    pub vulkan: Option<Location>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub enabled: bool,
    pub dir: Option<PathBuf>,
    /// This is in the syntax of ccache's `remote_storage`.
    pub remote: Option<String>,
    pub max_size: CacheSize,
}

checked_string!(
    /// A size for ccache. It is checked here, since ccache fails every compile if it cannot parse the size.
    CacheSize,
    "a size such as \"5G\" or \"500M\"",
    |text| {
        let size = regex::Regex::new(r"^(\d+\.?\d*|\.\d+) *([kKMGT]i?B?)?$");
        size.expect("the pattern is valid").is_match(text)
    }
);

impl Default for Cache {
    fn default() -> Self {
        Self {
            enabled: true,
            dir: None,
            remote: None,
            max_size: CacheSize("5G".into()),
        }
    }
}

impl Config {
    pub fn folder(host: &Host) -> PathBuf {
        host.config_home().join("rocbake")
    }

    pub fn path(host: &Host) -> PathBuf {
        Self::folder(host).join("config.toml")
    }

    pub fn load(host: &Host) -> Result<Self> {
        let folder = Self::folder(host);
        let path = Self::path(host);
        let mut config: Self = if path.exists() {
            Document::read(&path)?.parse()?
        } else {
            Self::default()
        };
        config.settings.check = anchor_check(config.check.clone(), &folder, host);
        for (name, value) in &config.env {
            config.settings.env.insert(name.0.clone(), value.for_env()?);
        }
        config.mirrors.anchor(&folder, host);
        config.cache.dir = config.cache.dir.map(|dir| host.anchor(&folder, &dir));
        if let Some(remote) = &config.cache.remote {
            require_storage_address(remote)?;
        }
        Ok(config)
    }
}

/// Makes the paths and the shell lines of a `[check]` start at the folder of the file that holds it.
pub fn anchor_check(mut check: Check, folder: &Path, host: &Host) -> Check {
    check.model = check.model.map(|model| host.anchor_model(folder, model));
    check.text = check.text.map(|path| host.anchor(folder, &path));
    check.args = check
        .args
        .map(|words| ServerArgs::parse(&words).anchored(folder).words());
    for line in check.shell_lines() {
        line.folder = Some(folder.to_owned());
    }
    check
}

/// Checks the address of the remote cache. ccache copes with a server that is down, but fails every compile if it
/// cannot parse the address.
fn require_storage_address(remote: &str) -> Result<(), Invalid> {
    const SCHEMES: [&str; 5] = ["redis:", "redis+unix:", "http:", "https:", "file:"];
    if SCHEMES.iter().any(|scheme| remote.starts_with(scheme)) {
        return Ok(());
    }
    // The text after a `|` is a list of attributes, which may hold a token.
    let address = remote.split('|').next().unwrap_or_default();
    Err(Invalid::new(
        address,
        "a `cache.remote` such as \"redis://nas:6379\"",
    ))
}

impl Mirrors {
    /// Makes each relative path start from `folder`.
    fn anchor(&mut self, folder: &Path, host: &Host) {
        let Self {
            rocm,
            source,
            rocwmma,
            ui,
            vulkan,
        } = self;
        let others = [source, rocwmma, ui, vulkan].into_iter().flatten();
        for mirror in rocm.0.iter_mut().chain(others) {
            *mirror = host.anchor_location(folder, mirror.clone());
        }
    }

    /// Where to fetch `repo` from.
    pub fn for_repo<'a>(&'a self, repo: &'a Location) -> &'a Location {
        let address = repo.reveal().trim_end_matches(".git");
        let is = |default: &str| address == default.trim_end_matches(".git");
        let mirror = if is(SourceRequest::LLAMA_CPP) {
            self.source.as_ref()
        } else if is(SourceRequest::ROCWMMA) {
            self.rocwmma.as_ref()
        } else {
            None
        };
        mirror.unwrap_or(repo)
    }
}
