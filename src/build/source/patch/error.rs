//! The ways in which a patch can fail to apply.

use crate::base::error::{Blame, Problem};
use crate::base::types::{Advice, PatchStatus};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PatchError {
    #[error("patch {name} does not fit {}: {}", misfit.file, misfit.reason)]
    Misfit { name: String, misfit: Misfit },

    #[error("patch {name} cannot be read: {reason}")]
    #[diagnostic(help(
        "a patch is what `git diff` prints: lines with ---, +++ and @@, then the changed lines. \
         To put in a piece of code, make the change in a copy of the source and use `--source DIR`."
    ))]
    Malformed { name: String, reason: String },

    #[error("{name} changes {what}, and a patch cannot carry that")]
    NotAPatch { name: String, what: String },
}

impl Problem for PatchError {
    fn blame(&self) -> Blame {
        match self {
            Self::Malformed { .. } | Self::NotAPatch { .. } => Blame::Usage,
            Self::Misfit { .. } => Blame::Versions,
        }
    }

    fn advice(&self) -> Vec<Advice> {
        match self {
            Self::Misfit { name, .. } => vec![Advice::build_with(
                "bring the patch up to date, or choose a source that it fits; to build without it",
                format!("--no-patch {name} --use"),
            )],
            Self::NotAPatch { name, .. } => vec![Advice::build_with(
                "to build that pull request's own branch",
                format!("--no-patch {name} --ref {name}"),
            )],
            Self::Malformed { .. } => Vec::new(),
        }
    }

    fn key(&self) -> Option<String> {
        Some("patches".into())
    }
}

#[derive(Debug)]
pub struct Misfit {
    pub file: String,
    pub reason: String,
    /// Whether the code that the patch was meant for is gone. An optional patch is then not needed.
    pub is_gone: bool,
}

impl Misfit {
    /// The code is there, but the patch cannot be applied to it as it stands.
    pub fn clash(file: &str, reason: impl Into<String>) -> Self {
        Self {
            file: file.to_owned(),
            reason: reason.into(),
            is_gone: false,
        }
    }

    /// The code that the patch was meant for is not there.
    pub fn gone(file: &str, reason: impl Into<String>) -> Self {
        Self {
            file: file.to_owned(),
            reason: reason.into(),
            is_gone: true,
        }
    }
}

/// Whether a patch fitted. Errors that have nothing to do with the fit are returned separately.
pub type Fit = Result<PatchStatus, Misfit>;
