//! The gates that a build must pass.

mod hooks;
mod judge;
mod ops;
mod perplexity;
mod speed;

use std::path::PathBuf;
use std::time::Duration;

pub use hooks::Hooks;
pub use judge::{GateResult, Judge, Status, last_good};

use crate::error::{Blame, Problem};
use crate::model::{Check, Name};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum CheckError {
    #[error("`{name}` failed: {reason}")]
    #[diagnostic(help("correct it under [check] in the recipe"))]
    Hook { name: &'static str, reason: String },

    #[error("the model {} does not exist", .0.display())]
    #[diagnostic(help("give the path of a GGUF file"))]
    NoSuchModel(PathBuf),

    #[error("{what} needs a model, and none is set")]
    #[diagnostic(help(
        "add `--model FILE.gguf`, or set `model` under [check] in the recipe{otherwise}"
    ))]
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

impl Problem for CheckError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoSuchModel { .. } | Self::NoModel { .. } => Blame::Call,
            Self::Hook { .. } | Self::NoBench { .. } | Self::Bench { .. } => Blame::Machine,
        }
    }
}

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
