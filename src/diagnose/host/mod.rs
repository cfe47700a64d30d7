//! Examines the machine. This only reads, and needs no ROCm, no root and no network.

mod access;
mod gpu;
mod shell;
mod strix_halo;
mod tools;

pub use access::access;
pub use gpu::{card_that_powers_down, how_to_give_the_gpu_more};
pub use shell::{UNIFIED_MEMORY, is_rocm_folder};
pub use strix_halo::{Kernel, kernel};

use super::{Finding, Level};
use crate::base::host::{Distro, Host};
use crate::base::store::Store;
use crate::base::types::Backend;

fn ok(id: &str, cause: impl Into<String>) -> Finding {
    Finding::new(id, Level::Ok, cause, "")
}

/// What decides whether a finished build with these back ends runs well here.
pub fn run_time_findings(host: &Host, backends: &[Backend]) -> Vec<Finding> {
    match backends {
        [] => Vec::new(),
        [Backend::Vulkan] => {
            let mut findings = vec![tools::vulkan_driver(host)];
            findings.extend(access(host));
            findings
        }
        _ if backends.contains(&Backend::Vulkan) => {
            let mut findings = findings_for_hip(host);
            findings.push(tools::vulkan_driver(host));
            findings
        }
        _ => findings_for_hip(host),
    }
}

fn findings_for_hip(host: &Host) -> Vec<Finding> {
    let distro = Distro::of(host);
    let mut findings = Vec::new();
    findings.extend(access(host));
    findings.extend(tools::nix_ld(host, &distro));
    findings.extend(strix_halo::kernel_fix(host, &distro));
    findings.extend(strix_halo::firmware(host, &distro));
    findings.push(shell::gfx_override(host));
    findings
}

/// `backend` is the one that this machine runs on.
pub fn all_findings(host: &Host, store: &Store, backend: Backend) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(access::absence(host));
    findings.extend(findings_for_hip(host));
    let vulkan = tools::vulkan(host, store);
    findings.extend(gpu::gtt_size(host, backend));
    findings.extend(gpu::job_timeout(host, vulkan.is_some()));
    findings.extend(gpu::several_cards(host));
    findings.extend(gpu::hangs_of_the_780m(host));
    findings.extend(shell::unified_memory(host, store));
    findings.push(shell::stale_env(host));
    findings.push(tools::distro_hip(host));
    findings.extend(vulkan);
    findings.push(tools::readiness(host, store));
    findings
}
