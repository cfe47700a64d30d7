//! The `-D` options that rocbake sets, fitted to the source's age.

use std::collections::BTreeMap;

use super::{Planner, user_options};
use crate::error::Result;
use crate::model::Cpu;
use crate::model::text::join;
use crate::source::{page, rocwmma};
use crate::toolchain::Layout;

/// Stands for the work folder, so that options are the same in every store.
pub const WORK: &str = "<work>";

fn on(value: bool) -> String {
    if value { "ON" } else { "OFF" }.to_owned()
}

impl Planner<'_> {
    /// rocbake's options with the recipe's on top.
    pub fn options(&self, layout: &Layout) -> Result<BTreeMap<String, String>> {
        let mut options = self.cmake_options(layout);
        options.extend(self.source_options());
        user_options::apply(&self.recipe.cmake, &self.source.options, &mut options)?;
        Ok(options)
    }

    fn cmake_options(&self, layout: &Layout) -> BTreeMap<String, String> {
        let (rocm, targets) = (format!("{WORK}/rocm"), join(&self.recipe.targets, ";"));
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
            // Older sources read only AMDGPU_TARGETS. This one serves them all.
            ("CMAKE_HIP_ARCHITECTURES", targets),
            ("CMAKE_HIP_COMPILER", format!("{rocm}/{}", layout.clang)),
            ("CMAKE_HIP_COMPILER_ROCM_ROOT", rocm.clone()),
            ("CMAKE_HIP_FLAGS", self.hip_flags(layout)),
            ("CMAKE_PREFIX_PATH", rocm.clone()),
            ("CMAKE_BUILD_TYPE", "Release".into()),
            ("CMAKE_POSITION_INDEPENDENT_CODE", on(true)),
            ("CMAKE_INSTALL_PREFIX", "/usr/local".into()),
            ("CMAKE_BUILD_WITH_INSTALL_RPATH", on(true)),
            (
                "CMAKE_INSTALL_RPATH",
                [vec!["$ORIGIN".into()], in_rocm("$ORIGIN/../rocm")]
                    .concat()
                    .join(";"),
            ),
            // With a space in the path, ninja would link again on every run.
            ("CMAKE_LINK_DEPENDS_USE_LINKER", on(false)),
            ("CMAKE_PROJECT_INCLUDE", format!("{WORK}/project.cmake")),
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
        let flags = [
            self.pins
                .rocwmma_headers
                .as_ref()
                .map(|_| format!("-isystem \"{WORK}/rocwmma\"")),
            // Only -isystem keeps a distribution's old /usr/include/hip from shadowing the toolchain's.
            (!layout.is_system).then(|| format!("-isystem \"{WORK}/rocm/include\"")),
            // Left alone, clang takes the highest-numbered GCC, even one without C++ headers.
            Some(format!(
                "\"--gcc-install-dir={}\"",
                self.tools.gcc_install_dir.display()
            )),
        ];
        join(flags.iter().flatten().chain(&self.recipe.hip_flags), " ")
    }

    /// Each is set only where this source has it.
    fn source_options(&self) -> BTreeMap<String, String> {
        let Self {
            recipe,
            pins,
            source,
            tools,
        } = *self;
        let (pin, portable) = (pins.built_source(), recipe.cpu == Cpu::Portable);
        let is_release = pin
            .reference
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let switches = [
            (rocwmma::OPTION, Some(recipe.rocwmma)),
            ("GGML_CCACHE", Some(false)),
            ("GGML_NATIVE", Some(!portable)),
            ("GGML_BACKEND_DL", portable.then_some(true)),
            ("GGML_CPU_ALL_VARIANTS", portable.then_some(true)),
            // project.cmake keeps test-backend-ops and drops the other tests.
            ("LLAMA_BUILD_TESTS", Some(true)),
            // Before there was a tools folder, the programs that people run were examples.
            (
                "LLAMA_BUILD_EXAMPLES",
                Some(!source.options.declares("LLAMA_BUILD_TOOLS")),
            ),
            ("LLAMA_CURL", Some(tools.identity.contains_key("curl"))),
            ("LLAMA_BUILD_IS_DEV", is_release.then_some(false)),
            ("LLAMA_BUILD_UI", self.keeps_page_off().then_some(false)),
            ("LLAMA_USE_PREBUILT_UI", Some(false)),
            // gzip would stamp each of the page's files with the time of the build.
            ("LLAMA_UI_GZIP", Some(false)),
            ("LLAMA_BUILD_WEBUI", (!recipe.ui).then_some(false)),
        ];
        let switches = switches
            .into_iter()
            .filter(|(name, _)| source.options.declares(name));
        let switches = switches.filter_map(|(name, value)| Some((name, on(value?))));
        // The work folder has no .git to ask, and git's own short hash varies with the clone.
        let stamps = [
            ("LLAMA_BUILD_NUMBER", pin.build_number.to_string()),
            ("LLAMA_BUILD_COMMIT", pin.commit.short().into()),
        ];
        let stamps = stamps
            .into_iter()
            .filter(|(name, _)| source.options.reads(name));
        switches
            .chain(stamps)
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    /// Whether the source would get its page from npm or from the network if it were let.
    pub(super) fn keeps_page_off(&self) -> bool {
        !self.recipe.ui
            || self.source.tree.has(page::SCRIPT)
            || !self.source.tree.has("tools/server/public/index.html")
    }
}
