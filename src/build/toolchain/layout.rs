//! Where things are in a ROCm tree: TheRock's, AMD's packages', or a distribution's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::elf;
use crate::base::host::{entries, file_name};
use crate::base::store::read_note;
use crate::base::types::RocmVersion;

const HOSTS_OPENMP: &str = "libgomp.so.1";
const LLVM_FOLDERS: [&str; 3] = ["lib/llvm", "llvm", "lib64/rocm/llvm"];

/// Paths are relative to the tree's root.
#[derive(Debug, Clone)]
pub struct Layout {
    pub clang: String,
    pub bitcode: String,
    /// The folders that any program may search for libraries.
    pub library_folders: Vec<String>,
    /// LLVM's libraries are kept apart, since the `libgomp.so.1` among them would replace the host's OpenMP.
    pub llvm_folder: Option<String>,
    /// The libraries that ggml's ROCm libraries load in turn, except those in LLVM's folder.
    pub indirect_libraries: Vec<String>,
    /// The indirect libraries that are in LLVM's folder.
    pub indirect_llvm_libraries: Vec<String>,
    /// Whether the tree is the system's own `/usr`, whose headers and libraries need no pointing at.
    pub is_system: bool,
}

impl Layout {
    pub const LINKED: [&str; 3] = ["libamdhip64.so", "libhipblas.so", "librocblas.so"];

    /// What `plan` assumes of a tarball that is not here yet.
    pub fn therock() -> Self {
        Self {
            clang: "lib/llvm/bin/clang".into(),
            bitcode: "lib/llvm/amdgcn/bitcode".into(),
            library_folders: ["lib", "lib/rocm_sysdeps/lib"].map(String::from).into(),
            llvm_folder: Some("lib/llvm/lib".into()),
            indirect_libraries: Vec::new(),
            indirect_llvm_libraries: Vec::new(),
            is_system: false,
        }
    }

    /// The error names what is missing.
    pub fn of(root: &Path) -> Result<Self, &'static str> {
        let (llvm, bitcode) = find_llvm(root)?;
        Self::with_llvm(root, &llvm, &bitcode)
    }

    /// Like [`Self::of`], for a tree that only has to run programs. A publisher's tree has no compiler.
    pub fn to_run(root: &Path) -> Result<Self, &'static str> {
        let (llvm, bitcode) = find_llvm(root).unwrap_or_else(|_| {
            let mut llvms = LLVM_FOLDERS.iter().map(|folder| root.join(folder));
            let llvm = llvms
                .find(|llvm| llvm.is_dir())
                .unwrap_or_else(|| root.join(LLVM_FOLDERS[0]));
            (llvm.clone(), llvm.join("amdgcn/bitcode"))
        });
        Self::with_llvm(root, &llvm, &bitcode)
    }

    fn with_llvm(root: &Path, llvm: &Path, bitcode: &Path) -> Result<Self, &'static str> {
        let relative = |path: &Path| {
            path.strip_prefix(root)
                .unwrap_or(path)
                .to_string_lossy()
                .into_owned()
        };
        let libs = ["lib", "lib64", "lib/x86_64-linux-gnu"].map(|folder| root.join(folder));
        let lib = libs
            .into_iter()
            .find(|lib| lib.join(Self::LINKED[0]).exists())
            .ok_or("HIP runtime (libamdhip64.so)")?;

        for name in Self::LINKED {
            if !lib.join(name).exists() {
                return Err(name);
            }
        }
        let is_system = lib.join("libc.so.6").exists();
        let is_own = |folder: &PathBuf| folder.is_dir() && !is_system;
        let folders = [lib.clone(), lib.join("rocm_sysdeps/lib")]
            .into_iter()
            .filter(is_own);
        let llvm_folder = Some(llvm.join("lib")).filter(is_own);
        let mut layout = Self {
            clang: relative(&llvm.join("bin/clang")),
            bitcode: relative(bitcode),
            library_folders: folders.map(|folder| relative(&folder)).collect(),
            llvm_folder: llvm_folder.as_deref().map(relative),
            indirect_libraries: Vec::new(),
            indirect_llvm_libraries: Vec::new(),
            is_system,
        };
        let linked = Self::LINKED
            .iter()
            .filter_map(|name| elf::needs(&lib.join(name)));
        for (name, path) in
            layout.libraries_loaded_by(root, linked.flat_map(|needs| needs.libraries))
        {
            if path.parent() == llvm_folder.as_deref() {
                layout.indirect_llvm_libraries.push(name);
            } else if path.parent() != layout.llvm_runtimes(root).as_deref() {
                layout.indirect_libraries.push(name);
            }
        }
        Ok(layout)
    }

    /// The tree's libraries that loading `names` brings in, by the name they are asked for.
    pub fn libraries_loaded_by(
        &self,
        root: &Path,
        names: impl IntoIterator<Item = String>,
    ) -> BTreeMap<String, PathBuf> {
        let folders = self.all_library_paths(root);
        elf::closure(names, |name| {
            if name == HOSTS_OPENMP {
                return None;
            }
            folders
                .iter()
                .map(|folder| folder.join(name))
                .find(|path| path.exists())
        })
    }

    /// Since ROCm 10.2, OpenMP and LLVM's other runtimes lie here. For now, links to them are in the folder above.
    fn llvm_runtimes(&self, root: &Path) -> Option<PathBuf> {
        Some(
            root.join(self.llvm_folder.as_ref()?)
                .join("x86_64-unknown-linux-gnu"),
        )
    }

    pub fn all_library_paths(&self, root: &Path) -> Vec<PathBuf> {
        self.library_folders
            .iter()
            .chain(&self.llvm_folder)
            .map(|folder| root.join(folder))
            .chain(self.llvm_runtimes(root))
            .collect()
    }

    pub fn library_paths(&self, root: &Path) -> Vec<PathBuf> {
        self.library_folders
            .iter()
            .map(|folder| root.join(folder))
            .collect()
    }

    /// What HIP's compiler and CMake packages must be told about the tree at `root`.
    pub fn variables(&self, root: &str) -> BTreeMap<String, String> {
        let variables = [
            ("ROCM_PATH", root.to_owned()),
            ("HIP_PATH", root.to_owned()),
            ("HIP_PLATFORM", "amd".to_owned()),
            ("HIP_DEVICE_LIB_PATH", format!("{root}/{}", self.bitcode)),
        ];
        variables
            .map(|(name, value)| (name.to_owned(), value))
            .into()
    }

    /// The version that a tree gives for itself.
    pub fn version(root: &Path) -> Option<RocmVersion> {
        version_in_manifest(root).or_else(|| version_in_info(root))
    }
}

/// The first LLVM that has both a compiler and device libraries, and the folder of those.
fn find_llvm(root: &Path) -> Result<(PathBuf, PathBuf), &'static str> {
    let mut llvms = LLVM_FOLDERS.map(|folder| root.join(folder)).to_vec();
    // A distribution may have several, with a number in each name.
    let newest_first = entries(&root.join("lib")).into_iter().rev();
    llvms.extend(newest_first.filter(|path| file_name(path).starts_with("llvm-")));
    llvms.retain(|llvm| llvm.join("bin/clang").exists());
    if llvms.is_empty() {
        return Err("clang");
    }
    for llvm in llvms {
        if let Some(bitcode) = find_bitcode(root, &llvm) {
            return Ok((llvm, bitcode));
        }
    }
    Err("device libraries (amdgcn/bitcode)")
}

fn find_bitcode(root: &Path, llvm: &Path) -> Option<PathBuf> {
    let mut parents = vec![llvm.to_owned(), root.to_owned()];
    for resources in entries(&llvm.join("lib/clang")) {
        parents.extend([resources.join("lib"), resources]);
    }
    parents
        .iter()
        .map(|parent| parent.join("amdgcn/bitcode"))
        .find(|folder| folder.is_dir())
}

/// Only TheRock's trees have this file, and only it names a nightly in full.
fn version_in_manifest(root: &Path) -> Option<RocmVersion> {
    let manifest: serde_json::Value = read_note(&root.join("share/therock/therock_manifest.json"))?;
    manifest.get("rocm_package_version")?.as_str()?.parse().ok()
}

fn version_in_info(root: &Path) -> Option<RocmVersion> {
    let text = std::fs::read_to_string(root.join(".info/version")).ok()?;
    text.trim().split('-').next()?.parse().ok()
}
