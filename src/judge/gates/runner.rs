//! Puts one build through the gates, and gives them what they share.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;

use super::error::{GateError, GateOutcome};
use super::survey::Survey;
use super::{
    GateFault, GateResult, GateStatus, answers, command, device, ops, perplexity, speed, starts,
};
use crate::base::context::Context;
use crate::base::error::{Blame, Result};
use crate::base::process::{Failure, Finished};
use crate::base::store::Build;
use crate::base::types::{Gate, Step};
use crate::build::runtime::{Devices, Runtime};
use crate::diagnose::Shortage;
use crate::judge::measure::CheckSetup;
use crate::server::FailedRun;
use crate::server::client::ServerClient;

pub struct GateRunner<'a> {
    pub(super) cx: &'a Context,
    pub(super) build: &'a Build,
    pub(super) runtime: Runtime,
    pub(super) setup: &'a CheckSetup,
    /// The last good build, which this one is to be no worse than.
    pub(super) baseline: Option<&'a Build>,
    pub(super) limit: Duration,
    /// The GPUs that the build lists, or why it lists none.
    pub(super) devices: Result<Devices, Failure>,
    pub(super) service_survey: OnceCell<Survey>,
    pub(super) old_survey: OnceCell<Survey>,
    pub(super) new_survey: OnceCell<Survey>,
    pub(super) has_failed_a_gate: Cell<bool>,
}

/// The services, as far as the gates need to know of them.
pub trait ServiceAccess {
    /// The service that runs the last good build with the gates' model and flags, if it is idle.
    fn running_baseline(&self) -> Result<Option<ServerClient>>;
    /// Whether the remaining gates are to be left out once the outcome is known.
    fn is_a_pause_worth_sparing(&self) -> Result<bool>;
    fn free_the_gpu(&mut self) -> Result<()>;
}

impl<'a> GateRunner<'a> {
    pub fn new(
        cx: &'a Context,
        build: &'a Build,
        setup: &'a CheckSetup,
        baseline: Option<&'a Build>,
    ) -> Result<Self> {
        let runtime = setup.workload.runtime(cx, build)?;
        let limit = setup.check.time_limit();
        let devices = Devices::of(build, &runtime, limit)?;
        Ok(Self {
            cx,
            build,
            runtime,
            setup,
            baseline,
            limit,
            devices,
            service_survey: OnceCell::new(),
            old_survey: OnceCell::new(),
            new_survey: OnceCell::new(),
            has_failed_a_gate: Cell::new(false),
        })
    }

    /// The gates that need no model come first, and run beside the services.
    pub fn run(&self, services: &mut dyn ServiceAccess) -> Result<Vec<GateResult>> {
        self.run_among(Gate::value_variants(), services)
    }

    /// Runs those of these gates that are wanted.
    pub fn run_among(
        &self,
        gates: &[Gate],
        services: &mut dyn ServiceAccess,
    ) -> Result<Vec<GateResult>> {
        let mut gates = gates.to_vec();
        gates.retain(|gate| self.is_wanted(*gate));
        let mut results = Vec::new();
        let mut is_gpu_free = false;
        let spares_the_pause = services.is_a_pause_worth_sparing()?;
        for (index, &gate) in gates.iter().enumerate() {
            let loads_the_model = self.may_load_the_model(gate);
            if loads_the_model && spares_the_pause && self.has_failed_a_gate.get() {
                results.push(spared(gate));
                continue;
            }
            if loads_the_model && !is_gpu_free {
                self.ask_the_service(services)?;
                services.free_the_gpu()?;
                is_gpu_free = true;
            }
            let name = format!("{gate} ({} of {})", index + 1, gates.len());
            let _step = self.cx.progress.start(Step::Check, name);
            let mut result = self.judge(gate)?;
            if result.fault() == Some(GateFault::OutOfMemory) && !is_gpu_free {
                self.ask_the_service(services)?;
                services.free_the_gpu()?;
                is_gpu_free = true;
                result = self.judge(gate)?;
            }
            if result.fault().is_some() {
                self.has_failed_a_gate.set(true);
            }
            results.push(result);
        }
        Ok(results)
    }

    fn may_load_the_model(&self, gate: Gate) -> bool {
        match gate {
            Gate::Starts | Gate::Device | Gate::Ops => false,
            Gate::Answers | Gate::Perplexity | Gate::Speed => self.model().is_ok(),
            Gate::Command => self.setup.check.command.is_some(),
        }
    }

    fn ask_the_service(&self, services: &dyn ServiceAccess) -> Result<()> {
        if (self.is_wanted(Gate::Answers) || self.measures_the_server())
            && let Some(client) = services.running_baseline()?
        {
            self.survey_the_service(&client)?;
        }
        Ok(())
    }

    pub(super) fn measures_the_server(&self) -> bool {
        self.is_wanted(Gate::Speed) && self.setup.check.server != Some(false)
    }

    /// Runs the gates that another build failed on this one, which is the last good one.
    pub fn recheck(&self, results: &mut [GateResult]) {
        for result in results {
            if !result.wants_a_recheck() {
                continue;
            }
            let what = format!("{} on the last good build", result.name);
            let _step = self.cx.progress.start(Step::Check, what);
            if self.ask(result.name).is_err() {
                result.excuse();
            }
        }
    }

    fn ask(&self, gate: Gate) -> GateOutcome {
        match gate {
            Gate::Starts => starts::run(self),
            Gate::Device => device::run(self),
            Gate::Ops => ops::run(self),
            Gate::Answers => answers::run(self),
            Gate::Perplexity => perplexity::run(self),
            Gate::Speed => speed::run(self),
            Gate::Command => command::run(self),
        }
    }

    pub(super) fn is_wanted(&self, gate: Gate) -> bool {
        self.setup.check.wants(gate) || self.is_required(gate)
    }

    fn is_required(&self, gate: Gate) -> bool {
        let is_for_a_gpu = self.build.manifest.recipe.main_backend().is_some();
        let must_find_one = is_for_a_gpu && self.cx.host.has_amd_gpu();
        self.setup.check.requires(gate) || (gate == Gate::Device && must_find_one)
    }

    fn judge(&self, name: Gate) -> Result<GateResult> {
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
            return Err(GateError::could_not_tell(&reason));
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

fn spared(name: Gate) -> GateResult {
    GateResult {
        name,
        status: GateStatus::Skipped,
        detail: "an earlier gate failed, so the server was not kept waiting for this".into(),
    }
}
