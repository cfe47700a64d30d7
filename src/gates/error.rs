//! How a gate stops short of passing.

use std::fmt;

use super::GateFault;
use crate::error::Error;
use crate::process::Failure;

/// What a gate that passed found, in words.
pub type GateOutcome = Result<String, GateError>;

pub enum GateError {
    CannotRun(String),
    Failed(GateFault, String),
    /// rocbake itself could not go on, so there is no result at all.
    Error(Error),
}

impl GateError {
    pub fn cannot_run(reason: impl Into<String>) -> Self {
        Self::CannotRun(reason.into())
    }

    pub fn bad_build(reason: String) -> Self {
        Self::Failed(GateFault::Build, reason)
    }

    /// A program of the build's has failed, and `detail` says how.
    pub fn after(failure: &Failure, detail: String) -> Self {
        if failure.is_disturbance {
            return Self::Failed(GateFault::Disturbed, detail);
        }
        Self::bad_build(detail)
    }

    pub fn inconclusive(reason: String) -> Self {
        Self::Failed(GateFault::Inconclusive, reason)
    }
}

impl<E: Into<Error>> From<E> for GateError {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl fmt::Display for GateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotRun(reason) | Self::Failed(_, reason) => f.write_str(reason),
            Self::Error(error) => error.fmt(f),
        }
    }
}
