//! What is wrong and how to fix it: in a log, on the host, or in a choice of versions.

mod first_error;
pub mod host;
mod log;
mod log_rules;
#[cfg(test)]
mod reference;
pub mod versions;

use serde::Serialize;

use crate::base::types::{Advice, Warning};

pub use log::{Diagnosis, Shortage, TRY_OTHER_VERSIONS, TRY_TROUBLESHOOT, explain};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub id: String,
    pub level: Level,
    pub cause: String,
    /// Empty where there is nothing to do.
    pub fix: Advice,
    /// The line of the log that showed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<String>,
}

impl Finding {
    pub fn new(id: &str, level: Level, cause: impl Into<String>, fix: impl Into<Advice>) -> Self {
        Self {
            id: id.to_owned(),
            level,
            cause: cause.into(),
            fix: fix.into(),
            line: None,
            report: None,
        }
    }

    pub fn as_warning(&self) -> Warning {
        Warning::known(&self.id, &self.cause, Some(self.fix.clone()))
    }
}
