//! A tar.gz of one build with as much of ROCm as it needs. The same build always gives the same bytes.

use std::collections::BTreeMap;
use std::io::{self, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use serde::Serialize;

use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::host::{entries, file_name, files_below};
use crate::model::{Cpu, GfxTarget, Manifest, Sha256, Step, text};
use crate::runtime::RuntimeError;
use crate::source::Tree;
use crate::store::Build;
use crate::toolchain::{Kernels, Layout, elf};

/// No `DT_NEEDED` names these: HIP and rocBLAS open them at run time.
const OPENED_LATER: [&str; 5] = [
    "libamd_comgr",
    "libLLVM.",
    "libLLVM-",
    "libhiprtc",
    "libhipblaslt",
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "this build uses the distribution's own ROCm, which cannot be told apart from the rest of the system"
)]
#[diagnostic(help(
    "build with one of TheRock's tarballs, as with `--rocm stable`, and bundle that"
))]
struct SystemRocm;

impl Problem for SystemRocm {
    fn blame(&self) -> Blame {
        Blame::Call
    }
}

#[derive(Serialize)]
pub struct Bundle {
    pub path: PathBuf,
    pub size: u64,
    pub sha256: Sha256,
    /// The oldest glibc that can load it.
    pub glibc: String,
    /// The libraries that the other machine must have.
    pub host_libraries: Vec<String>,
}

enum Member {
    File(PathBuf),
    Link(PathBuf),
    Text(Vec<u8>),
}

/// By their names in the archive, which also gives the order.
#[derive(Default)]
struct Members(BTreeMap<PathBuf, Member>);

pub fn write(cx: &Context, build: &Build, output: &Path) -> Result<Bundle> {
    let gone = || RuntimeError::NoToolchain(build.variant.clone());
    let root = build.rocm().canonicalize().map_err(|_| gone())?;
    let layout = Layout::of(&root).map_err(|_| gone())?;
    if layout.is_system {
        return Err(SystemRocm.into());
    }
    let manifest = &build.manifest;
    if manifest.recipe.cpu == Cpu::Native {
        cx.progress
            .warn("this build has cpu = \"native\", so it may crash on another kind of CPU; `-p portable` runs on any");
    }

    let mut members = Members::default();
    for name in manifest.files.keys() {
        members.add(Path::new("bin").join(name), &build.bin().join(name))?;
    }
    members.add_libraries(&root, &layout)?;
    let (glibc, host_libraries) = members.host_needs();
    members.add_kernels(cx, &root, &manifest.recipe.targets)?;
    members.add_licences(cx, &root, manifest)?;
    let timeless = Manifest {
        created: None,
        ..manifest.clone()
    };
    members.0.insert(
        Build::MANIFEST.into(),
        Member::Text(serde_json::to_vec_pretty(&timeless)?),
    );

    let folder = output.parent().unwrap_or(output);
    fs_err::create_dir_all(folder)?;
    let file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)?;
    members.pack(cx, file.as_file(), file_name(output))?;
    file.as_file().sync_all()?;
    fs_err::rename(file.into_temp_path(), output)?;
    let (size, sha256) = (
        fs_err::metadata(output)?.len(),
        Sha256::of_reader(fs_err::File::open(output)?)?,
    );
    Ok(Bundle {
        path: output.to_owned(),
        size,
        sha256,
        glibc,
        host_libraries,
    })
}

impl Members {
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
        let (folder, file) = (
            path.parent().unwrap_or(root),
            path.file_name().unwrap_or_default(),
        );
        let name = Path::new("rocm").join(path.strip_prefix(root).unwrap_or(path));
        let target = path
            .read_link()
            .ok()
            .filter(|target| target.is_relative())
            .map(|target| folder.join(target));
        let next = target.and_then(|target| {
            Some(
                target
                    .parent()?
                    .canonicalize()
                    .ok()?
                    .join(target.file_name()?),
            )
        });
        match next.filter(|next| next.starts_with(root) && next.is_file()) {
            Some(next) => self
                .add(name, path)
                .and_then(|()| self.add_from_rocm(root, &next)),
            // A link that leads out of ROCm would dangle elsewhere, so its content goes in.
            None => self.add(name, &fs_err::canonicalize(folder.join(file))?),
        }
    }

    fn needs(&self) -> impl Iterator<Item = elf::Needs> {
        self.0.values().filter_map(|member| {
            if let Member::File(path) = member {
                elf::needs(path)
            } else {
                None
            }
        })
    }

    fn add_libraries(&mut self, root: &Path, layout: &Layout) -> io::Result<()> {
        let folders = layout.all_library_paths(root);
        let present = folders
            .iter()
            .flat_map(|folder| entries(folder))
            .map(|path| file_name(&path).to_owned());
        let opened = present.filter(|name| {
            name.contains(".so") && OPENED_LATER.iter().any(|start| name.starts_with(start))
        });
        let wanted: Vec<_> = self
            .needs()
            .flat_map(|needs| needs.libraries)
            .chain(opened)
            .collect();
        layout
            .libraries_loaded_by(root, wanted)
            .values()
            .try_for_each(|library| self.add_from_rocm(root, library))
    }

    fn host_needs(&self) -> (String, Vec<String>) {
        let glibc = self
            .needs()
            .filter_map(|needs| needs.glibc)
            .max()
            .unwrap_or_default();
        let mut libraries: Vec<_> = self.needs().flat_map(|needs| needs.libraries).collect();
        libraries.retain(|library| !self.0.keys().any(|name| file_name(name) == library));
        libraries.sort();
        libraries.dedup();
        (text::join(glibc, "."), libraries)
    }

    fn add_kernels(&mut self, cx: &Context, root: &Path, targets: &[GfxTarget]) -> Result<()> {
        let kernels = Kernels::of(root);
        for file in kernels.needed_for(targets) {
            self.add_from_rocm(root, &root.join(file))?;
        }
        for warning in kernels.warnings(targets) {
            cx.progress.warn(warning);
        }
        Ok(())
    }

    fn add_licences(&mut self, cx: &Context, root: &Path, manifest: &Manifest) -> Result<()> {
        let is_licence = |path: &str| {
            ["licen", "notice", "copying", "copyright"]
                .iter()
                .any(|word| path.to_lowercase().contains(word))
        };
        let in_rocm = entries(root)
            .into_iter()
            .filter(|path| path.is_file())
            .chain(files_below(&root.join("share/doc")));
        for path in in_rocm
            .filter(|path| is_licence(file_name(path)))
            .chain(files_below(&root.join(".info")))
        {
            self.add_from_rocm(root, &path)?;
        }
        let sources = [
            ("llama.cpp", Some(manifest.pins.built_source())),
            ("rocWMMA", manifest.pins.rocwmma_headers.as_ref()),
        ];
        for (project, pin) in sources
            .into_iter()
            .filter_map(|(project, pin)| Some((project, pin?)))
        {
            Tree::of(cx, pin)?.each(is_licence, |name, _, text| {
                self.0.insert(
                    Path::new("licenses").join(project).join(name),
                    Member::Text(text.to_vec()),
                );
                Ok(())
            })?;
        }
        Ok(())
    }

    /// With no time, no owner, and modes that are either 644 or 755.
    fn pack(&self, cx: &Context, file: &std::fs::File, name: &str) -> io::Result<()> {
        let step = cx.progress.start(Step::Bundle, name);
        let mut archive = tar::Builder::new(GzEncoder::new(
            BufWriter::new(file),
            flate2::Compression::new(4),
        ));
        for (done, (name, member)) in (0..).zip(&self.0) {
            step.advance(done, Some(self.0.len() as u64));
            let mut header = tar::Header::new_gnu();
            header.set_mtime(0);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mode(0o644);
            header.set_size(0);
            match member {
                Member::File(path) => {
                    let metadata = fs_err::metadata(path)?;
                    header.set_size(metadata.len());
                    header.set_mode(if metadata.permissions().mode() & 0o100 == 0 {
                        0o644
                    } else {
                        0o755
                    });
                    archive.append_data(&mut header, name, fs_err::File::open(path)?)?;
                }
                Member::Link(target) => {
                    header.set_entry_type(tar::EntryType::Symlink);
                    archive.append_link(&mut header, name, target)?;
                }
                Member::Text(text) => {
                    header.set_size(text.len() as u64);
                    archive.append_data(&mut header, name, text.as_slice())?;
                }
            }
        }
        io::Write::flush(&mut archive.into_inner()?.finish()?)
    }
}
