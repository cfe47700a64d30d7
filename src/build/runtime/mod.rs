//! The environment in which a build's programs run.

mod devices;
mod shell;
pub mod starts;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub use devices::{Devices, GpuSearch};
pub use shell::settings_for_llama_cpp;

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::Host;
use crate::base::process::Job;
use crate::base::store::{Build, BuildVariables, recipe_picks_devices};
use crate::base::types::{Backend, GfxTarget, Recipe, text};
use crate::build::toolchain::{self, Layout};

type Variables = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RuntimeError {
    #[error("the ROCm that {0} was built with is gone")]
    #[diagnostic(help("`rocbake build {0}` restores it"))]
    NoToolchain(crate::base::types::Name),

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
            Self::NoProgram { .. } => Blame::Usage,
            Self::NoToolchain { .. } => Blame::Machine,
        }
    }
}

/// Changes to the user's environment.
#[derive(Clone)]
pub struct Runtime {
    /// `None` takes a variable away.
    pub changes: BTreeMap<String, Option<String>>,
    /// Notes for the user on which of the shell's settings are ignored, and which GPUs are hidden.
    pub notes: Vec<String>,
    /// The working folder of each job.
    pub folder: Option<PathBuf>,
    exe: PathBuf,
}

impl Runtime {
    /// The recipe's `[env]` has the last word.
    pub fn new(cx: &Context, build: &Build, recipe_env: &Variables) -> Result<Self> {
        build.note_use();
        let Some(rocm) = build.rocm() else {
            return Ok(Self::without_rocm(&cx.host, build, recipe_env));
        };
        let host = &cx.host;
        toolchain::unpack_if_packed(cx, build)?;
        let targets = &build.manifest.recipe.targets;
        let layout =
            Layout::to_run(&rocm).map_err(|_| RuntimeError::NoToolchain(build.variant.clone()))?;

        let visible_devices = devices_to_show(host, targets, recipe_env);
        let own = BuildVariables {
            rocm: &rocm,
            comgr_cache: cx.store.comgr_cache_path(build),
            visible_devices: visible_devices.as_deref(),
            recipe_env,
        };
        let mut variables = compiler_variables(&layout, &rocm);
        variables.extend(own.into_map());

        let misleading = shell::misleading_variables(host, targets);
        let libraries = shell::library_path(host, &layout.library_paths(&rocm));
        let programs = shell::program_path(host, &[build.bin(), rocm.join("bin")]);

        let mut ignored = overruled(host, &variables);
        ignored.extend(&misleading);
        ignored.retain(|name| !recipe_env.contains_key(*name));
        if libraries.drops_another_rocm {
            ignored.push("the other ROCm in LD_LIBRARY_PATH");
        }
        let mut notes = Vec::new();
        if !ignored.is_empty() {
            notes.push(format!("ignoring from your shell: {}", ignored.join(", ")));
        }
        if visible_devices.is_some() {
            notes.push(note_on_hidden_gpus(host, targets));
        }

        let mut changes = BTreeMap::new();
        for name in misleading {
            changes.insert(name.to_owned(), None);
        }
        changes.insert("LD_LIBRARY_PATH".into(), Some(libraries.value));
        changes.insert("PATH".into(), Some(programs));
        for (name, value) in variables {
            changes.insert(name, Some(value));
        }
        Ok(Self {
            changes,
            notes,
            folder: None,
            exe: host.exe.clone(),
        })
    }

    fn without_rocm(host: &Host, build: &Build, recipe_env: &Variables) -> Self {
        let programs = shell::program_path(host, &[build.bin()]);
        let mut changes = BTreeMap::from([("PATH".to_owned(), Some(programs))]);
        for (name, value) in recipe_env {
            changes.insert(name.clone(), Some(value.clone()));
        }
        Self {
            changes,
            notes: Vec::new(),
            folder: None,
            exe: host.exe.clone(),
        }
    }

    /// Removes the shell's settings for llama.cpp and ROCm. A service gets no variable from the shell, so a program
    /// that stands in for a service must not either.
    pub fn leave_out_the_shells_settings(
        &mut self,
        host: &Host,
        build: &Build,
        recipe_env: &Variables,
    ) {
        for name in shell::settings_for_llama_cpp(host) {
            self.changes.entry(name.to_owned()).or_insert(None);
        }
        if !recipe_picks_devices(recipe_env) {
            let devices = host.visible_devices(&build.manifest.recipe.targets);
            self.changes.insert("ROCR_VISIBLE_DEVICES".into(), devices);
        }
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
        Job::new(&self.exe, program, limit, |command| {
            self.apply(command);
            if let Some(folder) = &self.folder {
                command.current_dir(folder);
            }
        })
    }
}

/// Whether a build is meant to use one of this machine's GPUs.
pub fn is_for_a_gpu_here(host: &Host, recipe: &Recipe) -> bool {
    match recipe.main_backend() {
        Some(Backend::Hip) => host.has_gpu_for(&recipe.targets),
        Some(Backend::Vulkan) => host.has_amd_gpu(),
        None => false,
    }
}

/// The version of the host's driver, where a build's speed and results depend on it.
pub fn mesa_under(host: &Host, recipe: &Recipe) -> Option<String> {
    recipe.has_vulkan().then(|| host.mesa_version()).flatten()
}

/// A machine that lists no GPU runs any build, on its CPU. Only HIP's code is made for certain GPUs.
pub fn can_run_here(host: &Host, build: &Build, recipe_env: &Variables) -> bool {
    host.gpus().is_empty()
        || !build.manifest.recipe.has_hip()
        || host.has_gpu_for(&build.manifest.recipe.targets)
        || recipe_env.contains_key(shell::OVERRIDE)
}

/// `HSA_OVERRIDE_GFX_VERSION`, which makes ROCm treat a GPU as another, if this process was given it.
pub fn override_in(host: &Host) -> Variables {
    let value = host.var(shell::OVERRIDE);
    Variables::from_iter(value.map(|value| (shell::OVERRIDE.to_owned(), value.to_owned())))
}

/// What another HIP project needs to compile against this ROCm.
fn compiler_variables(layout: &Layout, rocm: &Path) -> Variables {
    let clang = rocm.join(&layout.clang);
    if !clang.exists() {
        return Variables::new();
    }
    let mut variables = layout.variables(&rocm.to_string_lossy());
    variables.insert("HIPCXX".into(), clang.display().to_string());
    variables
}

/// The GPUs that a build has no code for are hidden, unless the shell or the recipe chooses the devices itself.
fn devices_to_show(host: &Host, targets: &[GfxTarget], recipe_env: &Variables) -> Option<String> {
    if recipe_picks_devices(recipe_env) || shell::picks_devices(host) {
        return None;
    }
    host.visible_devices(targets)
}

/// The names of the variables that the shell has set to something else.
fn overruled<'a>(host: &Host, variables: &'a Variables) -> Vec<&'a str> {
    variables
        .iter()
        .filter(|(name, ours)| shell::disagrees(host, name, ours))
        .map(|(name, _)| name.as_str())
        .collect()
}

fn note_on_hidden_gpus(host: &Host, targets: &[GfxTarget]) -> String {
    let present = host.gpus().iter().map(|gpu| &gpu.target);
    let hidden = text::join(present.filter(|target| !targets.contains(target)), ", ");
    format!("hiding {hidden}, which this build leaves out")
}
