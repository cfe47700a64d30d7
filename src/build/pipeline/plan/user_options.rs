//! The options that a recipe sets. An option that would have no effect is always reported.

use std::collections::BTreeMap;

use miette::Diagnostic;

use super::option_advice;
use crate::base::error::{Blame, Problem};
use crate::base::types::text;
use crate::build::source::{Options, Source, rocwmma};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum OptionError {
    #[error("this llama.cpp has no option {name}, and would ignore it")]
    #[diagnostic(help("{hint}"))]
    Unknown { name: String, hint: String },

    #[error("{name} cannot be set as a cmake option")]
    #[diagnostic(help("{hint}"))]
    Reserved { name: String, hint: &'static str },

    #[error("{} cmake options cannot be used{}", .0.len(), listed(.0))]
    Several(Vec<Self>),
}

impl Problem for OptionError {
    fn blame(&self) -> Blame {
        Blame::Usage
    }

    fn key(&self) -> Option<String> {
        match self {
            Self::Unknown { name, .. } | Self::Reserved { name, .. } => {
                Some(format!("cmake.{name}"))
            }
            Self::Several(_) => None,
        }
    }
}

fn listed(errors: &[OptionError]) -> String {
    let line = |error: &OptionError| format!("\n- {error}; {}", text::join(error.help(), ""));
    errors.iter().map(line).collect()
}

/// Advice for an option that the user may not set. `None` for any other option.
pub fn reserved(name: &str) -> Option<&'static str> {
    Some(match name {
        "GGML_HIP" => {
            "use `-p hip`, `-p vulkan-only` or `-p cpu-only`, or `backends` in the recipe"
        }
        "HIP_PLATFORM" => "rocbake builds HIP for AMD only",
        "GPU_TARGETS" | "AMDGPU_TARGETS" | "CMAKE_HIP_ARCHITECTURES" => {
            "use --target, or `targets` in the recipe"
        }
        rocwmma::OPTION => "use `-p rocwmma` or `-p hip`, or `rocwmma` in the recipe",
        "GGML_STATIC" => {
            "HIP cannot be linked statically; `rocbake bundle` makes a build that runs elsewhere"
        }
        "GGML_CCACHE" => "rocbake runs ccache itself; see [cache] in config.toml",
        "CMAKE_HIP_COMPILER" | "CMAKE_HIP_COMPILER_ROCM_ROOT" => {
            "choose the ROCm with --rocm, or under [toolchain]"
        }
        "CMAKE_C_COMPILER" | "CMAKE_CXX_COMPILER" | "CMAKE_ASM_COMPILER" | "CMAKE_MAKE_PROGRAM" => {
            "rocbake takes the gcc, g++ and ninja that come first in PATH"
        }
        "CMAKE_PROJECT_INCLUDE" | "CMAKE_INSTALL_RPATH" | "CMAKE_BUILD_WITH_INSTALL_RPATH" => {
            "rocbake needs it for itself"
        }
        _ if name.ends_with("_COMPILER_LAUNCHER") => {
            "rocbake runs ccache itself; see [cache] in config.toml"
        }
        _ => return None,
    })
}

/// CMake's own variables, the hints that its `find_package` reads, and what ROCm's packages read.
fn belongs_to_cmake(name: &str) -> bool {
    const STARTS: [&str; 18] = [
        "CMAKE_",
        "HIP_PLATFORM",
        "HIP_PATH",
        "HIP_COMPILER",
        "HIP_RUNTIME",
        "HIP_CXX_COMPILER",
        "HIP_CLANG_",
        "HIP_HIPCC_",
        "HIP_VERBOSE_BUILD",
        "HIP_HOST_COMPILATION_CPP",
        "ROCM_PATH",
        "GPU_BUILD_TARGETS",
        "BUILD_SHARED_LIBS",
        "BUILD_TESTING",
        "FETCHCONTENT_",
        "BLA_",
        "OpenMP_",
        "OPENSSL_",
    ];
    const ENDS: [&str; 6] = [
        "_ROOT",
        "_DIR",
        "_DIRS",
        "_LIBRARY",
        "_LIBRARIES",
        "_EXECUTABLE",
    ];
    let is_llamas = name.starts_with("GGML_") || name.starts_with("LLAMA_");
    !is_llamas
        && (STARTS.iter().any(|start| name.starts_with(start))
            || ENDS.iter().any(|end| name.ends_with(end)))
}

/// `GGML_CUDA_FA_ALL_QUANTS=ON` became `GGML_CUDA_FA_QUANTS=all`. Either works on any source.
fn in_the_sources_words<'a>(option: (&'a str, &'a str), source: &Options) -> (&'a str, &'a str) {
    let spellings = [
        ("GGML_CUDA_FA_QUANTS", "all"),
        ("GGML_CUDA_FA_ALL_QUANTS", "ON"),
    ];
    if !spellings.contains(&option) {
        return option;
    }
    spellings
        .into_iter()
        .find(|(name, _)| source.declares(name))
        .unwrap_or(option)
}

/// Puts the options that were `asked` on top of rocbake's own.
pub fn apply(
    asked: &BTreeMap<String, String>,
    source: &Source,
    options: &mut BTreeMap<String, String>,
) -> Result<(), OptionError> {
    let known = &source.options;
    let mut errors = Vec::new();
    for (name, value) in asked {
        let (name, value) = in_the_sources_words((name, value), known);
        let own_name = if name == "AMDGPU_TARGETS" {
            "GPU_TARGETS"
        } else {
            name
        };
        let own = options.get(own_name);
        if own.is_some_and(|own| own == value) {
            continue;
        }
        let is_known =
            own.is_some() || known.reads(name) || known.ignores(name) || belongs_to_cmake(name);
        if !is_known {
            errors.push(OptionError::Unknown {
                name: name.to_owned(),
                hint: option_advice::for_unknown(name, value, source),
            });
            continue;
        }
        // Turning off what rocbake does not turn on does no harm.
        let is_harmless =
            (own.is_none() && value == "OFF") || (name, value) == ("HIP_PLATFORM", "amd");
        if !is_harmless && let Some(hint) = reserved(name) {
            errors.push(OptionError::Reserved {
                name: name.to_owned(),
                hint,
            });
            continue;
        }
        let value = match (name, own) {
            ("CMAKE_HIP_FLAGS", Some(own)) => format!("{own} {value}"),
            ("CMAKE_PREFIX_PATH", Some(own)) => format!("{own};{value}"),
            _ => value.to_owned(),
        };
        options.insert(name.to_owned(), value);
    }
    match errors.len() {
        0 => Ok(()),
        1 => Err(errors.remove(0)),
        _ => Err(OptionError::Several(errors)),
    }
}
