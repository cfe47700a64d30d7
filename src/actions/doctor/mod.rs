//! Examines the machine, and makes the result fit to share.

mod anonymous;
mod builds;
mod last_night;
mod services;
mod store;

use serde::Serialize;

pub use anonymous::PrivateNames;

use crate::base::context::Context;
use crate::base::host::{Distro, Gpu, Host};
use crate::base::types::{Backend, GfxTarget};
use crate::diagnose::{self, Finding, Level};

#[derive(Serialize)]
pub struct Examination {
    pub system: String,
    pub kernel: Option<String>,
    pub gpus: Vec<GpuFacts>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct GpuFacts {
    pub target: GfxTarget,
    pub name: String,
    pub integrated: bool,
    pub memory: Option<u64>,
    /// The first family of tarballs to be tried.
    pub family: String,
    /// The back end that it gets unless a recipe says otherwise.
    pub backend: Backend,
    /// Whether `rocbake build` builds for this GPU by default.
    pub chosen: bool,
}

pub fn examine(cx: &Context) -> Examination {
    let host = &cx.host;
    let current = cx.store.find_build(None).ok();
    let backend = current.and_then(|build| build.manifest.recipe.main_backend());
    let backend = backend.unwrap_or_else(|| host.default_backend());
    let mut findings = diagnose::host::all_findings(host, &cx.store, backend);
    findings.extend(store::findings(cx));
    findings.extend(builds::findings(cx));
    findings.extend(services::findings(cx));
    findings.extend(last_night::overdue(cx).or_else(|| last_night::finding(cx)));
    Examination {
        system: Distro::of(host).name,
        kernel: host.kernel(),
        gpus: host
            .gpus()
            .iter()
            .map(|gpu| describe(host, gpu, backend))
            .collect(),
        findings,
    }
}

fn describe(host: &Host, gpu: &Gpu, backend: Backend) -> GpuFacts {
    let integrated = gpu.target.is_integrated();
    let chosen = host.chosen_gpus();
    GpuFacts {
        target: gpu.target.clone(),
        name: host.name_of(gpu),
        integrated,
        memory: host.usable_memory(gpu, backend),
        family: gpu.target.families().swap_remove(0),
        backend: if gpu.target.needs_vulkan() {
            Backend::Vulkan
        } else {
            Backend::Hip
        },
        chosen: chosen.contains(&gpu),
    }
}

impl Examination {
    pub fn has_errors(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.level == Level::Error)
    }

    pub fn make_anonymous(&mut self, names: &PrivateNames) {
        for finding in &mut self.findings {
            finding.cause = names.hide_in_prose(&finding.cause);
            finding.fix = names.hide_in_prose(&finding.fix.to_string()).into();
        }
        if let Some(kernel) = &mut self.kernel {
            *kernel = names.hide(kernel);
        }
    }
}
