//! The gates that a build must pass. Each is one file here, and one arm in `Judge::ask`.

mod command;
mod debts;
mod device;
mod halt;
mod hooks;
mod judge;
mod ops;
mod perplexity;
mod result;
mod speed;
mod starts;

use std::path::PathBuf;

pub use debts::make_up_for_kills;
pub use hooks::{Hooked, Hooks};
pub use judge::Judge;
pub use result::{Fault, GateRecord, GateResult, Ruling, Status};

use crate::error::{Blame, Problem};
use crate::types::Check;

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
        Blame::Call
    }
}

/// Setting no model is fine; setting one that is not there is not.
pub fn refuse_missing_model(check: &Check) -> Result<(), ModelError> {
    match &check.model {
        Some(model) if !model.is_file() => Err(ModelError::NoSuchModel(model.clone())),
        _ => Ok(()),
    }
}
