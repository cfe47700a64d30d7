//! A program's failure, with the log that may explain it.

use crate::base::host::{Distro, Host};
use crate::base::process::Failure;
use crate::diagnose::{self, Diagnosis};

/// Why a run gave no result.
#[derive(Clone)]
pub struct FailedRun {
    pub failure: Failure,
    pub log: String,
}

impl FailedRun {
    pub fn diagnosis(&self, host: &Host) -> Diagnosis {
        diagnose::explain(self.log.as_bytes(), &Distro::of(host)).unwrap_or_default()
    }
}
