//! From a recipe and its pins to cmake's arguments, its environment and the build's id. Nothing here does I/O.

mod options;
mod shortcomings;
mod user_options;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use options::{Ingredients, WORK};

use crate::error::Result;
use crate::host::{Host, Tools};
use crate::model::{BuildId, Cpu, Inputs, PatchBody, Sha256};
use crate::store::{Area, Store};
use crate::toolchain::{Layout, Toolchain};

/// See [`Inputs::version`]. It covers the compiler launcher and project.cmake.
pub const METHOD: u32 = 2;
/// The name under which rocbake stands between ninja and each compiler.
pub const LAUNCHER: &str = "rocbake-cc";

pub struct Plan {
    pub id: BuildId,
    pub inputs: Inputs,
    pub work: PathBuf,
}

/// How cmake is called.
pub struct Invocation {
    pub defines: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
}

impl Plan {
    pub fn new(
        ingredients: &Ingredients<'_>,
        toolchain: &Toolchain,
        host: &Host,
        store: &Store,
    ) -> Result<Self> {
        let Ingredients {
            recipe,
            pins,
            source,
            tools,
        } = *ingredients;
        let patches = source.patches.iter().map(|patch| match &patch.body {
            PatchBody::Text { text } => (patch.name.clone(), Sha256::of(text)),
            PatchBody::Remote { sha256, .. } => (patch.name.clone(), *sha256),
        });
        let mut machine = tools.identity.clone();
        machine.retain(|name, _| name != "curl" || source.options.declares("LLAMA_CURL"));
        let options = ingredients.options(&toolchain.layout)?;
        if recipe.cpu == Cpu::Native
            || options
                .get("GGML_NATIVE")
                .is_some_and(|value| value != "OFF")
        {
            machine.insert("cpu".into(), host.cpu());
        }
        let inputs = Inputs {
            version: METHOD,
            toolchain: toolchain.digest,
            tree: pins.built_source().tree.clone(),
            commit: pins.built_source().commit.clone(),
            build_number: pins.built_source().build_number,
            patches: patches.collect(),
            page: pins
                .page
                .as_ref()
                .and_then(|page| page.file.as_ref())
                .map(|file| file.sha256),
            rocwmma_headers: pins
                .rocwmma_headers
                .as_ref()
                .map(|headers| headers.tree.clone()),
            targets: recipe.targets.clone(),
            precompiled_headers: recipe.precompiled_headers,
            options,
            host: machine,
        };
        Ok(Self {
            id: inputs.id(),
            work: store.area(Area::Work).join(work_name(&inputs)),
            inputs,
        })
    }
}

/// Builds whose HIP files compile alike share a work folder, so a new commit or a new profile compiles only what it
/// changes, and switching back and forth undoes nothing. The name also covers what ninja cannot see change.
fn work_name(inputs: &Inputs) -> String {
    const REACH_HIP: [&str; 6] = [
        "CMAKE_HIP",
        "CMAKE_BUILD_TYPE",
        "GGML_HIP",
        "GGML_CUDA",
        "GGML_BACKEND_DL",
        "BUILD_SHARED",
    ];
    let options = inputs
        .options
        .iter()
        .filter(|(name, _)| REACH_HIP.iter().any(|start| name.starts_with(start)));
    let key = (
        inputs.version,
        options.collect::<Vec<_>>(),
        &inputs.host,
        inputs.precompiled_headers,
        &inputs.rocwmma_headers,
    );
    format!(
        "{}-{:.8}",
        inputs.toolchain.prefix(),
        Sha256::of_value(&key).prefix()
    )
}

impl Invocation {
    /// Adds to the options of the id those that name this machine's tools, and puts `work` in place of [`WORK`].
    pub fn new(
        options: &BTreeMap<String, String>,
        tools: &Tools,
        layout: &Layout,
        work: &str,
    ) -> Self {
        let (gcc, gxx) = (
            tools.gcc.display().to_string(),
            tools.gxx.display().to_string(),
        );
        let mut defines = options.clone();
        // The cmake crate makes up the C, C++ and assembler settings unless they are defined.
        for (language, compiler) in [
            ("C", Some(&gcc)),
            ("CXX", Some(&gxx)),
            ("ASM", Some(&gcc)),
            ("HIP", None),
        ] {
            defines.extend(
                compiler.map(|compiler| (format!("CMAKE_{language}_COMPILER"), compiler.clone())),
            );
            defines
                .entry(format!("CMAKE_{language}_FLAGS"))
                .or_default();
            if language != "ASM" {
                defines.insert(
                    format!("CMAKE_{language}_COMPILER_LAUNCHER"),
                    LAUNCHER.into(),
                );
            }
        }
        defines.insert(
            "CMAKE_MAKE_PROGRAM".into(),
            tools.ninja.display().to_string(),
        );
        defines
            .values_mut()
            .for_each(|value| *value = value.replace(WORK, work));

        let mut env = layout.variables(&format!("{work}/rocm"));
        let own = [
            ("PATH", format!("{work}/tools:{}", Tools::SYSTEM_PATH)),
            ("CMAKE", tools.cmake.display().to_string()),
            // Vulkan's shader tool is a CMake project of its own, which our options do not reach.
            ("CC", gcc),
            ("CXX", gxx),
            ("TMPDIR", format!("{work}/tmp")),
            ("LC_ALL", "C".into()),
            ("TZ", "UTC".into()),
            // The store may lie inside a checkout, whose commit ggml would take for its own.
            ("GIT_CEILING_DIRECTORIES", work.into()),
        ];
        env.extend(own.map(|(name, value)| (name.to_owned(), value)));
        Self { defines, env }
    }

    pub const GENERATOR: &str = "Ninja";
    /// Options are checked against the source beforehand, so CMake's own warning could only be about ours.
    pub const QUIET: &str = "--no-warn-unused-cli";

    /// What cmake gets after the source and build folders.
    pub fn arguments(&self) -> Vec<String> {
        let defines = self
            .defines
            .iter()
            .map(|(name, value)| format!("-D{name}={value}"));
        ["-G", Self::GENERATOR]
            .map(String::from)
            .into_iter()
            .chain(defines)
            .chain([Self::QUIET.into()])
            .collect()
    }
}
