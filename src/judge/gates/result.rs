//! What a gate found, and whose fault a failure was.

use super::error::ON_BOTH_BUILDS;
use crate::base::error::Blame;
use crate::base::types::Gate;
use crate::history::{GateRecord, RecordedStatus};

pub struct GateResult {
    pub name: Gate,
    pub status: GateStatus,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GateStatus {
    Passed,
    Skipped,
    Failed(GateFault),
}

/// Why a gate failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GateFault {
    /// The build crashed, hung, computed wrongly or was too slow.
    Build,
    /// The GPU had too little free memory.
    OutOfMemory,
    /// A program was killed from outside, could not be started, or ran out of memory or disk.
    Disturbed,
    /// The gate reached no answer, or was required and could not run.
    Inconclusive,
    /// It may have passed or failed, and another try may tell.
    Unclear,
}

impl GateFault {
    pub fn blame(self) -> Blame {
        match self {
            Self::Build => Blame::Versions,
            Self::Unclear => Blame::Unclear,
            Self::OutOfMemory | Self::Disturbed | Self::Inconclusive => Blame::Machine,
        }
    }
}

impl GateResult {
    pub fn fault(&self) -> Option<GateFault> {
        match self.status {
            GateStatus::Failed(fault) => Some(fault),
            GateStatus::Passed | GateStatus::Skipped => None,
        }
    }

    /// A gate that did not fail blames nobody.
    pub fn blame(&self) -> Option<Blame> {
        self.fault().map(GateFault::blame)
    }

    pub fn status(&self) -> RecordedStatus {
        match self.status {
            GateStatus::Passed => RecordedStatus::Passed,
            GateStatus::Skipped => RecordedStatus::Skipped,
            GateStatus::Failed(_) => RecordedStatus::Failed,
        }
    }

    /// Whether it blames the build without having looked at the last good one, as the other gates do by themselves.
    pub fn wants_a_recheck(&self) -> bool {
        self.fault() == Some(GateFault::Build)
            && matches!(self.name, Gate::Starts | Gate::Device | Gate::Command)
    }

    pub fn excuse(&mut self) {
        self.status = GateStatus::Failed(GateFault::Inconclusive);
        self.detail = format!("{}\n{ON_BOTH_BUILDS}", self.detail);
    }

    pub fn record(&self) -> GateRecord {
        GateRecord {
            name: self.name,
            status: self.status(),
            detail: self.detail.clone(),
        }
    }
}
