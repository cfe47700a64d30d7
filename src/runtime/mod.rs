//! The environment in which a build's programs run.

mod devices;
pub mod starts;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub use devices::Devices;

use crate::context::Context;
use crate::diagnose::host::is_rocm_folder;
use crate::error::{Blame, Problem, Result};
use crate::host::{Host, Tools};
use crate::model::{GfxTarget, text};
use crate::process::Job;
use crate::store::Build;
use crate::toolchain::Layout;

const DEVICE_VARIABLES: [&str; 4] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];
/// These send ROCm's libraries to another ROCm's files.
const REDIRECTS: [&str; 6] = [
    "ROCBLAS_TENSILE_LIBPATH",
    "HIPBLASLT_TENSILE_LIBPATH",
    "HIP_CLANG_PATH",
    "DEVICE_LIB_PATH",
    "LLVM_PATH",
    "ROCM_KPACK_PATH",
];
const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RuntimeError {
    #[error("the ROCm that {0} was built with is gone")]
    #[diagnostic(help("`rocbake build {0}` restores it"))]
    NoToolchain(crate::model::Name),

    #[error("could not run `{program}`: {reason}")]
    #[diagnostic(help("{hint}"))]
    NoProgram {
        program: String,
        reason: std::io::Error,
        hint: String,
    },
}

impl Problem for RuntimeError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoProgram { .. } => Blame::Call,
            Self::NoToolchain { .. } => Blame::Machine,
        }
    }
}

/// Changes to the user's environment.
#[derive(Clone)]
pub struct Runtime {
    /// `None` takes a variable away.
    pub changes: BTreeMap<String, Option<String>>,
    /// What was overruled, in words.
    pub notes: Vec<String>,
    exe: PathBuf,
}

impl Runtime {
    /// `own` is the recipe's `[env]`, which has the last word.
    pub fn new(cx: &Context, build: &Build, own: &BTreeMap<String, String>) -> Result<Self> {
        let host = &cx.host;
        let (rocm, targets) = (build.rocm(), &build.manifest.recipe.targets);
        let layout =
            Layout::of(&rocm).map_err(|_| RuntimeError::NoToolchain(build.variant.clone()))?;
        let mut set = layout.variables(&rocm.to_string_lossy());
        set.insert(
            "HIPCXX".into(),
            rocm.join(&layout.clang).display().to_string(),
        );
        let comgr_cache = cx.store.comgr_cache_path(&build.manifest.inputs.toolchain);
        set.insert(
            "AMD_COMGR_CACHE_DIR".into(),
            comgr_cache.display().to_string(),
        );

        let same_place = |a: &str, b: &str| {
            a == b
                || Path::new(a)
                    .canonicalize()
                    .is_ok_and(|a| Path::new(b).canonicalize().is_ok_and(|b| a == b))
        };
        let mut stale: Vec<_> = set
            .iter()
            .filter(|(name, ours)| {
                host.var(name)
                    .is_some_and(|theirs| !same_place(theirs, ours))
            })
            .map(|(name, _)| name.clone())
            .collect();
        let needs_override = host
            .var(OVERRIDE)
            .is_some_and(|version| is_needed(version, host, targets));
        let dropped = REDIRECTS
            .into_iter()
            .chain((!needs_override).then_some(OVERRIDE))
            .filter(|name| host.var(name).is_some());
        let dropped: Vec<_> = dropped.map(str::to_owned).collect();
        stale.extend(dropped.clone());

        let ours = layout.library_paths(&rocm);
        let theirs = host
            .var("LD_LIBRARY_PATH")
            .into_iter()
            .flat_map(std::env::split_paths)
            .filter(|folder| !ours.contains(folder));
        let (foreign, harmless): (Vec<_>, Vec<_>) =
            theirs.partition(|folder| is_rocm_folder(folder));
        stale.extend((!foreign.is_empty()).then(|| "the other ROCm in LD_LIBRARY_PATH".to_owned()));
        let search_list =
            |folders: Vec<PathBuf>| text::join(folders.iter().map(|folder| folder.display()), ":");
        set.insert(
            "LD_LIBRARY_PATH".into(),
            search_list([ours, harmless].concat()),
        );
        let programs = [build.bin(), rocm.join("bin")];
        let path = std::env::split_paths(host.var("PATH").unwrap_or(Tools::SYSTEM_PATH))
            .filter(|folder| !programs.contains(folder));
        set.insert(
            "PATH".into(),
            search_list(programs.iter().cloned().chain(path).collect()),
        );

        stale.retain(|name| !own.contains_key(name));
        let mut notes = Vec::from_iter(
            (!stale.is_empty()).then(|| format!("ignoring from your shell: {}", stale.join(", "))),
        );
        let picks_devices = DEVICE_VARIABLES
            .iter()
            .any(|name| host.env.contains_key(OsStr::new(name)) || own.contains_key(*name));
        if let Some(list) = host.visible_devices(targets).filter(|_| !picks_devices) {
            let hidden = host
                .gpus
                .iter()
                .map(|gpu| &gpu.target)
                .filter(|target| !targets.contains(target));
            notes.push(format!(
                "hiding {}, which this build leaves out",
                text::join(hidden, ", ")
            ));
            set.insert(DEVICE_VARIABLES[0].into(), list);
        }
        let set = set
            .into_iter()
            .chain(own.clone())
            .map(|(name, value)| (name, Some(value)));
        Ok(Self {
            changes: dropped
                .into_iter()
                .map(|name| (name, None))
                .chain(set)
                .collect(),
            notes,
            exe: host.exe.clone(),
        })
    }

    pub fn apply(&self, command: &mut Command) {
        for (name, value) in &self.changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    pub fn job(&self, program: &Path, limit: Duration) -> Job {
        Job::new(&self.exe, program, limit, |command| self.apply(command))
    }
}

/// An override is not stale if it is what lets this machine's GPU run a build that was made for a sibling.
fn is_needed(version: &str, host: &Host, targets: &[GfxTarget]) -> bool {
    let number = version.split('.').try_fold(0u32, |sum, part| {
        sum.checked_mul(100)?.checked_add(part.parse().ok()?)
    });
    !host.gpus.is_empty()
        && !host.has_gpu_for(targets)
        && number.is_some_and(|number| targets.contains(&GfxTarget::from_kfd(number)))
}
