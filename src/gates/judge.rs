//! The gates that a build must pass.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::hooks::SHELL;
use super::{ops, perplexity, speed, time_limit};
use crate::context::Context;
use crate::diagnose::{self, Shortage};
use crate::error::{Error, Result};
use crate::host::Distro;
use crate::measure::model_args::{DEVICE, LeftOut, ModelArgs};
use crate::model::{Check, Gate, Settings, Step};
use crate::process::Finished;
use crate::runtime::{Devices, Runtime, starts};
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

impl Halt {
    fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::CannotRun(reason) => Self::CannotRun(reword(reason)),
            Self::Failed(reason) => Self::Failed(reword(reason)),
            Self::OutOfMemory(reason) => Self::OutOfMemory(reword(reason)),
            Self::Inconclusive(reason) => Self::Inconclusive(reword(reason)),
            Self::Error(error) => Self::Error(error),
        }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotRun(reason)
            | Self::Failed(reason)
            | Self::OutOfMemory(reason)
            | Self::Inconclusive(reason) => f.write_str(reason),
            Self::Error(error) => error.fmt(f),
        }
    }
}

/// What a gate found, in words.
pub(super) type Judgement = Result<String, Halt>;

pub struct Judge<'a> {
    pub(super) cx: &'a Context,
    pub(super) build: &'a Build,
    pub(super) runtime: Runtime,
    pub(super) settings: &'a Settings,
    pub(super) baseline: Option<&'a Build>,
    pub(super) limit: Duration,
    pub(super) left_out: RefCell<LeftOut>,
    /// The GPUs that the build lists, or why it lists none.
    devices: Result<Devices, String>,
}

/// The variant's build that `build` is to be no slower than.
pub fn last_good(store: &Store, build: &Build) -> Result<Option<Build>> {
    let history = store
        .state()?
        .variants
        .remove(&build.variant)
        .map(|variant| variant.history)
        .unwrap_or_default();
    let earlier: Vec<_> = history
        .iter()
        .take_while(|entry| entry.id != *build.id())
        .collect();
    earlier
        .iter()
        .rev()
        .find_map(|entry| store.build(&entry.id, &build.variant).transpose())
        .transpose()
}

impl<'a> Judge<'a> {
    pub fn new(
        cx: &'a Context,
        build: &'a Build,
        settings: &'a Settings,
        baseline: Option<&'a Build>,
    ) -> Result<Self> {
        let (runtime, limit) = (
            Runtime::new(cx, build, &settings.env)?,
            time_limit(&settings.check),
        );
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
        let Check { gates, require, .. } = &self.settings.check;
        let is_required = |gate: &Gate| {
            require.iter().flatten().any(|required| required == gate)
                || *gate == Gate::Device && self.cx.host.has_amd_gpu()
        };
        let is_wanted = |gate: &&Gate| {
            gates.as_ref().is_none_or(|gates| gates.contains(gate)) || is_required(gate)
        };
        let wanted = Gate::value_variants().iter().filter(is_wanted);
        let results = wanted
            .map(|gate| self.judge(*gate, is_required(gate)))
            .collect();
        self.left_out.borrow().mention(&*self.cx.progress);
        results
    }

    fn judge(&self, name: Gate, is_required: bool) -> Result<GateResult> {
        let _step = self.cx.progress.start(Step::Check, name.to_string());
        let judgement = match name {
            Gate::Starts => self.starts(),
            Gate::Device => self.device(),
            Gate::Ops => ops::run(self),
            Gate::Perplexity => perplexity::run(self),
            Gate::Speed => speed::run(self),
            Gate::Command => self.command(),
        };
        let blames_build = matches!(judgement, Err(Halt::Failed(_)));
        let is_out_of_memory = matches!(judgement, Err(Halt::OutOfMemory(_)));
        let (status, detail) = match judgement {
            Ok(detail) => (Status::Passed, detail),
            Err(Halt::Failed(detail) | Halt::Inconclusive(detail)) => (Status::Failed, detail),
            Err(Halt::OutOfMemory(detail)) => (
                Status::Failed,
                format!("the GPU is out of memory; is a server running? ({detail})"),
            ),
            Err(Halt::CannotRun(reason)) if is_required => {
                (Status::Failed, format!("required, but {reason}"))
            }
            Err(Halt::CannotRun(reason)) => (Status::Skipped, reason),
            Err(Halt::Error(error)) => return Err(error),
        };
        Ok(GateResult {
            name,
            status,
            detail,
            blames_build,
            is_out_of_memory,
        })
    }

    pub(super) fn program(&self, name: &str) -> Result<PathBuf, Halt> {
        self.build
            .program(name)
            .ok_or_else(|| Halt::CannotRun(format!("the build has no {name}")))
    }

    pub(super) fn gpus(&self) -> Result<&Devices, Halt> {
        self.devices
            .as_ref()
            .map_err(|reason| Halt::CannotRun(reason.clone()))
    }

    /// Judges once for each back end, given its devices with commas between them.
    ///
    /// Where there is only one back end, or the user has chosen the devices, `judge` runs once and gets none.
    pub(super) fn on_each_back_end(&self, judge: impl Fn(Option<&str>) -> Judgement) -> Judgement {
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
                    details.push(format!("{devices}: skipped, since {reason}"))
                }
                Err(halt) => return Err(halt.reworded(|reason| format!("{devices}: {reason}"))),
            }
        }
        let details = details.join("\n");
        if any_passed {
            Ok(details)
        } else {
            Err(Halt::CannotRun(details))
        }
    }

    pub(super) fn model(&self) -> Result<&Path, Halt> {
        match self.settings.check.model.as_deref() {
            Some(model) if model.is_file() => Ok(model),
            Some(model) => Err(Halt::CannotRun(format!(
                "the model {} does not exist",
                model.display()
            ))),
            None => Err(Halt::CannotRun("no model is set".into())),
        }
    }

    pub(super) fn model_args(&self) -> &[String] {
        self.settings.check.args.as_deref().unwrap_or_default()
    }

    /// Turns a program's failure into the gate's, with the cause where that is a known one.
    pub(super) fn require_success(&self, what: &str, finished: &Finished) -> Result<(), Halt> {
        let Err(reason) = finished.success() else {
            return Ok(());
        };
        let diagnosis =
            diagnose::explain(finished.output().as_bytes(), &Distro::of(&self.cx.host))?;
        Err(match diagnosis.findings.first() {
            _ if diagnosis.ran_out_of(Shortage::GpuMemory) => {
                Halt::OutOfMemory(format!("{what}: {reason}"))
            }
            Some(finding) => Halt::Failed(format!(
                "{what}: {reason}. {} [{}]",
                finding.cause, finding.id
            )),
            None => Halt::Failed(format!("{what}: {reason}")),
        })
    }

    fn starts(&self) -> Judgement {
        let names: Vec<_> = starts::MAIN_PROGRAMS
            .into_iter()
            .filter(|name| self.build.program(name).is_some())
            .collect();
        for name in &names {
            let started = starts::attempt(self.runtime.job(&self.program(name)?, self.limit))?;
            started.map_err(|reason| Halt::Failed(format!("{name}: {reason}")))?;
        }
        if names.is_empty() {
            Err(Halt::CannotRun(
                "the build has none of the usual programs".into(),
            ))
        } else {
            Ok(names.join(", "))
        }
    }

    fn device(&self) -> Judgement {
        let host = &self.cx.host;
        let is_reachable = || {
            diagnose::host::run_time_findings(host)
                .iter()
                .all(|it| it.id != "kfd-access" || it.fix.is_empty())
        };
        match &self.devices {
            Ok(devices) if devices.has_rocm() || !host.has_amd_gpu() => {
                Ok(devices.names().join(", "))
            }
            Err(_) if !host.has_amd_gpu() => {
                Err(Halt::CannotRun("this machine has no AMD GPU".into()))
            }
            _ if host.gpus.is_empty() || !is_reachable() => Err(Halt::CannotRun(
                "the GPU cannot be opened; see `rocbake doctor`".into(),
            )),
            // A back end that is loaded at run time fails in silence, and another would hide that.
            Ok(devices) => Err(Halt::Failed(format!(
                "the build lists {}, but no ROCm device",
                devices.names().join(", ")
            ))),
            Err(reason) => Err(Halt::Failed(reason.clone())),
        }
    }

    fn command(&self) -> Judgement {
        /// As for `git bisect run`.
        const CANNOT_TELL: i32 = 125;
        let Check { command, model, .. } = &self.settings.check;
        let line = command
            .as_ref()
            .ok_or(Halt::CannotRun("no command is set".into()))?;
        let job = self
            .runtime
            .job(SHELL.as_ref(), self.limit)
            .args(["-c", line, "sh"])
            .args(self.model_args());
        let finished = job
            .env("ROCBAKE_BUILD", &self.build.path)
            .env("ROCBAKE_MODEL", model.clone().unwrap_or_default())
            .run()?;
        if finished.code() == Some(CANNOT_TELL) {
            return Err(Halt::CannotRun(format!(
                "the command could not tell (exit code {CANNOT_TELL})"
            )));
        }
        self.require_success("the command", &finished)
            .map(|()| "exit code 0".into())
    }
}
