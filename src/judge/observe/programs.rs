//! The probes that load no model: whether the programs start, which GPUs they list, and the user's own command.

use super::{CommandSaid, Gpus, Listing, MachineGpu, Observer, Seen};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::process::Job;
use crate::base::types::Backend;
use crate::build::runtime::Devices;
use crate::build::runtime::starts::{MAIN_PROGRAMS, attempt};
use crate::diagnose::{self, Level};

/// The exit code by which the user's command says that it cannot tell. `git bisect run` uses the same code.
pub const CANNOT_TELL: i32 = 125;

impl Observer<'_> {
    pub(super) fn start_each_program(&self) -> Result<Seen<Vec<&'static str>>> {
        let runtime = self.runtime()?;
        let mut started = Vec::new();
        for name in MAIN_PROGRAMS {
            let Some(program) = self.subject.build.program(name) else {
                continue;
            };
            if let Err(failure) = attempt(runtime.job(&program, self.settings.time_limit))? {
                return Ok(Err(
                    self.plain_breakdown(&failure, format!("{name}: {failure}"))
                ));
            }
            started.push(name);
        }
        Ok(Ok(started))
    }

    pub(super) fn list_devices(&self) -> Result<Listing> {
        let backend = self.seen.facts.backend;
        let gpus = match Devices::of(
            &self.subject.build,
            &self.runtime()?,
            self.settings.time_limit,
        )? {
            Ok(devices) => Ok(Gpus {
                by_back_end: devices.by_back_end().map(<[String]>::to_vec).collect(),
                has_amds: backend.is_some_and(|backend| devices.has_amd_gpu_through(backend)),
            }),
            Err(failure) => Err(self.plain_breakdown(&failure, failure.to_string())),
        };
        Ok(Listing {
            gpus,
            machine: machine_gpu(&self.cx.host, backend),
        })
    }

    pub(super) fn run_the_command(&self) -> Result<Seen<CommandSaid>> {
        let Some(line) = &self.settings.command else {
            return Ok(Ok(CommandSaid::CannotTell));
        };
        let host = &self.cx.host;
        let workload = &self.subject.workload;
        let runtime = self.runtime()?;
        let finished = Job::shell(&host.exe, line, self.settings.time_limit, |command| {
            runtime.apply(command)
        })
        .args(workload.args.clone().anchored(&workload.folder).words())
        .env("ROCBAKE_BUILD", &self.subject.build.path)
        .env("ROCBAKE_MODEL", workload.model.clone().unwrap_or_default())
        .run()?;
        if finished.code() == Some(CANNOT_TELL) {
            return Ok(Ok(CommandSaid::CannotTell));
        }
        Ok(self
            .require_success("the command", &finished)
            .map(|()| CommandSaid::Good))
    }
}

fn machine_gpu(host: &Host, backend: Option<Backend>) -> MachineGpu {
    if !host.has_amd_gpu() {
        return MachineGpu::Absent;
    }
    let is_listed = host.is_wsl() || !host.gpus().is_empty();
    let can_be_opened =
        diagnose::host::access(host).is_some_and(|finding| finding.level == Level::Ok);
    if !is_listed || !can_be_opened {
        return MachineGpu::Unusable("the GPU cannot be opened; see `rocbake doctor`");
    }
    if backend == Some(Backend::Vulkan) && !host.missing_to_run_vulkan().is_empty() {
        return MachineGpu::Unusable("Vulkan's driver is not installed; see `rocbake doctor`");
    }
    MachineGpu::Usable
}
