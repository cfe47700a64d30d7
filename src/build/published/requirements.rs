//! What a build asks of the machine that is to run it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::host::{Host, system_library};
use crate::base::types::GfxTarget;
use crate::base::types::text::join;
use crate::build::toolchain::elf;

#[derive(Clone, Serialize, Deserialize)]
pub struct Requirements {
    /// The system's libraries that it loads, each with the versions of its symbols, such as `GLIBC_2.34`.
    pub libraries: BTreeMap<String, BTreeSet<String>>,
    /// The one kind of CPU that it is made for, unless it runs on any.
    pub cpu: Option<String>,
    /// The GPUs that it has HIP code for. A build without HIP names none.
    pub targets: Vec<GfxTarget>,
}

impl Requirements {
    /// The requirements that this machine does not meet, each as a phrase that follows a variant's name.
    pub fn unmet_on(&self, host: &Host) -> Vec<String> {
        let mut unmet = Vec::new();
        if !self.targets.is_empty() && !host.gpus().is_empty() && !host.has_gpu_for(&self.targets) {
            let own = join(host.gpus().iter().map(|gpu| &gpu.target), ", ");
            unmet.push(format!(
                "is for the GPU {}, and this machine has {own}",
                join(&self.targets, ", ")
            ));
        }
        if self.cpu.as_ref().is_some_and(|cpu| *cpu != host.cpu()) {
            unmet.push("is made for another kind of CPU".into());
        }
        unmet.extend(
            self.libraries
                .iter()
                .filter_map(|(name, versions)| lack_of(name, versions)),
        );
        unmet
    }
}

fn lack_of(library: &str, wanted: &BTreeSet<String>) -> Option<String> {
    let Some(offered) = system_library(library).find_map(|path| elf::defined_versions(&path))
    else {
        return Some(format!(
            "needs the library {library}, which is not installed"
        ));
    };
    let lacking = wanted
        .difference(&offered)
        .max_by_key(|version| elf::numbers_of(version))?;
    let (family, version) = lacking.rsplit_once('_').unwrap_or_default();
    let newest = offered
        .iter()
        .filter_map(|own| own.strip_prefix(family)?.strip_prefix('_'));
    Some(
        match newest.max_by_key(|version| elf::numbers_of(version)) {
            Some(own) if family == "GLIBC" => {
                format!("needs glibc {version}, and this machine has {own}")
            }
            _ => format!("needs a newer {library}, with {lacking}"),
        },
    )
}
