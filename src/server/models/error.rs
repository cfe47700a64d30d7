//! Why there is no model to run.

use std::path::PathBuf;

use indicatif::HumanBytes;

use crate::base::error::{Blame, Error, IoError, Problem};
use crate::base::fetch::FetchError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ModelError {
    #[error("the model {} does not exist", .0.display())]
    #[diagnostic(help(
        "give a GGUF file, a folder of them, or a name from huggingface.co as OWNER/REPO:QUANT"
    ))]
    NoSuchModel(PathBuf),

    #[error("{what} needs a model, and none is set")]
    #[diagnostic(help("add `--model FILE_OR_NAME`{otherwise}"))]
    NoModel { what: String, otherwise: String },

    #[error("{} {problem}", path.display())]
    #[diagnostic(help("{cure}"))]
    Unusable {
        path: PathBuf,
        problem: &'static str,
        cure: &'static str,
    },

    #[error("{first} and {second} each say what to serve, and llama-server would ignore one")]
    #[diagnostic(help("leave one of them out"))]
    TwoSources {
        first: &'static str,
        second: &'static str,
    },

    #[error("`{0}` could mean several models: {1}")]
    #[diagnostic(help("name one of them"))]
    Several(String, String),

    #[error("{} holds no GGUF file", .0.display())]
    #[diagnostic(help(
        "each model must lie in that folder, or in a folder of its own directly inside it"
    ))]
    EmptyFolder(PathBuf),

    #[error("none of the server's models is on this machine and sound")]
    #[diagnostic(help("check the paths in its preset, or the files in its folder"))]
    NoneUsable,

    #[error("Hugging Face has no model named {0}")]
    #[diagnostic(help(
        "check the spelling against the model's page; for a private one, set HF_TOKEN or log in again. If you meant a folder, there is none of that name here"
    ))]
    NoSuchRepo(String),

    #[error("{0} is only for those who have accepted its terms")]
    #[diagnostic(help(
        "accept them at https://huggingface.co/{0}, make a token at https://huggingface.co/settings/tokens, and put HF_TOKEN=YOUR_TOKEN before this command"
    ))]
    Gated(String),

    #[error("{0} has no GGUF file, and llama.cpp runs no other kind")]
    #[diagnostic(help(
        "on that model's page, \"Quantizations\" lists those that have; their names mostly end in -GGUF"
    ))]
    NoGguf(String),

    #[error("{problem}")]
    #[diagnostic(help("name one of these as {repo}:QUANT\n{list}"))]
    NotOnOffer {
        problem: String,
        repo: String,
        list: String,
    },

    #[error("the hub's answer about {repo} cannot be used: {reason}")]
    #[diagnostic(help("check HF_ENDPOINT, and whether the network wants you to log in"))]
    BadAnswer { repo: String, reason: String },

    #[error("{0} arrived damaged, so it was thrown away")]
    #[diagnostic(help("run this again"))]
    Damaged(String),

    #[error("{0} was taken off the hub while it was being downloaded")]
    #[diagnostic(help("its author may have replaced it; run this again to take the new upload"))]
    Withdrawn(String),

    #[error("the model cannot be written to the cache: {0}")]
    #[diagnostic(help(
        "free some space there (`rocbake models` lists what it holds), or set HF_HUB_CACHE to a folder of yours on a larger disk"
    ))]
    CacheUnusable(String),

    #[error("{0} is not on this machine, and rocbake was told to stay offline")]
    #[diagnostic(help("run this once without --offline and HF_HUB_OFFLINE"))]
    Offline(String),

    #[error("the model needs {} on the disk, and {} has {} free", HumanBytes(*needed), folder.display(), HumanBytes(*free))]
    #[diagnostic(help("free some space, or set HF_HUB_CACHE to a folder on a larger disk"))]
    NoRoom {
        folder: PathBuf,
        needed: u64,
        free: u64,
    },

    #[error("the model needs {}, and this machine has {} of memory in all", HumanBytes(*needed), HumanBytes(*total))]
    #[diagnostic(help("{cures}\n`rocbake service install --force` tries it all the same."))]
    TooLarge {
        needed: u64,
        total: u64,
        cures: String,
    },
}

impl ModelError {
    /// Replaces download and disk errors, whose usual hints are about the store and the lock and do
    /// not apply to models.
    pub(super) fn of_a_download(file: &str, error: Error) -> Error {
        if let Some(FetchError::Missing(_)) = error.downcast() {
            return Self::Withdrawn(file.to_owned()).into();
        }
        if error.downcast::<IoError>().is_some() && error.hint().is_some() {
            return Self::CacheUnusable(error.to_string()).into();
        }
        error
    }

    pub fn none_set(what: impl Into<String>, or_else: &str) -> Self {
        Self::NoModel {
            what: what.into(),
            otherwise: format!(", or set `model` under [check] in the recipe{or_else}"),
        }
    }
}

impl Problem for ModelError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoSuchModel(_)
            | Self::NoModel { .. }
            | Self::Unusable { .. }
            | Self::TwoSources { .. }
            | Self::EmptyFolder(_)
            | Self::Several(..)
            | Self::NoneUsable
            | Self::NoSuchRepo(_)
            | Self::Gated(_)
            | Self::NoGguf(_)
            | Self::NotOnOffer { .. } => Blame::Usage,
            Self::BadAnswer { .. } | Self::Damaged(_) | Self::Withdrawn(_) | Self::Offline(_) => {
                Blame::Network
            }
            Self::NoRoom { .. } | Self::CacheUnusable(_) | Self::TooLarge { .. } => Blame::Machine,
        }
    }
}
