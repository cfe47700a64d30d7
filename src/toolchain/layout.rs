//! Where things are in a ROCm tree: TheRock's, AMD's packages', or a distribution's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::elf;
use crate::host::{entries, file_name};
use crate::model::RocmVersion;

const HOSTS_OPENMP: &str = "libgomp.so.1";

/// Paths are relative to the tree's root.
#[derive(Debug, Clone)]
pub struct Layout {
    pub clang: String,
    pub bitcode: String,
    /// The folders that any program may search for libraries.
    pub library_folders: Vec<String>,
    /// LLVM's libraries are kept apart, since the `libgomp.so.1` among them would replace the host's OpenMP.
    pub llvm_folder: Option<String>,
    /// The libraries that the ones ggml links load in turn, outside LLVM's folder.
    pub indirect_libraries: Vec<String>,
    /// The same, inside LLVM's folder.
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
        let relative = |path: &Path| {
            path.strip_prefix(root)
                .unwrap_or(path)
                .to_string_lossy()
                .into_owned()
        };
        let versioned = entries(&root.join("lib"))
            .into_iter()
            .filter(|path| file_name(path).starts_with("llvm-"))
            .rev();
        let llvms = ["lib/llvm", "llvm", "lib64/rocm/llvm"]
            .into_iter()
            .map(|folder| root.join(folder))
            .chain(versioned);
        let llvms: Vec<_> = llvms
            .filter(|llvm| llvm.join("bin/clang").exists())
            .collect();
        llvms.first().ok_or("clang")?;
        let with_bitcode = llvms.iter().find_map(|llvm| {
            let resources = entries(&llvm.join("lib/clang"))
                .into_iter()
                .flat_map(|folder| [folder.join("lib"), folder]);
            let parents = [llvm.clone(), root.to_owned()].into_iter().chain(resources);
            Some((
                llvm,
                parents
                    .map(|parent| parent.join("amdgcn/bitcode"))
                    .find(|folder| folder.is_dir())?,
            ))
        });
        let (llvm, bitcode) = with_bitcode.ok_or("device libraries (amdgcn/bitcode)")?;
        let libs = ["lib", "lib64", "lib/x86_64-linux-gnu"].map(|folder| root.join(folder));
        let lib = libs
            .into_iter()
            .find(|lib| lib.join(Self::LINKED[0]).exists())
            .ok_or("HIP runtime (libamdhip64.so)")?;

        let is_system = lib.join("libc.so.6").exists();
        let is_own = |folder: &PathBuf| folder.is_dir() && !is_system;
        let folders = [lib.clone(), lib.join("rocm_sysdeps/lib")]
            .into_iter()
            .filter(is_own);
        let llvm_folder = Some(llvm.join("lib")).filter(is_own);
        let mut layout = Self {
            clang: relative(&llvm.join("bin/clang")),
            bitcode: relative(&bitcode),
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
            } else {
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

    pub fn all_library_paths(&self, root: &Path) -> Vec<PathBuf> {
        self.library_folders
            .iter()
            .chain(&self.llvm_folder)
            .map(|folder| root.join(folder))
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
        let read = |file| std::fs::read_to_string(root.join(file)).ok();
        let from_manifest = || {
            let manifest: serde_json::Value =
                serde_json::from_str(&read("share/therock/therock_manifest.json")?).ok()?;
            manifest.get("rocm_package_version")?.as_str()?.parse().ok()
        };
        from_manifest().or_else(|| {
            read(".info/version")?
                .trim()
                .split('-')
                .next()?
                .parse()
                .ok()
        })
    }
}
