//! The `-D` options that rocbake sets, fitted to the source's age.

use std::collections::BTreeMap;

use super::{Planner, user_options};
use crate::base::error::Result;
use crate::base::types::Cpu;
use crate::base::types::text::join;
use crate::build::source::{page, rocwmma};
use crate::build::toolchain::Layout;

/// Stands for the work folder, so that options are the same in every store.
pub const WORK: &str = "<work>";

fn on(value: bool) -> String {
    if value { "ON" } else { "OFF" }.to_owned()
}

fn is_release_tag(reference: &str) -> bool {
    matches!(reference.as_bytes(), [b'v', b'0'..=b'9', ..])
}

fn general_options() -> BTreeMap<String, String> {
    let options = [
        ("CMAKE_BUILD_TYPE", "Release".into()),
        ("CMAKE_POSITION_INDEPENDENT_CODE", on(true)),
        ("CMAKE_INSTALL_PREFIX", "/usr/local".into()),
        ("CMAKE_BUILD_WITH_INSTALL_RPATH", on(true)),
        ("CMAKE_INSTALL_RPATH", "$ORIGIN".into()),
        // With a space in the path, ninja would link again on every run.
        ("CMAKE_LINK_DEPENDS_USE_LINKER", on(false)),
        ("CMAKE_PROJECT_INCLUDE", format!("{WORK}/project.cmake")),
    ];
    options.map(|(name, value)| (name.to_owned(), value)).into()
}

/// The SDK gives the headers and, through rocbake's launcher, the compiler. The loader is the host's.
fn vulkan_sdk_options() -> BTreeMap<String, String> {
    let places = [
        ("Vulkan_INCLUDE_DIR", "vulkan/include"),
        ("SPIRV-Headers_ROOT", "vulkan"),
        ("Vulkan_GLSLC_EXECUTABLE", "tools/glslc"),
        ("Vulkan_LIBRARY", "tools/libvulkan.so"),
    ];
    let options = places.map(|(name, place)| (name.to_owned(), format!("{WORK}/{place}")));
    options.into()
}

impl Planner<'_> {
    /// rocbake's options with the recipe's on top. `rocm` is the layout of the ROCm, if the build has HIP.
    pub fn options(&self, rocm: Option<&Layout>) -> Result<BTreeMap<String, String>> {
        let mut options = general_options();
        if let Some(layout) = rocm {
            options.extend(self.hip_options(layout));
        }
        if self.pins.vulkan_sdk.is_some() {
            options.extend(vulkan_sdk_options());
        }
        options.extend(self.source_options());
        user_options::apply(&self.recipe.cmake, self.source, &mut options)?;
        Ok(options)
    }

    fn hip_options(&self, layout: &Layout) -> BTreeMap<String, String> {
        let rocm = format!("{WORK}/rocm");
        let targets = join(&self.recipe.targets, ";");
        let in_rocm = |prefix: &str| {
            layout
                .library_folders
                .iter()
                .map(|folder| format!("{prefix}/{folder}"))
                .collect::<Vec<_>>()
        };
        let options = [
            ("GGML_HIP", on(true)),
            ("GPU_TARGETS", targets.clone()),
            // Older sources read only AMDGPU_TARGETS. This option works for sources of any age.
            ("CMAKE_HIP_ARCHITECTURES", targets),
            ("CMAKE_HIP_COMPILER", format!("{rocm}/{}", layout.clang)),
            ("CMAKE_HIP_COMPILER_ROCM_ROOT", rocm.clone()),
            ("CMAKE_HIP_FLAGS", self.hip_flags(layout)),
            ("CMAKE_PREFIX_PATH", rocm.clone()),
            (
                "CMAKE_INSTALL_RPATH",
                [vec!["$ORIGIN".into()], in_rocm("$ORIGIN/../rocm")]
                    .concat()
                    .join(";"),
            ),
            ("ROCBAKE_ROCM_FOLDERS", in_rocm(&rocm).join(";")),
            (
                "ROCBAKE_ROCM_LIBRARIES",
                layout.indirect_libraries.join(";"),
            ),
            (
                "ROCBAKE_LLVM_FOLDER",
                layout.llvm_folder.clone().unwrap_or_default(),
            ),
            (
                "ROCBAKE_LLVM_LIBRARIES",
                layout.indirect_llvm_libraries.join(";"),
            ),
        ];
        options.map(|(name, value)| (name.to_owned(), value)).into()
    }

    fn hip_flags(&self, layout: &Layout) -> String {
        let mut flags = Vec::new();
        if self.pins.rocwmma_headers.is_some() {
            flags.push(format!("-isystem \"{WORK}/rocwmma\""));
        }
        // Only -isystem keeps a distribution's old /usr/include/hip from shadowing the toolchain's.
        if !layout.is_system {
            flags.push(format!("-isystem \"{WORK}/rocm/include\""));
        }
        // Left alone, clang takes the highest-numbered GCC, even one without C++ headers.
        flags.push(format!(
            "\"--gcc-install-dir={}\"",
            self.tools.gcc_install_dir.display()
        ));
        flags.extend(self.recipe.hip_flags.iter().cloned());
        flags.join(" ")
    }

    /// The options that depend on the source. Each is set only if this source has it.
    fn source_options(&self) -> BTreeMap<String, String> {
        let known = &self.source.options;
        let mut options = BTreeMap::new();
        for (name, value) in self.switches() {
            if known.declares(name) {
                options.insert(name.to_owned(), on(value));
            }
        }
        // The work folder has no .git to ask, and git's own short hash varies with the clone.
        let pin = self.pins.built_source();
        let stamps = [
            ("LLAMA_BUILD_NUMBER", pin.build_number.to_string()),
            ("LLAMA_BUILD_COMMIT", pin.commit.short().into()),
        ];
        for (name, value) in stamps {
            if known.reads(name) {
                options.insert(name.to_owned(), value);
            }
        }
        options
    }

    fn switches(&self) -> Vec<(&'static str, bool)> {
        let recipe = self.recipe;
        // Before there was a tools folder, the programs that people run were examples.
        let needs_examples = !self.source.options.declares("LLAMA_BUILD_TOOLS");
        let mut switches = vec![
            (rocwmma::OPTION, recipe.rocwmma),
            ("GGML_CCACHE", false),
            ("GGML_NATIVE", recipe.cpu == Cpu::Native),
            // project.cmake keeps test-backend-ops and drops the other tests.
            ("LLAMA_BUILD_TESTS", true),
            ("LLAMA_BUILD_EXAMPLES", needs_examples),
            ("LLAMA_CURL", self.tools.identity.contains_key("curl")),
            ("LLAMA_USE_PREBUILT_UI", false),
            // gzip would stamp each of the page's files with the time of the build.
            ("LLAMA_UI_GZIP", false),
        ];
        if recipe.cpu == Cpu::Portable {
            switches.extend([("GGML_BACKEND_DL", true), ("GGML_CPU_ALL_VARIANTS", true)]);
        }
        if is_release_tag(&self.pins.built_source().reference) {
            switches.push(("LLAMA_BUILD_IS_DEV", false));
        }
        if self.keeps_page_off() {
            switches.push(("LLAMA_BUILD_UI", false));
        }
        if !recipe.ui {
            switches.push(("LLAMA_BUILD_WEBUI", false));
        }
        switches
    }

    /// Whether to turn off the source's own build of the web page: the recipe wants no page, or the source would get it
    /// from npm or the network.
    pub(super) fn keeps_page_off(&self) -> bool {
        !self.recipe.ui
            || self.source.tree.has(page::SCRIPT)
            || !self.source.tree.has("tools/server/public/index.html")
    }
}
