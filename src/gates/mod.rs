//! The gates that a build must pass. Each is one file here, and one arm in `GateRunner::ask`.

mod answers;
mod command;
mod device;
mod error;
mod figures;
mod hooks;
mod ops;
mod pending_hooks;
mod perplexity;
mod result;
mod runner;
mod speed;
mod starts;
mod survey;

use std::path::{Path, PathBuf};

pub use answers::Transcript;
pub use hooks::{Hooked, Hooks};
pub use pending_hooks::run_pending_hooks;
pub use result::{GateFault, GateRecord, GateResult, GateStatus, RecordedStatus};
pub use runner::{GateRunner, ServiceAccess};

use crate::error::{Blame, Problem};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ModelError {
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
}

impl Problem for ModelError {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

/// Setting no model is fine; setting one that is not there is not.
pub fn refuse_missing_model(model: Option<&Path>) -> Result<(), ModelError> {
    match model {
        Some(model) if !model.is_file() => Err(ModelError::NoSuchModel(model.to_owned())),
        _ => Ok(()),
    }
}
