//! ROCm: finding a TheRock tarball, installing it, and knowing the way around the result. Also Vulkan's SDK.

mod catalog;
pub mod elf;
mod fingerprint;
mod index;
mod install;
pub mod inventory;
mod kernels;
mod layout;
mod skip_list;
pub mod vulkan_sdk;

use std::path::PathBuf;

pub use catalog::{Catalog, Offer, families};
pub use index::split_name;
pub use install::{Extent, Toolchain, acquire, installed, restore, unpack_if_packed};
pub use inventory::damage;
pub use kernels::Kernels;
pub use layout::Layout;
pub use skip_list::LeftOut;

use crate::base::error::{Blame, Problem};
use crate::base::types::{Location, Name};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ToolchainError {
    #[error("no ROCm tarball `{request}` was found for {families}\nlooked at {bases}")]
    #[diagnostic(help(
        "`rocbake toolchains --remote` lists what is offered; choose with `version` or `family` under [toolchain]"
    ))]
    NotOffered {
        request: String,
        families: String,
        bases: String,
    },

    #[error("{0} is gone from the server, and the store has no copy")]
    #[diagnostic(help(
        "AMD deletes old nightlies; `rocbake update` moves the lock to one that is offered today"
    ))]
    Vanished(Location),

    #[error("{place} is not a ROCm that can compile: it has no {part}")]
    #[diagnostic(help(
        "use one of TheRock's `therock-dist-linux` tarballs, or a ROCm with its development packages"
    ))]
    Incomplete { place: String, part: &'static str },

    #[error("the ROCm that came with {variant} is damaged: {damage}")]
    #[diagnostic(help("to download it again, run: rocbake build {variant}"))]
    DamagedRuntime { variant: Name, damage: String },

    #[error("{} does not exist", .0.display())]
    #[diagnostic(help("give the path of a tarball, or of an installed ROCm such as /opt/rocm"))]
    NoSuchPath(PathBuf),
}

impl Problem for ToolchainError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoSuchPath { .. } => Blame::Usage,
            Self::Incomplete { .. } | Self::Vanished { .. } => Blame::Unclear,
            Self::NotOffered { .. } => Blame::Network,
            Self::DamagedRuntime { .. } => Blame::Machine,
        }
    }

    fn key(&self) -> Option<String> {
        matches!(self, Self::NotOffered { .. }).then(|| "toolchain.version".into())
    }
}
