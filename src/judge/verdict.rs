//! What a gate found, and whose fault a failure was.

use std::collections::BTreeSet;

use crate::base::error::Blame;
use crate::base::types::{Gate, text};
use crate::history::{GateRecord, RecordedStatus, Speed};

#[derive(Debug)]
pub struct GateResult {
    pub name: Gate,
    pub status: GateStatus,
    pub detail: String,
    /// What the `speed` gate has measured.
    pub speed: Option<Speed>,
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
    /// The gate could not tell whether the build passes. Another try may tell.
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
            GateStatus::Failed(Fault::Unclear) => RecordedStatus::Unclear,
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

/// The gates with this status. Each is named once, however many models it has run with.
pub fn gates_that(results: &[GateResult], status: RecordedStatus) -> String {
    let matching = results.iter().filter(|result| result.status() == status);
    text::join(
        BTreeSet::from_iter(matching.map(|result| result.name)),
        ", ",
    )
}

/// What all the results come to, in a sentence or two.
pub fn verdict(results: &[GateResult]) -> String {
    let [passed, failed, unclear] = [
        RecordedStatus::Passed,
        RecordedStatus::Failed,
        RecordedStatus::Unclear,
    ]
    .map(|status| gates_that(results, status));
    if !failed.is_empty() {
        format!("The build failed: {failed}.")
    } else if !unclear.is_empty() {
        format!("rocbake could not tell whether the build passes: {unclear}.")
    } else if passed.is_empty() {
        "No gate could run, so no output was checked.".to_owned()
    } else if results
        .iter()
        .any(|result| result.record().has_checked_output())
    {
        format!("The build passed: {passed}.")
    } else {
        format!("The build passed: {passed}. No output of a model was checked.")
    }
}

/// The measured speed. If several models were measured, this is the first model's.
pub fn measured_speed(results: &[GateResult]) -> Option<Speed> {
    results.iter().find_map(|result| result.speed)
}
