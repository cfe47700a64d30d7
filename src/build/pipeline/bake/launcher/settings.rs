//! What the build tells its launchers.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::kernels::KeptKernels;
use super::{is_hip, value_of};
use crate::base::host::entries;
use crate::base::types::Sha256;
use crate::build::pipeline::bake::{Caching, Task};

const VARIABLE: &str = "ROCBAKE_LAUNCHER";

#[derive(Serialize, Deserialize)]
pub struct LauncherSettings {
    pub(super) work: PathBuf,
    toolchain: Option<PathBuf>,
    pub(super) ccache: Option<PathBuf>,
    pub(super) glslc: Option<PathBuf>,
    /// The folder of the libraries that the SDK's glslc loads.
    pub(super) glslc_libraries: Option<PathBuf>,
    pub(super) precompiles: bool,
    pub(super) kernels: Option<KeptKernels>,
    /// The folders that the host's compilers search for headers without being told to.
    host_headers: Vec<PathBuf>,
    /// The folders that clang searches in addition.
    clang_headers: Vec<PathBuf>,
    /// The hash that identifies the host's compilers.
    host_key: Sha256,
    /// The hash that identifies clang with its device bitcode and libLLVM.
    hip_key: Sha256,
    /// The hash that identifies the CPU, for `-march=native`.
    cpu_key: Sha256,
}

impl LauncherSettings {
    pub fn new(task: &Task<'_>, work: &Path, caching: Caching) -> io::Result<Self> {
        let Task {
            cx,
            tools,
            materials,
            plan,
            ..
        } = task;
        let rocm = materials.rocm();
        let sdk = materials.compilers.vulkan_sdk.as_ref();
        let inputs = &plan.inputs;
        let versions = ["gcc", "g++", "linker"].map(|name| tools.identity.get(name));
        // Hash the compilers' files too, since a different compiler may report the same version.
        let mut programs = Vec::new();
        for compiler in [&tools.gcc, &tools.gxx] {
            programs.push(Sha256::of_reader(fs_err::File::open(compiler)?)?);
        }
        let mut clang_headers = Vec::new();
        let clang = rocm.map(|rocm| rocm.root.join(&rocm.layout.clang));
        for resources in clang
            .iter()
            .flat_map(|clang| entries(&clang.with_file_name("../lib/clang")))
        {
            clang_headers.extend([
                resources.join("include/cuda_wrappers"),
                resources.join("include"),
            ]);
        }
        let hip_key = Sha256::of_value(&(inputs.toolchain, inputs.precompiled_headers));
        let kernels = (caching != Caching::Off).then(|| KeptKernels {
            folder: cx.store.kernels_path(),
            compiler: Sha256::of_value(&(hip_key, tools.files_in_flags())),
            is_renewed: caching == Caching::Renewed,
        });
        Ok(Self {
            work: work.to_owned(),
            toolchain: rocm.map(|rocm| rocm.root.clone()),
            ccache: task.ccache(caching).map(Path::to_owned),
            glslc: sdk
                .map(|sdk| sdk.root.join("bin/glslc"))
                .or(tools.glslc.clone()),
            glslc_libraries: sdk.map(|sdk| sdk.root.join("lib")),
            precompiles: inputs.precompiled_headers,
            host_headers: tools.header_folders(),
            clang_headers,
            host_key: Sha256::of_value(&(inputs.version, versions, programs)),
            hip_key,
            kernels,
            cpu_key: Sha256::of(&tools.cpu),
        })
    }

    pub fn pass_in(&self, env: &mut BTreeMap<String, String>) -> serde_json::Result<()> {
        env.insert(VARIABLE.to_owned(), serde_json::to_string(self)?);
        Ok(())
    }

    pub(super) fn received() -> io::Result<Self> {
        let json = std::env::var(VARIABLE).map_err(io::Error::other)?;
        Ok(serde_json::from_str(&json)?)
    }

    /// The hash that identifies this command's compiler. It is the same in every store.
    pub(super) fn compiler_key(&self, arguments: &[String]) -> Sha256 {
        let mut parts = vec![self.host_key];
        if is_hip(arguments) {
            parts.push(self.hip_key);
        }
        if arguments
            .iter()
            .any(|argument| argument.ends_with("=native"))
        {
            parts.push(self.cpu_key);
        }
        Sha256::of_value(&parts)
    }

    pub(super) fn built_in_folders(&self, arguments: &[String]) -> Vec<PathBuf> {
        let mut folders = self.host_headers.clone();
        if is_hip(arguments) {
            folders.extend_from_slice(&self.clang_headers);
        }
        folders
    }

    /// A path in the work folder, as seen from `build` and with no `..` inside.
    ///
    /// ccache tidies paths like this too, and `__FILE__` must not depend on whether it is installed.
    fn relative(&self, argument: &str) -> String {
        let (flag, path) = argument.split_at(argument.find('/').unwrap_or(0));
        if !matches!(flag, "" | "-I" | "-isystem") {
            return argument.to_owned();
        }
        let Ok(below) = Path::new(path).strip_prefix(&self.work) else {
            return argument.to_owned();
        };
        let mut tidy = PathBuf::new();
        for step in below.components() {
            if step == Component::ParentDir && tidy.pop() {
                continue;
            }
            tidy.push(step);
        }
        match tidy.strip_prefix("build") {
            Ok(inside) if inside.as_os_str().is_empty() => format!("{flag}."),
            Ok(inside) => format!("{flag}{}", inside.display()),
            Err(_) => format!("{flag}../{}", tidy.display()),
        }
    }

    /// The arguments, rewritten so that the object does not depend on where the work folder or ROCm lies.
    pub(super) fn without_places(&self, arguments: &[OsString]) -> Vec<String> {
        let mut arguments: Vec<_> = arguments
            .iter()
            .map(|argument| self.relative(&argument.to_string_lossy()))
            .collect();
        arguments.push(format!("-ffile-prefix-map={}=..", self.work.display()));
        if is_hip(&arguments) {
            // Set the object's id, which clang would otherwise derive from the absolute path and the arguments.
            let object = Sha256::of(value_of(&arguments, "-o").unwrap_or_default());
            arguments.push(format!("-cuid={}", object.prefix()));
            if let Some(toolchain) = &self.toolchain
                && toolchain != Path::new("/usr")
            {
                arguments.push(format!("-ffile-prefix-map={}=../rocm", toolchain.display()));
            }
        }
        arguments
    }
}
