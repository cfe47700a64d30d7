//! Examines the machine, and makes the result fit to share.

use serde::Serialize;

use crate::context::Context;
use crate::diagnose::{self, Finding, Level};
use crate::host::{Distro, Gpu, Host, file_name};
use crate::model::GfxTarget;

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
    /// Whether `rocbake build` takes it unasked.
    pub chosen: bool,
}

pub fn examine(cx: &Context) -> Examination {
    let host = &cx.host;
    Examination {
        system: Distro::of(host).name,
        kernel: host.kernel(),
        gpus: host.gpus.iter().map(|gpu| describe(host, gpu)).collect(),
        findings: diagnose::host::all_findings(host, &cx.store),
    }
}

fn describe(host: &Host, gpu: &Gpu) -> GpuFacts {
    let integrated = gpu.target.is_integrated();
    let shared_memory = if integrated { gpu.gtt.unwrap_or(0) } else { 0 };
    let (chosen, _) = host.chosen_gpus();
    GpuFacts {
        target: gpu.target.clone(),
        name: gpu.target.product().to_owned(),
        integrated,
        memory: gpu.memory.map(|own| own + shared_memory),
        family: gpu.target.families().swap_remove(0),
        chosen: chosen.iter().any(|chosen| chosen.index == gpu.index),
    }
}

impl Examination {
    pub fn has_errors(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.level == Level::Error)
    }

    pub fn make_anonymous(&mut self, host: &Host) {
        for finding in &mut self.findings {
            finding.cause = anonymous(host, &finding.cause);
            finding.fix = anonymous(host, &finding.fix);
        }
        if let Some(kernel) = &mut self.kernel {
            *kernel = anonymous(host, kernel);
        }
    }
}

/// A text without the home folder, the user's name and the host's name.
pub fn anonymous(host: &Host, text: &str) -> String {
    let home = host.home.to_string_lossy();
    let text = if home.len() > 1 {
        text.replace(&*home, "~")
    } else {
        text.to_owned()
    };
    let names = private_names(host);
    let words: Vec<_> = text.split(' ').map(|word| hide(&names, word)).collect();
    words.join(" ")
}

fn private_names(host: &Host) -> Vec<String> {
    let hostname = host
        .read_system("/proc/sys/kernel/hostname")
        .or_else(|| host.read_system("/etc/hostname"));
    let names = [
        host.var("USER"),
        host.var("LOGNAME"),
        Some(file_name(&host.home)),
        hostname.as_deref(),
        host.var("HOSTNAME"),
    ];
    names
        .into_iter()
        .flatten()
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}

/// Names are looked for within paths and addresses only, so that a user called "build" does not garble the prose.
fn hide(names: &[String], word: &str) -> String {
    let mut word = word.to_owned();
    if word.contains(['/', '@', '-']) {
        for name in names {
            word = word.replace(name, "***");
        }
    }
    word
}
