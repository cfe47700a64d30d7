//! How cmake is called on this machine.

use std::collections::BTreeMap;

use super::WORK;
use crate::base::host::Tools;
use crate::build::toolchain::Layout;

/// The name under which rocbake stands between ninja and each compiler.
pub const LAUNCHER: &str = "rocbake-cc";

pub struct Invocation {
    pub defines: BTreeMap<String, String>,
    /// The whole environment. Nothing comes from the user's shell.
    pub env: BTreeMap<String, String>,
}

impl Invocation {
    pub const GENERATOR: &str = "Ninja";
    /// Turns off CMake's warning about unused options. The user's options are checked against the source beforehand, so
    /// the warning could only be about rocbake's own.
    pub const QUIET: &str = "--no-warn-unused-cli";

    /// Takes the options that make the build's id, adds those for this machine's tools, and replaces [`WORK`] with
    /// `work`.
    pub fn new(
        options: &BTreeMap<String, String>,
        tools: &Tools,
        layout: Option<&Layout>,
        work: &str,
    ) -> Self {
        let mut defines = with_tools(options.clone(), tools);
        for value in defines.values_mut() {
            *value = value.replace(WORK, work);
        }
        Self {
            defines,
            env: environment(tools, layout, work),
        }
    }

    /// What cmake gets after the source and build folders.
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = vec!["-G".to_owned(), Self::GENERATOR.to_owned()];
        for (name, value) in &self.defines {
            arguments.push(format!("-D{name}={value}"));
        }
        arguments.push(Self::QUIET.to_owned());
        arguments
    }
}

fn with_tools(mut defines: BTreeMap<String, String>, tools: &Tools) -> BTreeMap<String, String> {
    // The cmake crate makes up the compilers and their flags unless they are defined.
    for (language, compiler) in [("C", &tools.gcc), ("CXX", &tools.gxx), ("ASM", &tools.gcc)] {
        defines.insert(
            format!("CMAKE_{language}_COMPILER"),
            compiler.display().to_string(),
        );
        defines
            .entry(format!("CMAKE_{language}_FLAGS"))
            .or_default();
    }
    for language in ["C", "CXX", "HIP"] {
        defines.insert(
            format!("CMAKE_{language}_COMPILER_LAUNCHER"),
            LAUNCHER.into(),
        );
    }
    defines.insert(
        "CMAKE_MAKE_PROGRAM".into(),
        tools.ninja.display().to_string(),
    );
    // Every build configures anew anyway. With a toolchain dated in the future, ninja would reconfigure over and over.
    defines.insert("CMAKE_SUPPRESS_REGENERATION".into(), "ON".into());
    if defines.contains_key("CMAKE_HIP_COMPILER") {
        // CMake identifies the HIP compiler with a test file that needs no header, and parsing HIP's headers takes
        // seconds.
        let name = "CMAKE_HIP_COMPILER_ID_TEST_FLAGS_FIRST";
        defines.insert(name.into(), "-v -nogpuinc".into());
    }
    defines
}

fn environment(tools: &Tools, layout: Option<&Layout>, work: &str) -> BTreeMap<String, String> {
    let own = [
        ("PATH", format!("{work}/tools:{}", Tools::SYSTEM_PATH)),
        ("CMAKE", tools.cmake.display().to_string()),
        // Vulkan's shader tool is a CMake project of its own, which our options do not reach.
        ("CC", tools.gcc.display().to_string()),
        ("CXX", tools.gxx.display().to_string()),
        ("TMPDIR", format!("{work}/tmp")),
        ("LC_ALL", "C".into()),
        ("TZ", "UTC".into()),
        // The store may lie inside a git checkout, whose commit ggml would report as its own.
        ("GIT_CEILING_DIRECTORIES", work.into()),
    ];
    let of_rocm = layout.map(|layout| layout.variables(&format!("{work}/rocm")));
    let mut env = of_rocm.unwrap_or_default();
    env.extend(own.map(|(name, value)| (name.to_owned(), value)));
    env
}
