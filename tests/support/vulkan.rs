//! A source that builds without HIP, and stand-ins for Vulkan's shader compiler and its SDK.

use super::{Runs, World, script, write};

pub const SDK: &str = "vulkan/1.4.363.0/linux/vulkansdk-linux-x86_64-1.4.363.0.tar.xz";

/// As ggml does, it asks glslc for an extension, and leaves a shader out in silence if that is lacking.
const BACK_END: &str = r#"find_program(Vulkan_GLSLC_EXECUTABLE glslc REQUIRED)
set(shaders plain)
execute_process(COMMAND ${Vulkan_GLSLC_EXECUTABLE} -o - ${CMAKE_CURRENT_SOURCE_DIR}/fast.comp ERROR_VARIABLE complaint)
if (NOT complaint MATCHES "extension not supported: GL_EXT_integer_dot_product")
    list(APPEND shaders fast)
endif()
foreach(shader IN LISTS shaders)
    add_custom_target(${shader} ALL ${Vulkan_GLSLC_EXECUTABLE}
        -o ${CMAKE_BINARY_DIR}/bin/${shader}.spv ${CMAKE_CURRENT_SOURCE_DIR}/${shader}.comp)
endforeach()
"#;

const WITHOUT_HIP: &str = r#"option(GGML_VULKAN "use Vulkan" OFF)
if (GGML_VULKAN)
    add_subdirectory(ggml/src/ggml-vulkan)
endif()
if (NOT GGML_HIP)
    target_sources(llama-cli PRIVATE no-hip.cpp)
endif()"#;

impl World {
    /// Changes the source, which the caller then releases.
    pub fn source_with_vulkan(&self) -> &Self {
        let stubs = r#"extern "C" { int device_count() { return 0; } const char * fattn_features() { return "no HIP"; } }"#;
        let folder = "ggml/src/ggml-vulkan";
        self.repo
            .append("CMakeLists.txt", WITHOUT_HIP)
            .write("no-hip.cpp", stubs)
            .write(&format!("{folder}/CMakeLists.txt"), BACK_END)
            .write(&format!("{folder}/plain.comp"), "plain\n")
            .write(
                &format!("{folder}/fast.comp"),
                "#extension GL_EXT_integer_dot_product : require\n",
            );
        self
    }

    /// A glslc that notes each shader in `~/shaders`. It copies its input, after a line with its own name.
    fn glslc(&self, path: &str, name: &str, lacks: &str) {
        let log = self.path("shaders");
        let body = format!(
            r#"[ "$1" != --version ] || exec echo {name}
            for input; do :; done
            if grep -q {lacks} "$input"; then echo "error: '#extension' : extension not supported: {lacks}" >&2; exit 1; fi
            [ "$2" != - ] || exit 0
            basename "$input" >>{log:?}
            {{ echo {name}; cat "$input"; }} >"$2""#
        );
        script(self.path(path), &body);
    }

    /// Puts a glslc that lacks this extension, and a g++ with Vulkan's headers, into `~/bin`.
    pub fn hosts_glslc_without(&self, extension: &str) -> &Self {
        for header in ["vulkan/vulkan.h", "spirv/unified1/spirv.hpp"] {
            write(self.path("headers").join(header), "");
        }
        let compiler = format!(
            "exec /usr/bin/g++ -isystem {:?} \"$@\"",
            self.path("headers")
        );
        script(self.path("bin/g++"), &compiler);
        self.glslc("bin/glslc", "host", extension);
        self
    }

    pub fn offer_the_sdk(&self, name: &str) -> &Self {
        let root = "sdk/1.4.363.0/x86_64";
        self.glslc(&format!("{root}/bin/glslc"), name, "nothing-at-all");
        for file in [
            "include/vulkan/vulkan.h",
            "include/spirv/unified1/spirv.hpp",
            "bin/vkcube",
        ] {
            write(self.path(root).join(file), "");
        }
        let mut tar = self.program("tar");
        tar.args(["-C", "../sdk", "-cJf", "../sdk.tar.xz", "1.4.363.0"])
            .run()
            .ok();
        self.mirror
            .put(SDK, std::fs::read(self.path("sdk.tar.xz")).unwrap());
        self
    }

    /// Runs rocbake with `~/bin` first in PATH.
    pub fn run_with_own_bin(&self, line: &str) -> super::Run {
        self.command(line)
            .env("PATH", self.path_with_own_bin())
            .run()
    }
}
