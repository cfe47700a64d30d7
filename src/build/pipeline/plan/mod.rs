//! From a recipe and its pins to cmake's options and the build's id. Nothing here does I/O.

mod invocation;
mod option_advice;
mod options;
mod shortcomings;
mod user_options;

use std::collections::BTreeMap;

pub use invocation::{Invocation, LAUNCHER};
pub use option_advice::{advice_on_dead, is_run_time_variable};
pub use options::WORK;
pub use shortcomings::refuse_unpinned_code;
pub use user_options::reserved;

use crate::base::error::Result;
use crate::base::host::Tools;
use crate::base::types::{BuildId, Inputs, Patch, Pins, Recipe, Sha256};
use crate::build::source::Source;
use crate::build::toolchain::Toolchain;

/// See [`Inputs::version`]. It covers the compiler launcher and project.cmake.
pub const METHOD: u32 = 2;

/// What is known of a build before its toolchain is.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub recipe: &'a Recipe,
    pub pins: &'a Pins,
    pub source: &'a Source,
    pub tools: &'a Tools,
}

pub struct Plan {
    pub id: BuildId,
    pub inputs: Inputs,
    /// The name of the work folder in which it is compiled.
    pub work_name: String,
}

impl Plan {
    pub fn new(planner: &Planner<'_>, rocm: Option<&Toolchain>) -> Result<Self> {
        let Planner {
            recipe,
            pins,
            source,
            ..
        } = *planner;
        let built = pins.built_source();
        let page = pins.page.as_ref().and_then(|page| page.file.as_ref());
        let options = planner.options(rocm.map(|rocm| &rocm.layout))?;
        let inputs = Inputs {
            version: METHOD,
            toolchain: rocm.map(|rocm| rocm.digest),
            vulkan_sdk: pins.vulkan_sdk.as_ref().and_then(|sdk| sdk.sha256),
            tree: built.tree.clone(),
            commit: built.commit.clone(),
            build_number: built.build_number,
            patch_set: pins.patch_set.as_ref().map(|set| set.patches),
            patches: source.patches.iter().map(Patch::identity).collect(),
            submodules: source.submodules.clone(),
            page: page.map(|file| file.sha256),
            rocwmma_headers: pins
                .rocwmma_headers
                .as_ref()
                .map(|headers| headers.tree.clone()),
            targets: recipe.targets.clone(),
            precompiled_headers: recipe.precompiled_headers,
            host: planner.host_inputs(),
            options,
        };
        Ok(Self {
            id: inputs.id(),
            work_name: work_name(&inputs),
            inputs,
        })
    }
}

impl Planner<'_> {
    /// The parts of this machine that reach this build's bytes.
    fn host_inputs(&self) -> BTreeMap<String, String> {
        let mut host = self.tools.identity.clone();
        if !self.source.options.declares("LLAMA_CURL") {
            host.remove("curl");
        }
        if self.pins.vulkan_sdk.is_some() {
            host.remove("glslc");
        }
        if self.recipe.is_for_this_cpu_alone() {
            host.insert("cpu".into(), self.tools.cpu.clone());
        }
        host
    }
}

/// Builds whose HIP files compile alike share a work folder, so a new commit or a new profile compiles only what it
/// changes, and switching back and forth undoes nothing.
pub fn work_name(inputs: &Inputs) -> String {
    const REACH_HIP: [&str; 6] = [
        "CMAKE_HIP",
        "CMAKE_BUILD_TYPE",
        "GGML_HIP",
        "GGML_CUDA",
        "GGML_BACKEND_DL",
        "BUILD_SHARED",
    ];
    let reaches_hip = |name: &str| REACH_HIP.iter().any(|start| name.starts_with(start));
    let options: Vec<_> = inputs
        .options
        .iter()
        .filter(|(name, _)| reaches_hip(name))
        .collect();
    let key = Sha256::of_value(&(
        inputs.version,
        options,
        &inputs.host,
        inputs.precompiled_headers,
        &inputs.rocwmma_headers,
    ));
    let compiler = inputs.toolchain.or(inputs.vulkan_sdk).unwrap_or(key);
    format!("{}-{:.8}", compiler.prefix(), key.prefix())
}
