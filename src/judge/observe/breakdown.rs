//! How a program failed, and whose fault that seems to be.

use std::sync::LazyLock;

use regex::Regex;

use super::Observer;
use crate::base::error::Blame;
use crate::base::host::Distro;
use crate::base::process::{FailedRun, Failure, Finished, Symptom};
use crate::diagnose::{self, Shortage};
use crate::judge::Fault;

/// The flags that rocbake itself passes to llama.cpp's programs, whether or not the user does.
const OWN_FLAGS: [&str; 19] = [
    "--version",
    "--list-devices",
    "--host",
    "--port",
    "--device",
    "--chunks",
    "--no-repack",
    "--load-mode",
    "--verbose",
    "-c",
    "-ub",
    "-f",
    "-b",
    "-o",
    "-p",
    "-d",
    "-r",
    "-dev",
    "-fitt",
];
static REFUSED_FLAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:invalid|unknown) (?:parameter for )?argument: (-[\w-]+)")
        .expect("the pattern is valid")
});

#[derive(Debug, Clone, PartialEq)]
pub struct Breakdown {
    pub fault: Fault,
    pub detail: String,
    /// What the log shows to be the cause, if that is a known one.
    pub cause: Option<String>,
    pub symptom: Symptom,
}

impl Breakdown {
    pub fn new(fault: Fault, detail: impl Into<String>) -> Self {
        Self {
            fault,
            detail: detail.into(),
            cause: None,
            symptom: Symptom::Error,
        }
    }

    /// For a change in llama.cpp that affects only rocbake, and none of the user's clients.
    pub(super) fn outdated(what: &str) -> Self {
        Self::new(
            Fault::Unclear,
            format!("could not tell: {what}, so a newer rocbake may be needed"),
        )
    }
}

impl Observer<'_> {
    /// For a failure that has no log to explain it.
    pub(super) fn plain_breakdown(&self, failure: &Failure, detail: String) -> Breakdown {
        if failure.is_disturbance {
            return Breakdown::new(Fault::Disturbed, detail);
        }
        self.refusal_of_an_own_flag(&detail)
            .unwrap_or(Breakdown::new(Fault::Broken, detail))
    }

    /// If the build refuses a flag that only rocbake passes, rocbake is outdated. The build may be fine for the user.
    fn refusal_of_an_own_flag(&self, log: &str) -> Option<Breakdown> {
        let (_, [flag]) = REFUSED_FLAG.captures(log)?.extract();
        let is_only_rocbakes = OWN_FLAGS.contains(&flag) && !self.subject.workload.args.has(flag);
        is_only_rocbakes
            .then(|| Breakdown::outdated(&format!("this llama.cpp does not take {flag}")))
    }

    /// Adds the cause, where the log shows a known one.
    pub(super) fn breakdown(&self, what: &str, run: &FailedRun) -> Breakdown {
        if let Some(refusal) = self.refusal_of_an_own_flag(&run.log) {
            return refusal;
        }
        let diagnosis =
            diagnose::explain(run.log.as_bytes(), &Distro::of(&self.cx.host)).unwrap_or_default();
        let cause = diagnosis.cause_of_failure.clone();
        let failure = format!("{what}: {}", run.failure);
        let detail = match &cause {
            Some(cause) => format!("{failure}. {cause}"),
            None => failure.clone(),
        };
        let breakdown = if diagnosis.ran_out_of(Shortage::GpuMemory) {
            let detail = format!("the GPU is out of memory; is a server running? ({failure})");
            Breakdown::new(Fault::OutOfMemory, detail)
        } else if diagnosis.blame() == Blame::Machine {
            Breakdown::new(Fault::Disturbed, detail)
        } else {
            self.plain_breakdown(&run.failure, detail)
        };
        Breakdown {
            cause,
            symptom: run.failure.symptom,
            ..breakdown
        }
    }

    pub(super) fn require_success(&self, what: &str, finished: &Finished) -> Result<(), Breakdown> {
        finished.success().map_err(|failure| {
            let log = finished.output();
            self.breakdown(what, &FailedRun { failure, log })
        })
    }
}
