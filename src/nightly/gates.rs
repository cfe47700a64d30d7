//! The gates that a build must pass.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::hooks::SHELL;
use super::{perplexity, speed, time_limit};
use crate::context::Context;
use crate::diagnose;
use crate::error::{Error, Result};
use crate::host::Distro;
use crate::model::{Check, Gate, Settings, Step};
use crate::runtime::{Finished, Runtime, gpu_devices, starts};
use crate::store::{Build, Store};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GateResult {
    pub name: Gate,
    pub status: Status,
    pub detail: String,
    /// Whether a failure says something of the build, and not just of the machine.
    #[serde(skip)]
    pub blames_build: bool,
    #[serde(skip)]
    pub is_out_of_memory: bool,
}

/// Why a gate did not pass.
pub(super) enum Halt {
    CannotRun(String),
    Failed(String),
    OutOfMemory(String),
    /// A failure that says nothing of the build.
    Inconclusive(String),
    Error(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// What a gate found, in words.
pub(super) type Judgement = Result<String, Halt>;

pub struct Checker<'a> {
    pub(super) cx: &'a Context,
    pub(super) build: &'a Build,
    pub(super) runtime: Runtime,
    pub(super) settings: &'a Settings,
    pub(super) baseline: Option<&'a Build>,
    pub(super) limit: Duration,
    /// The ROCm devices that the build lists, or why it lists none.
    devices: Result<Vec<String>, String>,
}

/// The variant's build that `build` is to be no slower than.
pub fn last_good(store: &Store, build: &Build) -> Result<Option<Build>> {
    let history = store.state()?.variants.remove(&build.variant).map(|variant| variant.history).unwrap_or_default();
    let earlier: Vec<_> = history.iter().take_while(|entry| entry.id != *build.id()).collect();
    earlier.iter().rev().find_map(|entry| store.build(&entry.id, &build.variant).transpose()).transpose()
}

impl<'a> Checker<'a> {
    pub fn new(cx: &'a Context, build: &'a Build, settings: &'a Settings, baseline: Option<&'a Build>) -> Result<Self> {
        let (runtime, limit) = (Runtime::new(&cx.host, build, &settings.env)?, time_limit(&settings.check));
        let devices = gpu_devices(build, &runtime, limit)?;
        Ok(Self { cx, build, runtime, settings, baseline, limit, devices })
    }

    pub fn run(&self) -> Result<Vec<GateResult>> {
        let Check { gates, require, .. } = &self.settings.check;
        let is_required = |gate: &Gate| {
            require.iter().flatten().any(|required| required == gate)
                || *gate == Gate::Device && self.cx.host.has_amd_gpu()
        };
        let is_wanted = |gate: &&Gate| gates.as_ref().is_none_or(|gates| gates.contains(gate)) || is_required(gate);
        Gate::value_variants().iter().filter(is_wanted).map(|gate| self.judge(*gate, is_required(gate))).collect()
    }

    fn judge(&self, name: Gate, is_required: bool) -> Result<GateResult> {
        let _step = self.cx.progress.start(Step::Check, name.to_string());
        let judgement = match name {
            Gate::Starts => self.starts(),
            Gate::Device => self.device(),
            Gate::Ops => self.ops(),
            Gate::Perplexity => perplexity::judge(self),
            Gate::Speed => speed::judge(self),
            Gate::Command => self.command(),
        };
        let blames_build = matches!(judgement, Err(Halt::Failed(_)));
        let is_out_of_memory = matches!(judgement, Err(Halt::OutOfMemory(_)));
        let (status, detail) = match judgement {
            Ok(detail) => (Status::Passed, detail),
            Err(Halt::Failed(detail) | Halt::Inconclusive(detail)) => (Status::Failed, detail),
            Err(Halt::OutOfMemory(detail)) => {
                (Status::Failed, format!("the GPU is out of memory; is a server running? ({detail})"))
            }
            Err(Halt::CannotRun(reason)) if is_required => (Status::Failed, format!("required, but {reason}")),
            Err(Halt::CannotRun(reason)) => (Status::Skipped, reason),
            Err(Halt::Error(error)) => return Err(error),
        };
        Ok(GateResult { name, status, detail, blames_build, is_out_of_memory })
    }

    pub(super) fn program(&self, name: &str) -> Result<PathBuf, Halt> {
        self.build.program(name).ok_or_else(|| Halt::CannotRun(format!("the build has no {name}")))
    }

    pub(super) fn gpus(&self) -> Result<&[String], Halt> {
        self.devices.as_deref().map_err(|reason| Halt::CannotRun(reason.clone()))
    }

    pub(super) fn model(&self) -> Result<&Path, Halt> {
        match self.settings.check.model.as_deref() {
            Some(model) if model.is_file() => Ok(model),
            Some(model) => Err(Halt::CannotRun(format!("the model {} does not exist", model.display()))),
            None => Err(Halt::CannotRun("no model is set".into())),
        }
    }

    pub(super) fn model_args(&self) -> &[String] {
        self.settings.check.args.as_deref().unwrap_or_default()
    }

    /// Turns a program's failure into the gate's, with the cause where that is a known one.
    pub(super) fn require_success(&self, what: &str, finished: &Finished) -> Result<(), Halt> {
        let Err(reason) = finished.success() else { return Ok(()) };
        let diagnosis = diagnose::explain(finished.output().as_bytes(), &Distro::of(&self.cx.host))?;
        Err(match diagnosis.findings.first() {
            _ if diagnosis.has("gpu-memory") => Halt::OutOfMemory(format!("{what}: {reason}")),
            Some(finding) => Halt::Failed(format!("{what}: {reason}. {} [{}]", finding.cause, finding.id)),
            None => Halt::Failed(format!("{what}: {reason}")),
        })
    }

    fn starts(&self) -> Judgement {
        let names: Vec<_> =
            starts::MAIN_PROGRAMS.into_iter().filter(|name| self.build.program(name).is_some()).collect();
        for name in &names {
            let started = starts::check(self.runtime.job(&self.program(name)?, self.limit))?;
            started.map_err(|reason| Halt::Failed(format!("{name}: {reason}")))?;
        }
        if names.is_empty() {
            Err(Halt::CannotRun("the build has none of the usual programs".into()))
        } else {
            Ok(names.join(", "))
        }
    }

    fn device(&self) -> Judgement {
        let host = &self.cx.host;
        let is_reachable =
            || diagnose::host::run_time_checks(host).iter().all(|it| it.id != "kfd-access" || it.fix.is_empty());
        match &self.devices {
            Ok(devices) => Ok(devices.join(", ")),
            Err(_) if !host.has_amd_gpu() => Err(Halt::CannotRun("this machine has no AMD GPU".into())),
            Err(_) if host.gpus.is_empty() || !is_reachable() => {
                Err(Halt::CannotRun("the GPU cannot be opened; see `rocbake doctor`".into()))
            }
            Err(reason) => Err(Halt::Failed(reason.clone())),
        }
    }

    /// With no GPU, or an unknown operation, test-backend-ops tests nothing, says OK and exits 0. So count its tests.
    fn ops(&self) -> Judgement {
        let (program, devices) = (self.program("test-backend-ops")?, self.gpus()?);
        let default = ["MUL_MAT", "FLASH_ATTN_EXT"].map(String::from);
        let mut total = 0;
        for device in devices {
            for operation in self.settings.check.ops.as_deref().filter(|ops| !ops.is_empty()).unwrap_or(&default) {
                let what = format!("{operation} on {device}");
                let finished = self.runtime.job(&program, self.limit).args(["-b", device, "-o", operation]).run()?;
                let count = finished.output().lines().find_map(|line| {
                    let (passed, all) = line.trim().strip_suffix(" tests passed")?.split_once('/')?;
                    Some((passed.parse::<u32>().ok()?, all.parse::<u32>().ok()?))
                });
                total += match (self.require_success(&what, &finished), count) {
                    (Ok(()) | Err(Halt::Failed(_)), Some((passed, all))) if passed < all => {
                        Err(Halt::Failed(format!("{what}: only {passed} of {all} tests passed")))
                    }
                    (Err(halt), _) => Err(halt),
                    (Ok(()), Some((passed @ 1.., _))) => Ok(passed),
                    (Ok(()), _) => Err(Halt::Failed(format!("{what}: no test ran"))),
                }?;
            }
        }
        Ok(format!("{total} tests on {}", devices.join(", ")))
    }

    fn command(&self) -> Judgement {
        /// As for `git bisect run`.
        const CANNOT_TELL: i32 = 125;
        let Check { command, model, .. } = &self.settings.check;
        let line = command.as_ref().ok_or(Halt::CannotRun("no command is set".into()))?;
        let job = self.runtime.job(SHELL.as_ref(), self.limit).args(["-c", line, "sh"]).args(self.model_args());
        let finished =
            job.env("ROCBAKE_BUILD", &self.build.path).env("ROCBAKE_MODEL", model.clone().unwrap_or_default()).run()?;
        if finished.code() == Some(CANNOT_TELL) {
            return Err(Halt::CannotRun(format!("the command could not tell (exit code {CANNOT_TELL})")));
        }
        self.require_success("the command", &finished).map(|()| "exit code 0".into())
    }
}
