//! Puts one build through the gates, and gives them what they share.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;

use super::halt::{Halt, Judgement};
use super::{Fault, GateResult, Ruling, command, device, ops, perplexity, speed, starts};
use crate::context::Context;
use crate::diagnose::Shortage;
use crate::error::{Blame, Result};
use crate::measure::model_args::{DEVICE, LeftOut, ModelArgs};
use crate::measure::{Mishap, time_limit};
use crate::process::{Failure, Finished};
use crate::runtime::{Devices, Runtime};
use crate::store::Build;
use crate::types::{Gate, Settings, Step};

pub struct Judge<'a> {
    pub(super) cx: &'a Context,
    pub(super) build: &'a Build,
    pub(super) runtime: Runtime,
    pub(super) settings: &'a Settings,
    /// The last good build, which this one is to be no worse than.
    pub(super) baseline: Option<&'a Build>,
    pub(super) limit: Duration,
    pub(super) left_out: RefCell<LeftOut>,
    /// The GPUs that the build lists, or why it lists none.
    pub(super) devices: Result<Devices, Failure>,
}

impl<'a> Judge<'a> {
    pub fn new(
        cx: &'a Context,
        build: &'a Build,
        settings: &'a Settings,
        baseline: Option<&'a Build>,
    ) -> Result<Self> {
        let runtime = Runtime::new(cx, build, &settings.env)?;
        let limit = time_limit(&settings.check);
        let devices = Devices::of(build, &runtime, limit)?;
        Ok(Self {
            cx,
            build,
            runtime,
            settings,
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
    pub fn acquit(&self, results: &mut [GateResult]) {
        let Some(baseline) = self.baseline else {
            return;
        };
        for result in results {
            // These two have measured the last good build already.
            let has_compared = matches!(result.name, Gate::Ops | Gate::Speed);
            if result.fault() != Some(Fault::Build) || has_compared {
                continue;
            }
            let _step = self.cx.progress.start(
                Step::Check,
                format!("{} on the last good build", result.name),
            );
            let control = Judge::new(self.cx, baseline, self.settings, None);
            if !control.is_ok_and(|control| control.ask(result.name).is_ok()) {
                result.ruling = Ruling::Failed(Fault::Inconclusive);
                result.detail += "\nThe last good build does not pass this either.";
            }
        }
    }

    /// The perplexity with the model's arguments as they are. The error says why there is none.
    pub fn perplexity(&self) -> Result<f64, String> {
        perplexity::figure(self).map_err(|halt| halt.to_string())
    }

    /// Fails only where the perplexity gate finds fault with the build itself.
    pub fn look_for_wrong_output(&self) -> Result<(), String> {
        match perplexity::run(self) {
            Err(Halt::Failed(Fault::Build, detail)) => Err(format!("perplexity: {detail}")),
            _ => Ok(()),
        }
    }

    /// Passes a build whose output is right, and else says why not.
    ///
    /// The gate holds a build against its own CPU code, so it cannot run without a GPU and misses a build that is wrong
    /// on both. The `trusted` figure of another build covers those two cases.
    pub fn vouch_for_output(&self, trusted: Option<f64>) -> Result<(), String> {
        if self.devices.is_ok() {
            perplexity::run(self).map_err(|halt| format!("perplexity: {halt}"))?;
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

    fn ask(&self, gate: Gate) -> Judgement {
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
        match &self.settings.check.gates {
            Some(chosen) => chosen.contains(&gate) || self.is_required(gate),
            None => true,
        }
    }

    fn is_required(&self, gate: Gate) -> bool {
        if gate == Gate::Device && self.cx.host.has_amd_gpu() {
            return true;
        }
        let required = self.settings.check.require.as_deref();
        required.unwrap_or_default().contains(&gate)
    }

    fn judge(&self, name: Gate) -> Result<GateResult> {
        let _step = self.cx.progress.start(Step::Check, name.to_string());
        let (ruling, detail) = match self.ask(name) {
            Ok(detail) => (Ruling::Passed, detail),
            Err(Halt::Failed(Fault::OutOfMemory, reason)) => (
                Ruling::Failed(Fault::OutOfMemory),
                format!("the GPU is out of memory; is a server running? ({reason})"),
            ),
            Err(Halt::Failed(fault, reason)) => (Ruling::Failed(fault), reason),
            Err(Halt::CannotRun(reason)) if self.is_required(name) => (
                Ruling::Failed(Fault::Inconclusive),
                format!("required, but {reason}"),
            ),
            Err(Halt::CannotRun(reason)) => (Ruling::Skipped, reason),
            Err(Halt::Error(error)) => return Err(error),
        };
        Ok(GateResult {
            name,
            ruling,
            detail,
        })
    }

    pub(super) fn program(&self, name: &str) -> Result<PathBuf, Halt> {
        self.build
            .program(name)
            .ok_or_else(|| Halt::CannotRun(format!("the build has no {name}")))
    }

    pub(super) fn gpus(&self) -> Result<&Devices, Halt> {
        match &self.devices {
            Ok(devices) => Ok(devices),
            // Skipping would let a build through that nothing has looked at.
            Err(failure) if failure.is_disturbance => Err(Halt::after(
                failure,
                format!("the listing of the devices {failure}"),
            )),
            Err(failure) => Err(Halt::cannot_run(failure.to_string())),
        }
    }

    pub(super) fn model(&self) -> Result<&Path, Halt> {
        let Some(model) = &self.settings.check.model else {
            return Err(Halt::cannot_run("no model is set"));
        };
        if !model.is_file() {
            let reason = format!("the model {} does not exist", model.display());
            return Err(Halt::CannotRun(reason));
        }
        Ok(model)
    }

    pub(super) fn model_args(&self) -> &[String] {
        self.settings.check.args.as_deref().unwrap_or_default()
    }

    /// Judges once for each back end, given its devices with commas between them.
    ///
    /// Where there is only one back end, or the user has chosen the devices, `judge` runs once and
    /// gets none.
    pub(super) fn on_each_back_end(
        &self,
        mut judge: impl FnMut(Option<&str>) -> Judgement,
    ) -> Judgement {
        let back_ends: Vec<_> = self.devices.iter().flat_map(Devices::by_back_end).collect();
        if back_ends.len() < 2 || ModelArgs::parse(self.model_args()).has(DEVICE) {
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
                Err(Halt::CannotRun(reason)) => {
                    details.push(format!("{devices}: skipped, since {reason}"));
                }
                Err(Halt::Failed(fault, reason)) => {
                    return Err(Halt::Failed(fault, format!("{devices}: {reason}")));
                }
                Err(error @ Halt::Error(_)) => return Err(error),
            }
        }
        let details = details.join("\n");
        if !any_passed {
            return Err(Halt::CannotRun(details));
        }
        Ok(details)
    }

    pub(super) fn require_success(&self, what: &str, finished: &Finished) -> Result<(), Halt> {
        match finished.success() {
            Ok(()) => Ok(()),
            Err(failure) => Err(self.halt_for(
                what,
                &Mishap {
                    failure,
                    log: finished.output(),
                },
            )),
        }
    }

    /// Turns a program's failure into the gate's, with the cause where that is a known one.
    pub(super) fn halt_for(&self, what: &str, mishap: &Mishap) -> Halt {
        let diagnosis = mishap.diagnosis(&self.cx.host);
        let mut detail = format!("{what}: {}", mishap.failure);
        if diagnosis.ran_out_of(Shortage::GpuMemory) {
            return Halt::Failed(Fault::OutOfMemory, detail);
        }
        if let Some(finding) = diagnosis.findings.first() {
            detail += &format!(". {} [{}]", finding.cause, finding.id);
        }
        if diagnosis.blame() == Blame::Machine {
            return Halt::Failed(Fault::Disturbed, detail);
        }
        Halt::after(&mishap.failure, detail)
    }
}
