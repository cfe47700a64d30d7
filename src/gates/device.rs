//! Catches a build that does not see the GPU, and would quietly run on the CPU.

use super::Judge;
use super::halt::{Halt, Judgement};
use crate::diagnose::{self, Level};
use crate::host::Host;

pub fn run(judge: &Judge<'_>) -> Judgement {
    let host = &judge.cx.host;
    match &judge.devices {
        Ok(devices) if devices.has_rocm() || !host.has_amd_gpu() => Ok(devices.names().join(", ")),
        Err(_) if !host.has_amd_gpu() => Err(Halt::cannot_run("this machine has no AMD GPU")),
        _ if !can_open_gpu(host) => Err(Halt::cannot_run(
            "the GPU cannot be opened; see `rocbake doctor`",
        )),
        // A back end that is loaded at run time fails in silence, and another would hide that.
        Ok(devices) => Err(Halt::bad_build(format!(
            "the build lists {}, but no ROCm device",
            devices.names().join(", ")
        ))),
        Err(reason) => Err(Halt::after(reason, reason.to_string())),
    }
}

fn can_open_gpu(host: &Host) -> bool {
    let is_listed = host.is_wsl() || !host.gpus().is_empty();
    is_listed && diagnose::host::access(host).is_some_and(|finding| finding.level == Level::Ok)
}
