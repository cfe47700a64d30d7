//! Judging builds, and updating so that a bad build never replaces a good one.

pub mod bench;
pub mod bisect;
mod gates;
mod help;
pub mod history;
mod hooks;
mod model_args;
mod night;
mod ops;
mod perplexity;
pub mod schedule;
mod speed;

use std::path::PathBuf;
use std::time::Duration;

pub use gates::{Checker, GateResult, Status, last_good};
pub use hooks::Hooks;
pub use model_args::LeftOut;
pub use night::{Night, Outcome, Watch};

use crate::bake::BakeError;
use crate::error::{Error, Problem};
use crate::fetch::ArchiveError;
use crate::model::{Check, Name};
use crate::source::PatchError;
use crate::toolchain::ToolchainError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum CheckError {
    #[error("`{name}` failed: {reason}")]
    #[diagnostic(help("correct it under [check] in the recipe"))]
    Hook { name: &'static str, reason: String },

    #[error("the model {} does not exist", .0.display())]
    #[diagnostic(code(usage), help("give the path of a GGUF file"))]
    NoSuchModel(PathBuf),

    #[error("{what} needs a model, and none is set")]
    #[diagnostic(
        code(usage),
        help("add `--model FILE.gguf`, or set `model` under [check] in the recipe{otherwise}")
    )]
    NoModel {
        what: String,
        otherwise: &'static str,
    },

    #[error("{0} has no llama-bench")]
    #[diagnostic(help("build it again without the options that turn llama.cpp's tools off"))]
    NoBench(Name),

    #[error("llama-bench of {side} failed: {reason}")]
    #[diagnostic(help(
        "try fewer or smaller depths, a longer --timeout, or the model's arguments after `--`"
    ))]
    Bench { side: String, reason: String },
}

impl Problem for CheckError {}

/// Setting no model is fine; setting one that is not there is not.
pub fn refuse_missing_model(check: &Check) -> Result<(), CheckError> {
    match &check.model {
        Some(model) if !model.is_file() => Err(CheckError::NoSuchModel(model.clone())),
        _ => Ok(()),
    }
}

/// How long one program may run.
pub fn time_limit(check: &Check) -> Duration {
    Duration::from_secs(check.timeout.map_or(1200, |seconds| seconds.get().into()))
}

/// Whether the same versions would fail again, whatever the network and the machine do.
fn blames_the_versions(error: &Error) -> bool {
    error
        .downcast::<BakeError>()
        .is_some_and(|error| !error.is_the_machines_fault())
        || error
            .downcast::<ArchiveError>()
            .is_some_and(|error| !matches!(error, ArchiveError::WebPage))
        || matches!(
            error.downcast(),
            Some(ToolchainError::Incomplete { .. } | ToolchainError::Vanished(_))
        )
        || error.downcast::<PatchError>().is_some()
        || error.is_usage()
}
