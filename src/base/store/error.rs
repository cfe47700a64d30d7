//! What can be wrong with the store, or with a name that should lead into it.

use std::path::PathBuf;

use super::UNUSABLE;
use crate::base::error::{Blame, Problem};
use crate::base::types::BuildId;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum StoreError {
    #[error("{} has format {found}, and this rocbake knows only format {}", path.display(), crate::base::types::FORMAT)]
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

    #[error("`{part}` is a part of several variants: {names}")]
    #[diagnostic(help("type the whole name"))]
    SeveralVariants { part: String, names: String },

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
            Self::NoSuchBuild { .. }
            | Self::Ambiguous { .. }
            | Self::SeveralVariants { .. }
            | Self::UnusablePath { .. } => Blame::Usage,
            Self::TooNew { .. }
            | Self::Damaged { .. }
            | Self::NoCurrent { .. }
            | Self::Removed { .. }
            | Self::NoRoom { .. } => Blame::Machine,
        }
    }
}
