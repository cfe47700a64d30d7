//! Chooses what goes into a bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{entries, file_name, files_below};
use crate::base::store::{Build, Origin};
use crate::base::types::{GfxTarget, Manifest, SourcePin};
use crate::build::source::Tree;
use crate::build::toolchain::{Kernels, Layout, elf};

/// No `DT_NEEDED` names these: HIP and rocBLAS open them at run time. The last is the bridge to Windows in WSL2.
const OPENED_LATER: [&str; 6] = [
    "libamd_comgr",
    "libLLVM.",
    "libLLVM-",
    "libhiprtc",
    "libhipblaslt",
    "librocdxg",
];

pub enum Member {
    File(PathBuf),
    Link(PathBuf),
    Text(Vec<u8>),
}

/// The members by their paths in the archive. They are packed in the order of those paths.
#[derive(Default)]
pub struct Members(BTreeMap<PathBuf, Member>);

impl Members {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&PathBuf, &Member)> {
        self.0.iter()
    }

    pub fn add_programs(&mut self, build: &Build) -> io::Result<()> {
        for name in build.manifest.files.keys() {
            self.add(Path::new("bin").join(name), &build.bin().join(name))?;
        }
        Ok(())
    }

    /// Adds those of ROCm's libraries that the members so far will load.
    pub fn add_libraries(&mut self, root: &Path, layout: &Layout) -> io::Result<()> {
        let mut wanted: Vec<_> = self.needs().flat_map(|needs| needs.libraries).collect();
        // rocbake recognises a folder as a ROCm by these libraries, so they always go in.
        wanted.extend(Layout::LINKED.map(str::to_owned));
        for folder in layout.all_library_paths(root) {
            for path in entries(&folder) {
                let name = file_name(&path);
                if is_opened_later(name) {
                    wanted.push(name.to_owned());
                }
            }
        }
        for library in layout.libraries_loaded_by(root, wanted).values() {
            self.add_from_rocm(root, library)?;
        }
        Ok(())
    }

    pub fn add_kernels(&mut self, cx: &Context, root: &Path, targets: &[GfxTarget]) -> Result<()> {
        let kernels = Kernels::of(root);
        for file in kernels.needed_for(targets) {
            self.add_from_rocm(root, &root.join(file))?;
        }
        for warning in kernels.warnings(targets) {
            cx.progress.warn(warning);
        }
        Ok(())
    }

    /// Adds ROCm's licences, and the files that say which version it is.
    pub fn add_rocm_licences(&mut self, root: &Path) -> io::Result<()> {
        let mut files = entries(root);
        files.extend(files_below(&root.join("share/doc")));
        files.retain(|path| path.is_file() && is_licence(file_name(path)));
        files.extend(files_below(&root.join(".info")));
        for path in files {
            self.add_from_rocm(root, &path)?;
        }
        Ok(())
    }

    pub fn add_source_licences(&mut self, cx: &Context, build: &Build) -> Result<()> {
        if build.origin == Origin::Publisher {
            for path in files_below(&build.path.join(Build::LICENCES)) {
                self.add(
                    path.strip_prefix(&build.path).unwrap_or(&path).to_owned(),
                    &path,
                )?;
            }
            return Ok(());
        }
        let pins = &build.manifest.pins;
        self.add_licences_of(cx, "llama.cpp", pins.built_source())?;
        if let Some(headers) = &pins.rocwmma_headers {
            self.add_licences_of(cx, "rocWMMA", headers)?;
        }
        Ok(())
    }

    fn add_licences_of(&mut self, cx: &Context, project: &str, pin: &SourcePin) -> Result<()> {
        let folder = Path::new(Build::LICENCES).join(project);
        Tree::of(cx, pin)?.each(is_licence, |name, _, text| {
            self.0
                .insert(folder.join(name), Member::Text(text.to_vec()));
            Ok(())
        })?;
        Ok(())
    }

    /// The time is left out, so that a build that is made again gives the same bundle.
    pub fn add_manifest(&mut self, manifest: &Manifest) -> Result<()> {
        let timeless = Manifest {
            created: None,
            ..manifest.clone()
        };
        let json = serde_json::to_vec_pretty(&timeless)?;
        self.0.insert(Build::MANIFEST.into(), Member::Text(json));
        Ok(())
    }

    /// The libraries that the members load and that are not among them, each with the versions of its symbols.
    pub fn host_libraries(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut libraries: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for mut needs in self.needs() {
            for name in needs.libraries {
                let versions = needs.versions.remove(&name).unwrap_or_default();
                libraries.entry(name).or_default().extend(versions);
            }
        }
        for name in self.0.keys() {
            libraries.remove(file_name(name));
        }
        libraries
    }

    /// Takes ROCm's members out, and returns them with paths relative to ROCm's root.
    pub fn split_off_rocm(&mut self) -> Self {
        let mut rocm = Self::default();
        for (name, member) in std::mem::take(&mut self.0) {
            match name.strip_prefix("rocm") {
                Ok(below) => rocm.0.insert(below.to_owned(), member),
                Err(_) => self.0.insert(name, member),
            };
        }
        rocm
    }

    fn needs(&self) -> impl Iterator<Item = elf::Needs> {
        self.0.values().filter_map(|member| match member {
            Member::File(path) => elf::needs(path),
            Member::Link(_) | Member::Text(_) => None,
        })
    }

    fn add(&mut self, name: PathBuf, path: &Path) -> io::Result<()> {
        let member = if path.is_symlink() {
            Member::Link(fs_err::read_link(path)?)
        } else {
            Member::File(path.to_owned())
        };
        self.0.insert(name, member);
        Ok(())
    }

    /// Adds a file of the ROCm at `root` and, if it is a link, all that it leads through.
    fn add_from_rocm(&mut self, root: &Path, path: &Path) -> io::Result<()> {
        let name = Path::new("rocm").join(path.strip_prefix(root).unwrap_or(path));
        if let Some(next) = relative_link_target(path)
            && next.starts_with(root)
            && next.is_file()
        {
            self.add(name, path)?;
            return self.add_from_rocm(root, &next);
        }
        // A link that leads out of ROCm would dangle elsewhere, so its content goes in.
        self.add(name, &fs_err::canonicalize(path)?)
    }
}

/// Follows a relative link by one step, to what may be another link.
fn relative_link_target(link: &Path) -> Option<PathBuf> {
    let target = link.read_link().ok()?;
    if target.is_absolute() {
        return None;
    }
    let target = link.parent()?.join(target);
    let folder = target.parent()?.canonicalize().ok()?;
    Some(folder.join(target.file_name()?))
}

fn is_opened_later(name: &str) -> bool {
    name.contains(".so") && OPENED_LATER.iter().any(|start| name.starts_with(start))
}

fn is_licence(path: &str) -> bool {
    let path = path.to_lowercase();
    let words = ["licen", "notice", "copying", "copyright"];
    words.iter().any(|word| path.contains(word))
}
