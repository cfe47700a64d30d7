//! How a gate stops short of passing.

use std::fmt;

use super::GateFault;
use crate::base::error::Error;
use crate::base::process::Failure;

pub const ON_BOTH_BUILDS: &str = "The last good build does not pass this either.";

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

    pub fn could_not_tell(reason: &str) -> Self {
        Self::Failed(GateFault::Unclear, format!("could not tell: {reason}"))
    }

    pub fn blames_the_build(&self) -> bool {
        matches!(self, Self::Failed(GateFault::Build, _))
    }

    /// What the last good build fails too says nothing of the new one.
    pub fn on_both_builds(self) -> Self {
        match self {
            Self::Failed(GateFault::Build, detail) => {
                Self::inconclusive(format!("{detail}\n{ON_BOTH_BUILDS}"))
            }
            other => other,
        }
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
