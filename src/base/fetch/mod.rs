//! Downloading and unpacking. Nothing here knows of ROCm.

mod connection;
mod download;
mod fill;
mod http;
mod inflate;
mod links;
mod partial;
mod unpack;

use std::num::{NonZeroU8, NonZeroU32};

pub use download::{ConsumeError, Consumer, Download};
pub use http::{Answer, Http, Remote, install_crypto};
pub use inflate::Packing;
pub use unpack::{ArchiveError, unpack};

use crate::base::error::{Blame, Problem};
use crate::base::types::{Location, Sha256};

/// `[download]` in config.toml.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DownloadConfig {
    pub connections: NonZeroU8,
    /// How many tries in a row may bring no byte.
    pub retries: u32,
    /// Seconds of silence after which a connection is given up.
    pub stall_timeout: NonZeroU32,
}

impl DownloadConfig {
    fn timeout(self) -> std::time::Duration {
        std::time::Duration::from_secs(self.stall_timeout.get().into())
    }
}

impl Default for DownloadConfig {
    fn default() -> Self {
        Self {
            connections: const { NonZeroU8::new(6).expect("not zero") },
            retries: 5,
            stall_timeout: const { NonZeroU32::new(30).expect("not zero") },
        }
    }
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum FetchError {
    #[error("{0} is not in the store, and --offline forbids fetching it")]
    #[diagnostic(help("run `rocbake fetch` once with a network"))]
    Offline(Location),

    #[error("could not download {url}: {reason}")]
    #[diagnostic(help(
        "check the network, and HTTPS_PROXY if you need a proxy; then run this again, and it goes on where it stopped"
    ))]
    Failed { url: Location, reason: String },

    #[error("could not download {0}: the server answered 401 Unauthorized")]
    #[diagnostic(help("check the user and the password in that address"))]
    Unauthorized(Location),

    #[error("{0} does not exist")]
    #[diagnostic(help(
        "check the address; if it comes from a lock, `rocbake update` moves to what is offered today"
    ))]
    Missing(Location),

    #[error("{url} is larger than the limit of {}", indicatif::HumanBytes(*limit))]
    #[diagnostic(help("check that the address is the right one"))]
    TooLarge { url: Location, limit: u64 },

    #[error(
        "{url} is not the file that was pinned, so nothing was installed\nexpected sha256 {expected}\nreceived sha256 {actual}"
    )]
    #[diagnostic(help(
        "if you trust the new file, run `rocbake update`, or correct `sha256` in the recipe"
    ))]
    Mismatch {
        url: Location,
        expected: Sha256,
        actual: Sha256,
    },
}

impl Problem for FetchError {
    fn blame(&self) -> Blame {
        Blame::Network
    }
}
