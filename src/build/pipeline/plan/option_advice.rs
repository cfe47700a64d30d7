//! What to say of a cmake option that the source does not read.

use crate::build::source::{Source, rocwmma};
use crate::diagnose::host::UNIFIED_MEMORY;

const NOW_GGML_HIP: &str = "it is now GGML_HIP, which rocbake sets itself: leave it out";
const SHARED_MEMORY: &str = "an APU shares the machine's memory without it, \
                             and llama.cpp's unified memory can garble the output: leave it out";

/// Options that old guides still pass.
const DEAD: [(&str, &str); 6] = [
    ("LLAMA_HIPBLAS", NOW_GGML_HIP),
    ("GGML_HIPBLAS", NOW_GGML_HIP),
    ("LLAMA_HIP_UMA", SHARED_MEMORY),
    ("GGML_HIP_UMA", SHARED_MEMORY),
    (UNIFIED_MEMORY, SHARED_MEMORY),
    (
        rocwmma::OPTION,
        "use `-p rocwmma`, which builds the last source that has it",
    ),
];

/// The prefixes of the variables that ROCm and llama.cpp read at run time. Others are found by searching the source.
const VARIABLES: [&str; 11] = [
    "HSA_",
    "ROCR_",
    "ROCBLAS_USE_",
    "ROCBLAS_TENSILE_",
    "HIPBLASLT_",
    "AMD_",
    "GPU_MAX_",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "LLAMA_ARG_",
    "GGML_VK_",
];

pub fn advice_on_dead(name: &str) -> Option<&'static str> {
    DEAD.into_iter()
        .find(|(dead, _)| *dead == name)
        .map(|(_, advice)| advice)
}

pub fn is_run_time_variable(name: &str) -> bool {
    VARIABLES.iter().any(|start| name.starts_with(start))
}

pub fn for_unknown(name: &str, value: &str, source: &Source) -> String {
    if let Some(advice) = advice_on_dead(name) {
        return advice.to_owned();
    }
    if is_read_at_run_time(name, source) {
        return match value {
            // ggml checks only whether such a variable is set, and ignores its value.
            "OFF" => "it is a variable for the running program, and is off unless [env] sets it: leave it out".into(),
            "ON" => format!("it is a variable for the running program: put {name} = \"1\" under [env] in a recipe"),
            _ => format!("it is a variable for the running program: put {name} = \"{value}\" under [env] in a recipe"),
        };
    }
    match nearest(name, source.options.declared().chain([rocwmma::OPTION])) {
        Some(rocwmma::OPTION) => format!(
            "did you mean `{}`? `-p rocwmma` turns that on",
            rocwmma::OPTION
        ),
        Some(near) => format!("did you mean `{near}`?"),
        None => "leave it out, or choose a source that has it".into(),
    }
}

fn is_read_at_run_time(name: &str, source: &Source) -> bool {
    let call = format!("getenv(\"{name}\")");
    let mut is_read = is_run_time_variable(name);
    let is_code = |path: &str| {
        [".c", ".cpp", ".cu", ".cuh"]
            .iter()
            .any(|end| path.ends_with(end))
    };
    // This is only advice, so a file that cannot be read is no error.
    let _ = source.tree.each(is_code, |_, _, code| {
        is_read |= memchr::memmem::find(code, call.as_bytes()).is_some();
        Ok(())
    });
    is_read
}

/// The option that `name` is most likely a misspelling of. The common prefixes are ignored, and the rest may differ in
/// one letter of six.
fn nearest<'a>(name: &str, options: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let stem = |name: &str| {
        let name = name.to_uppercase().replace("_HIP_", "_CUDA_");
        name.trim_start_matches("GGML_")
            .trim_start_matches("LLAMA_")
            .to_owned()
    };
    let wanted = stem(name);
    let distance = |option: &str| match stem(option) {
        longer if wanted.contains('_') && longer.starts_with(&format!("{wanted}_")) => 1,
        other => strsim::damerau_levenshtein(&wanted, &other),
    };
    let near = options.filter(|option| distance(option) <= (wanted.len() / 6).max(1));
    near.min_by_key(|option| distance(option))
}
