//! config.toml: what belongs to the machine, and never changes what is built.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;

use crate::document::{Document, OneOrMany};
use crate::error::Result;
use crate::fetch::Tuning;
use crate::host::Host;
use crate::model::{Invalid, Location, SourceRequest};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub jobs: Option<NonZeroUsize>,
    pub mirrors: Mirrors,
    pub cache: Cache,
    pub download: Tuning,
}

/// Each one that is set is used in place of the default host, which is then never contacted.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mirrors {
    pub rocm: OneOrMany<Location>,
    pub source: Option<Location>,
    pub rocwmma: Option<Location>,
    pub ui: Option<Location>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub enabled: bool,
    pub dir: Option<PathBuf>,
    /// In the syntax of ccache's `remote_storage`.
    pub remote: Option<String>,
    pub max_size: String,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            enabled: true,
            dir: None,
            remote: None,
            max_size: "5G".into(),
        }
    }
}

impl Config {
    pub fn folder(host: &Host) -> PathBuf {
        host.config_home().join("rocbake")
    }

    pub fn load(host: &Host) -> Result<Self> {
        let folder = Self::folder(host);
        let path = folder.join("config.toml");
        let mut config: Self = if path.exists() {
            Document::read(&path)?.parse()?
        } else {
            Self::default()
        };
        let Mirrors {
            rocm,
            source,
            rocwmma,
            ui,
        } = &mut config.mirrors;
        for mirror in rocm.0.iter_mut().chain(source).chain(rocwmma).chain(ui) {
            *mirror = host.anchor_location(&folder, mirror.clone());
        }
        config.cache.dir = config.cache.dir.map(|dir| host.anchor(&folder, &dir));
        // ccache takes a server that is down in its stride, but fails every compile over an address it cannot read.
        let is_storage = |remote: &str| {
            ["redis:", "redis+unix:", "http:", "https:", "file:"]
                .iter()
                .any(|start| remote.starts_with(start))
        };
        match &config.cache.remote {
            Some(remote) if !is_storage(remote) => {
                Err(Invalid::new(remote, "a `cache.remote` such as \"redis://nas:6379\"").into())
            }
            _ => Ok(config),
        }
    }
}

impl Mirrors {
    /// Where to fetch `repo` from.
    pub fn for_repo<'a>(&'a self, repo: &'a Location) -> &'a Location {
        let is = |default: &str| {
            repo.reveal().trim_end_matches(".git") == default.trim_end_matches(".git")
        };
        let mirrors = [
            (SourceRequest::LLAMA_CPP, &self.source),
            (SourceRequest::ROCWMMA, &self.rocwmma),
        ];
        mirrors
            .into_iter()
            .find_map(|(default, mirror)| mirror.as_ref().filter(|_| is(default)))
            .unwrap_or(repo)
    }
}
