//! Puts one build through the gates, and gives them what they share.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;

use super::error::{GateError, GateOutcome};
use super::{GateFault, GateResult, GateStatus, command, device, ops, perplexity, speed, starts};
use crate::context::Context;
use crate::diagnose::Shortage;
use crate::error::{Blame, Result};
use crate::measure::fit::LeftOut;
use crate::measure::{CheckSetup, FailedRun};
use crate::process::{Failure, Finished};
use crate::runtime::{Devices, Runtime};
use crate::store::Build;
use crate::types::{Gate, Step};

pub struct GateRunner<'a> {
    pub(super) cx: &'a Context,
    pub(super) build: &'a Build,
    pub(super) runtime: Runtime,
    pub(super) setup: &'a CheckSetup,
    /// The last good build, which this one is to be no worse than.
    pub(super) baseline: Option<&'a Build>,
    pub(super) limit: Duration,
    pub(super) left_out: RefCell<LeftOut>,
    /// The GPUs that the build lists, or why it lists none.
    pub(super) devices: Result<Devices, Failure>,
}

impl<'a> GateRunner<'a> {
    pub fn new(
        cx: &'a Context,
        build: &'a Build,
        setup: &'a CheckSetup,
        baseline: Option<&'a Build>,
    ) -> Result<Self> {
        let runtime = Runtime::for_workload(cx, build, &setup.workload)?;
        let limit = setup.check.time_limit();
        let devices = Devices::of(build, &runtime, limit)?;
        Ok(Self {
            cx,
            build,
            runtime,
            setup,
            baseline,
            limit,
            left_out: RefCell::default(),
            devices,
        })
    }

    pub fn run(&self) -> Result<Vec<GateResult>> {
        let results = Gate::value_variants()
            .iter()
            .filter(|gate| self.is_wanted(**gate))
            .map(|gate| self.judge(*gate))
            .collect();
        self.left_out.borrow().mention(&*self.cx.progress);
        results
    }

    /// Runs the gates that this build failed on the last good one. One that fails there too says nothing of this build.
    pub fn recheck_on_baseline(&self, results: &mut [GateResult]) {
        let Some(baseline) = self.baseline else {
            return;
        };
        for result in results {
            // These two have measured the last good build already.
            let has_compared = matches!(result.name, Gate::Ops | Gate::Speed);
            if result.fault() != Some(GateFault::Build) || has_compared {
                continue;
            }
            let _step = self.cx.progress.start(
                Step::Check,
                format!("{} on the last good build", result.name),
            );
            let control = GateRunner::new(self.cx, baseline, self.setup, None);
            if !control.is_ok_and(|control| control.ask(result.name).is_ok()) {
                result.status = GateStatus::Failed(GateFault::Inconclusive);
                result.detail += "\nThe last good build does not pass this either.";
            }
        }
    }

    /// The perplexity with the model's arguments as they are. The error says why there is none.
    pub fn perplexity(&self) -> Result<f64, String> {
        perplexity::figure(self).map_err(|error| error.to_string())
    }

    /// Fails only where the perplexity gate finds fault with the build itself.
    pub fn look_for_wrong_output(&self) -> Result<(), String> {
        match perplexity::run(self) {
            Err(GateError::Failed(GateFault::Build, detail)) => {
                Err(format!("perplexity: {detail}"))
            }
            _ => Ok(()),
        }
    }

    /// Passes a build whose output is right, and else says why not.
    ///
    /// The gate holds a build against its own CPU code, so it cannot run without a GPU and misses a build that is wrong
    /// on both. The `trusted` figure of another build covers those two cases.
    pub fn check_output(&self, trusted: Option<f64>) -> Result<(), String> {
        if self.devices.is_ok() {
            perplexity::run(self).map_err(|error| format!("perplexity: {error}"))?;
        }
        let Some(trusted) = trusted else {
            return self
                .gpus()
                .map(drop)
                .map_err(|_| "no other build gives a perplexity to hold it against".into());
        };
        let own = self.perplexity()?;
        if (own / trusted - 1.0).abs() * 100.0 <= perplexity::tolerance(self) {
            return Ok(());
        }
        Err(format!(
            "wrong output: its perplexity is {own:.2}, and that of the build in use is {trusted:.2}"
        ))
    }

    fn ask(&self, gate: Gate) -> GateOutcome {
        match gate {
            Gate::Starts => starts::run(self),
            Gate::Device => device::run(self),
            Gate::Ops => ops::run(self),
            Gate::Perplexity => perplexity::run(self),
            Gate::Speed => speed::run(self),
            Gate::Command => command::run(self),
        }
    }

    fn is_wanted(&self, gate: Gate) -> bool {
        match &self.setup.check.gates {
            Some(chosen) => chosen.contains(&gate) || self.is_required(gate),
            None => true,
        }
    }

    fn is_required(&self, gate: Gate) -> bool {
        if gate == Gate::Device && self.cx.host.has_amd_gpu() {
            return true;
        }
        let required = self.setup.check.require.as_deref();
        required.unwrap_or_default().contains(&gate)
    }

    fn judge(&self, name: Gate) -> Result<GateResult> {
        let _step = self.cx.progress.start(Step::Check, name.to_string());
        let (status, detail) = match self.ask(name) {
            Ok(detail) => (GateStatus::Passed, detail),
            Err(GateError::Failed(GateFault::OutOfMemory, reason)) => (
                GateStatus::Failed(GateFault::OutOfMemory),
                format!("the GPU is out of memory; is a server running? ({reason})"),
            ),
            Err(GateError::Failed(fault, reason)) => (GateStatus::Failed(fault), reason),
            Err(GateError::CannotRun(reason)) if self.is_required(name) => (
                GateStatus::Failed(GateFault::Inconclusive),
                format!("required, but {reason}"),
            ),
            Err(GateError::CannotRun(reason)) => (GateStatus::Skipped, reason),
            Err(GateError::Error(error)) => return Err(error),
        };
        Ok(GateResult {
            name,
            status,
            detail,
        })
    }

    pub(super) fn program(&self, name: &str) -> Result<PathBuf, GateError> {
        self.build
            .program(name)
            .ok_or_else(|| GateError::CannotRun(format!("the build has no {name}")))
    }

    pub(super) fn gpus(&self) -> Result<&Devices, GateError> {
        match &self.devices {
            Ok(devices) => Ok(devices),
            // Skipping would let a build through that nothing has looked at.
            Err(failure) if failure.is_disturbance => Err(GateError::after(
                failure,
                format!("the listing of the devices {failure}"),
            )),
            Err(failure) => Err(GateError::cannot_run(failure.to_string())),
        }
    }

    pub(super) fn model(&self) -> Result<&Path, GateError> {
        let Some(model) = &self.setup.workload.model else {
            return Err(GateError::cannot_run("no model is set"));
        };
        if !model.is_file() {
            let reason = format!("the model {} does not exist", model.display());
            return Err(GateError::CannotRun(reason));
        }
        Ok(model)
    }

    /// Judges once for each back end, given its devices with commas between them.
    ///
    /// Where there is only one back end, or the user has chosen the devices, `judge` runs once and
    /// gets none.
    pub(super) fn on_each_back_end(
        &self,
        mut judge: impl FnMut(Option<&str>) -> GateOutcome,
    ) -> GateOutcome {
        let back_ends: Vec<_> = self.devices.iter().flat_map(Devices::by_back_end).collect();
        if back_ends.len() < 2 || self.setup.workload.value("--device").is_some() {
            return judge(None);
        }
        let mut details = Vec::new();
        let mut any_passed = false;
        for devices in back_ends {
            let devices = devices.join(",");
            match judge(Some(&devices)) {
                Ok(detail) => {
                    any_passed = true;
                    details.push(format!("{devices}: {detail}"));
                }
                Err(GateError::CannotRun(reason)) => {
                    details.push(format!("{devices}: skipped, since {reason}"));
                }
                Err(GateError::Failed(fault, reason)) => {
                    return Err(GateError::Failed(fault, format!("{devices}: {reason}")));
                }
                Err(error @ GateError::Error(_)) => return Err(error),
            }
        }
        let details = details.join("\n");
        if !any_passed {
            return Err(GateError::CannotRun(details));
        }
        Ok(details)
    }

    pub(super) fn require_success(&self, what: &str, finished: &Finished) -> Result<(), GateError> {
        match finished.success() {
            Ok(()) => Ok(()),
            Err(failure) => Err(self.error_for(
                what,
                &FailedRun {
                    failure,
                    log: finished.output(),
                },
            )),
        }
    }

    /// Turns a program's failure into the gate's, with the cause where that is a known one.
    pub(super) fn error_for(&self, what: &str, failed_run: &FailedRun) -> GateError {
        let diagnosis = failed_run.diagnosis(&self.cx.host);
        let mut detail = format!("{what}: {}", failed_run.failure);
        if diagnosis.ran_out_of(Shortage::GpuMemory) {
            return GateError::Failed(GateFault::OutOfMemory, detail);
        }
        if let Some(finding) = diagnosis.findings.first() {
            detail += &format!(". {} [{}]", finding.cause, finding.id);
        }
        if diagnosis.blame() == Blame::Machine {
            return GateError::Failed(GateFault::Disturbed, detail);
        }
        GateError::after(&failed_run.failure, detail)
    }
}
