//! What a gate found, and whose fault a failure was.

use crate::base::error::Blame;
use crate::base::types::Gate;
use crate::history::{GateRecord, RecordedStatus};

#[derive(Debug)]
pub struct GateResult {
    pub name: Gate,
    pub status: GateStatus,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GateStatus {
    Passed,
    Skipped,
    Failed(Fault),
}

/// Why a gate failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The build crashed, hung or computed wrongly. That counts only if the last good build does not.
    Broken,
    /// The build did worse than the last good one, which was started in the same way.
    Worse,
    /// The GPU had too little free memory.
    OutOfMemory,
    /// A program was killed from outside, could not be started, or ran out of memory or disk.
    Disturbed,
    /// The gate reached no answer, or was required and could not run.
    Inconclusive,
    /// It may have passed or failed, and another try may tell.
    Unclear,
}

impl Fault {
    pub fn blame(self) -> Blame {
        match self {
            Self::Broken | Self::Worse => Blame::Versions,
            Self::Unclear => Blame::Unclear,
            Self::OutOfMemory | Self::Disturbed | Self::Inconclusive => Blame::Machine,
        }
    }
}

impl GateResult {
    pub fn fault(&self) -> Option<Fault> {
        match self.status {
            GateStatus::Failed(fault) => Some(fault),
            GateStatus::Passed | GateStatus::Skipped => None,
        }
    }

    /// A gate that did not fail blames nobody.
    pub fn blame(&self) -> Option<Blame> {
        self.fault().map(Fault::blame)
    }

    pub fn status(&self) -> RecordedStatus {
        match self.status {
            GateStatus::Passed => RecordedStatus::Passed,
            GateStatus::Skipped => RecordedStatus::Skipped,
            GateStatus::Failed(_) => RecordedStatus::Failed,
        }
    }

    pub fn record(&self) -> GateRecord {
        GateRecord {
            name: self.name,
            status: self.status(),
            detail: self.detail.clone(),
        }
    }
}

pub fn any_failed(results: &[GateResult]) -> bool {
    results.iter().any(|result| result.fault().is_some())
}
