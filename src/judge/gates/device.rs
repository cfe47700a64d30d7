//! Catches a build that does not see the GPU, and would quietly run on the CPU.

use super::GateRunner;
use super::error::{GateError, GateOutcome};
use crate::base::host::Host;
use crate::base::types::Backend;
use crate::diagnose::{self, Level};

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    let host = &gates.cx.host;
    let Some(backend) = gates.build.manifest.recipe.main_backend() else {
        return Err(GateError::cannot_run("the build is for the CPU alone"));
    };
    let wanted = match backend {
        Backend::Hip => "ROCm device",
        Backend::Vulkan => "AMD GPU",
    };
    match &gates.devices {
        Ok(devices) if devices.has_amd_gpu_through(backend) || !host.has_amd_gpu() => {
            Ok(devices.names().join(", "))
        }
        Err(_) if !host.has_amd_gpu() => Err(GateError::cannot_run("this machine has no AMD GPU")),
        _ if !can_open_gpu(host) => Err(GateError::cannot_run(
            "the GPU cannot be opened; see `rocbake doctor`",
        )),
        _ if backend == Backend::Vulkan && !host.missing_to_run_vulkan().is_empty() => Err(
            GateError::cannot_run("Vulkan's driver is not installed; see `rocbake doctor`"),
        ),
        // A back end that is loaded at run time fails in silence, and another would hide that.
        Ok(devices) => Err(GateError::bad_build(format!(
            "the build lists {}, but no {wanted}",
            devices.names().join(", ")
        ))),
        Err(reason) => Err(GateError::after(reason, reason.to_string())),
    }
}

fn can_open_gpu(host: &Host) -> bool {
    let is_listed = host.is_wsl() || !host.gpus().is_empty();
    is_listed && diagnose::host::access(host).is_some_and(|finding| finding.level == Level::Ok)
}
