//! Why a build is not published, or not taken.

use std::path::PathBuf;

use indicatif::HumanBytes;
use jiff::Timestamp;

use crate::base::error::{Blame, Problem};
use crate::base::types::{BuildId, Location, Name};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PublicationError {
    #[error("nothing is published at {0}")]
    #[diagnostic(help("give the folder that `rocbake publish` writes to, or its address"))]
    Nothing(Location),

    #[error("the builds at {0} are signed with another key")]
    #[diagnostic(help(
        "`rocbake publish` prints the right one on the machine that publishes there"
    ))]
    OtherKey(Location),

    #[error("{what} at {folder} is not as its publisher made it, so nothing was changed")]
    #[diagnostic(help(
        "if the folder is being copied just now, try again later; otherwise tell the publisher"
    ))]
    Damaged {
        what: &'static str,
        folder: Location,
    },

    #[error("{0} is missing, so nothing was changed")]
    #[diagnostic(help(
        "if the folder is being copied just now, try again later; otherwise tell the publisher"
    ))]
    Gone(Location),

    #[error("the builds at {0} were published by a newer rocbake")]
    #[diagnostic(help("upgrade rocbake on this machine"))]
    TooNew(Location),

    #[error("the index at {folder} is from {}, and this machine has seen one from {}", offered.strftime("%F %T UTC"), seen.strftime("%F %T UTC"))]
    #[diagnostic(help(
        "an old copy is being served, so nothing was changed; publishing once more cures that"
    ))]
    Replayed {
        folder: Location,
        offered: Timestamp,
        seen: Timestamp,
    },

    #[error("an archive has {}, which is more than the limit of {}", HumanBytes(*.0), HumanBytes(super::ARCHIVE_LIMIT))]
    #[diagnostic(help("publish a build for fewer GPUs"))]
    TooLarge(u64),

    #[error("nothing was published, because the build {0} {1}")]
    #[diagnostic(help(
        "`rocbake list` shows the other builds, and `rocbake rollback` goes back to the one before"
    ))]
    Held(BuildId, String),

    #[error("no variant `{name}` is published there")]
    #[diagnostic(help("these are: {others}"))]
    NoSuchVariant { name: String, others: String },

    #[error("several published variants fit this machine:\n{0}")]
    #[diagnostic(help("add the name of one to the command"))]
    Several(String),

    #[error("nothing was changed, because this machine cannot run what is published:\n{0}")]
    #[diagnostic(help(
        "install what is missing, or ask the publisher for a build for this GPU, from an older distribution or with `-p portable`"
    ))]
    Unfit(String),

    #[error("{0} comes finished from its publisher, so it is not compiled or changed here")]
    #[diagnostic(help(
        "`rocbake upgrade` takes its newest build; to compile one of your own, name a recipe, as in `rocbake build auto`"
    ))]
    NotCompiledHere(Name),

    #[error("{0} is no secret key of minisign's without a password")]
    #[diagnostic(help(
        "it must be the whole text of the publish.key that the first `rocbake publish` made"
    ))]
    BadSecretKey(String),

    #[error("the secret key, {}, would lie in that folder for all to read", .0.display())]
    #[diagnostic(help("publish into a folder of its own"))]
    KeyInTheFolder(PathBuf),
}

impl PublicationError {
    /// Whether a cache that is stale, or a copy that is under way, could be the cause.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Nothing(_) | Self::Damaged { .. } | Self::Gone(_) | Self::Replayed { .. }
        )
    }
}

impl Problem for PublicationError {
    fn blame(&self) -> Blame {
        match self {
            Self::Nothing(_)
            | Self::NoSuchVariant { .. }
            | Self::Several(_)
            | Self::NotCompiledHere(_)
            | Self::BadSecretKey(_)
            | Self::KeyInTheFolder(_) => Blame::Usage,
            Self::OtherKey(_)
            | Self::Damaged { .. }
            | Self::Gone(_)
            | Self::Replayed { .. }
            | Self::Held(..)
            | Self::TooLarge(_) => Blame::Unclear,
            Self::TooNew(_) | Self::Unfit(_) => Blame::Machine,
        }
    }
}
