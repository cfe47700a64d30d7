//! Variables in the user's shell that mislead ROCm.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Finding, Level, ok};
use crate::base::host::{Host, entries, file_name};
use crate::base::store::Store;
use crate::base::types::text::join;

const ROCM_LIBRARIES: [&str; 5] = [
    "libamdhip64",
    "libhsa-runtime",
    "librocblas",
    "libamd_comgr",
    "librocm_sysdeps",
];
const ROCM_SUBFOLDERS: [&str; 6] = ["bin", "lib", "lib64", "llvm", "hip", "amdgcn"];

pub const UNIFIED_MEMORY: &str = "GGML_CUDA_ENABLE_UNIFIED_MEMORY";

/// ggml asks only whether the variable is set, so even an empty value or 0 turns it on.
pub fn unified_memory(host: &Host, store: &Store) -> Option<Finding> {
    let mut places = Vec::new();
    if host.env.contains_key(OsStr::new(UNIFIED_MEMORY)) {
        places.push("in your shell".to_owned());
    }
    for (name, variant) in store.state().iter().flat_map(|state| &state.variants) {
        if variant.settings.env.contains_key(UNIFIED_MEMORY) {
            places.push(format!("under [env] of {name}"));
        }
    }
    if places.is_empty() {
        return None;
    }
    let cause = format!(
        "{UNIFIED_MEMORY} is set {}. Any value turns it on, even 0, and on Strix Halo it garbles the output of some models.",
        join(places, " and ")
    );
    let fix = format!(
        "Run `unset {UNIFIED_MEMORY}`, remove it from your shell's start-up files and your recipes, and build those again."
    );
    Some(Finding::new("unified-memory", Level::Warning, cause, fix))
}

pub fn gfx_override(host: &Host) -> Finding {
    match host.var("HSA_OVERRIDE_GFX_VERSION") {
        None => ok("gfx-override", "HSA_OVERRIDE_GFX_VERSION is not set."),
        Some(value) => Finding::new(
            "gfx-override",
            Level::Warning,
            format!(
                "HSA_OVERRIDE_GFX_VERSION={value} makes every GPU pose as another, which breaks a native build."
            ),
            "Run `unset HSA_OVERRIDE_GFX_VERSION`, and remove it from your shell's start-up files and your services.",
        ),
    }
}

/// Whether a folder of `LD_LIBRARY_PATH` is, or was, one of ROCm's.
pub fn is_rocm_folder(folder: &Path) -> bool {
    if !folder.exists() {
        let name = folder.to_string_lossy().to_lowercase();
        return name.contains("rocm") || name.contains("therock");
    }
    // The system's own folder may hold a ROCm too, but it holds much else.
    if folder.join("libc.so.6").exists() {
        return false;
    }
    let is_its_llvm = folder.with_file_name("amdgcn").exists();
    is_its_llvm || entries(folder).iter().any(|path| is_rocm_library(path))
}

fn is_rocm_library(path: &Path) -> bool {
    ROCM_LIBRARIES
        .iter()
        .any(|library| file_name(path).starts_with(library))
}

/// A path into a ROCm, and the variable that names it.
struct Setting {
    variable: &'static str,
    path: PathBuf,
}

pub fn stale_env(host: &Host) -> Finding {
    let mut settings = rocm_settings(host);
    if settings.iter().any(|setting| !setting.path.exists()) {
        settings.retain(|setting| !setting.path.exists());
        return stale("something that does not exist", &settings);
    }
    let roots: BTreeSet<_> = settings
        .iter()
        .map(|setting| rocm_root(&setting.path))
        .collect();
    if roots.len() > 1 {
        return stale("different ROCms", &settings);
    }
    ok("stale-env", "No variable names a missing or a second ROCm.")
}

fn rocm_settings(host: &Host) -> Vec<Setting> {
    let mut settings = Vec::new();
    for variable in ["ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH", "HIPCXX"] {
        if let Some(path) = host.var(variable).map(PathBuf::from)
            && path.is_absolute()
        {
            settings.push(Setting { variable, path });
        }
    }
    let variable = "LD_LIBRARY_PATH";
    for path in std::env::split_paths(host.var(variable).unwrap_or_default()) {
        if is_rocm_folder(&path) {
            settings.push(Setting { variable, path });
        }
    }
    settings
}

/// The folder above `path` that has ROCm's version file, or else the part before the first of its usual subfolders.
fn rocm_root(path: &Path) -> PathBuf {
    let real = path.canonicalize().unwrap_or_default();
    for folder in real.ancestors() {
        if folder.join(".info/version").exists() {
            return folder.to_owned();
        }
    }
    real.iter()
        .take_while(|step| !ROCM_SUBFOLDERS.iter().any(|name| step == name))
        .collect()
}

fn stale(what: &str, settings: &[Setting]) -> Finding {
    let assignments = settings
        .iter()
        .map(|setting| format!("{}={}", setting.variable, setting.path.display()));
    let assignments = join(assignments, ", ");
    let names: BTreeSet<_> = settings.iter().map(|setting| setting.variable).collect();
    let names = join(names, " ");
    let cause = format!(
        "The shell names {what}: {assignments}. rocbake ignores that, but it breaks builds by hand."
    );
    let fix = format!("Run `unset {names}`, and correct your shell's start-up files.");
    Finding::new("stale-env", Level::Warning, cause, fix)
}
