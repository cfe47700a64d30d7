//! How a program failed, and whose fault that seems to be.

use crate::base::error::Blame;
use crate::base::host::{Distro, Host};
use crate::base::process::{FailedRun, Failure, Finished};
use crate::diagnose::{self, Shortage};
use crate::judge::Fault;

#[derive(Debug, Clone, PartialEq)]
pub struct Breakdown {
    pub fault: Fault,
    pub detail: String,
    /// What the log shows to be the cause, if that is a known one.
    pub cause: Option<String>,
}

impl Breakdown {
    pub fn new(fault: Fault, detail: impl Into<String>) -> Self {
        Self {
            fault,
            detail: detail.into(),
            cause: None,
        }
    }

    /// For a failure that has no log to explain it.
    pub(super) fn plain(failure: &Failure, detail: String) -> Self {
        if failure.is_disturbance {
            return Self::new(Fault::Disturbed, detail);
        }
        Self::new(Fault::Broken, detail)
    }

    /// Adds the cause, where the log shows a known one.
    pub(super) fn of(host: &Host, what: &str, run: &FailedRun) -> Self {
        let diagnosis =
            diagnose::explain(run.log.as_bytes(), &Distro::of(host)).unwrap_or_default();
        let finding = diagnosis.findings.first();
        let cause = finding.map(|finding| format!("{} [{}]", finding.cause, finding.id));
        let failure = format!("{what}: {}", run.failure);
        let detail = match &cause {
            Some(cause) => format!("{failure}. {cause}"),
            None => failure.clone(),
        };
        let breakdown = if diagnosis.ran_out_of(Shortage::GpuMemory) {
            let detail = format!("the GPU is out of memory; is a server running? ({failure})");
            Self::new(Fault::OutOfMemory, detail)
        } else if diagnosis.blame() == Blame::Machine {
            Self::new(Fault::Disturbed, detail)
        } else {
            Self::plain(&run.failure, detail)
        };
        Self { cause, ..breakdown }
    }

    pub(super) fn unless_successful(
        host: &Host,
        what: &str,
        finished: &Finished,
    ) -> Result<(), Self> {
        finished.success().map_err(|failure| {
            let log = finished.output();
            Self::of(host, what, &FailedRun { failure, log })
        })
    }
}
