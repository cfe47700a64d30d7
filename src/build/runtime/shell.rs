//! What a build's programs keep of the user's shell, and what is overruled.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::base::host::{Host, Tools};
use crate::base::store::DEVICE_VARIABLES;
use crate::base::types::{GfxTarget, text};
use crate::diagnose::host::is_rocm_folder;

/// These send ROCm's libraries to another ROCm's files.
const REDIRECTS: [&str; 6] = [
    "ROCBLAS_TENSILE_LIBPATH",
    "HIPBLASLT_TENSILE_LIBPATH",
    "HIP_CLANG_PATH",
    "DEVICE_LIB_PATH",
    "LLVM_PATH",
    "ROCM_KPACK_PATH",
];
pub const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

pub fn picks_devices(host: &Host) -> bool {
    DEVICE_VARIABLES
        .iter()
        .any(|name| host.env.contains_key(OsStr::new(name)))
}

/// Whether the shell gives a variable another value than ours. Two paths to one place count as the same.
pub fn disagrees(host: &Host, name: &str, ours: &str) -> bool {
    host.var(name)
        .is_some_and(|theirs| theirs != ours && !is_same_place(theirs.as_ref(), ours.as_ref()))
}

fn is_same_place(one: &Path, other: &Path) -> bool {
    match (one.canonicalize(), other.canonicalize()) {
        (Ok(one), Ok(other)) => one == other,
        _ => false,
    }
}

/// The shell's variables that would mislead a build for these targets.
pub fn misleading_variables(host: &Host, targets: &[GfxTarget]) -> Vec<&'static str> {
    let mut names = REDIRECTS.to_vec();
    if !needs_override(host, targets) {
        names.push(OVERRIDE);
    }
    names.retain(|name| host.var(name).is_some());
    names
}

/// Whether the shell's override is needed: it lets this machine's GPU run a build that was made for a similar GPU.
fn needs_override(host: &Host, targets: &[GfxTarget]) -> bool {
    if host.gpus().is_empty() || host.has_gpu_for(targets) {
        return false;
    }
    let posed_as = host.var(OVERRIDE).and_then(target_of_version);
    posed_as.is_some_and(|target| targets.contains(&target))
}

/// Reads `10.3.0` as gfx1030.
fn target_of_version(version: &str) -> Option<GfxTarget> {
    let mut number: u32 = 0;
    for part in version.split('.') {
        number = number.checked_mul(100)?.checked_add(part.parse().ok()?)?;
    }
    Some(GfxTarget::from_kfd(number))
}

pub struct LibraryPath {
    pub value: String,
    pub drops_another_rocm: bool,
}

/// Puts our folders first in `LD_LIBRARY_PATH`, and leaves out those of any other ROCm.
pub fn library_path(host: &Host, ours: &[PathBuf]) -> LibraryPath {
    let mut folders = ours.to_vec();
    let mut drops_another_rocm = false;
    let theirs = host
        .var("LD_LIBRARY_PATH")
        .into_iter()
        .flat_map(std::env::split_paths);
    for folder in theirs.filter(|folder| !ours.contains(folder)) {
        if is_rocm_folder(&folder) {
            drops_another_rocm = true;
        } else {
            folders.push(folder);
        }
    }
    LibraryPath {
        value: search_list(&folders),
        drops_another_rocm,
    }
}

/// Puts our folders first in `PATH`.
pub fn program_path(host: &Host, ours: &[PathBuf]) -> String {
    let theirs = std::env::split_paths(host.var("PATH").unwrap_or(Tools::SYSTEM_PATH));
    let mut folders = ours.to_vec();
    folders.extend(theirs.filter(|folder| !ours.contains(folder)));
    search_list(&folders)
}

fn search_list(folders: &[PathBuf]) -> String {
    text::join(folders.iter().map(|folder| folder.display()), ":")
}

/// The names of the shell's variables that change how llama.cpp or ROCm behave.
pub fn settings_for_llama_cpp(host: &Host) -> impl Iterator<Item = &str> {
    const STARTS: [&str; 13] = [
        "AMD_",
        "HIPBLASLT_",
        "MESA_",
        "RADV_",
        "VK_",
        "LLAMA_",
        "GGML_",
        "HIP_",
        "HSA_",
        "ROCR_",
        "ROCBLAS_",
        "CUDA_",
        "GPU_",
    ];
    let names = host.env.keys().filter_map(|name| name.to_str());
    names.filter(|name| STARTS.iter().any(|start| name.starts_with(start)))
}
