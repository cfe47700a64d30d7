use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

use tar::{Builder, EntryType, Header};

use super::{Runs, fixture};

/// The stand-in ROCm as a tar stream, without its end.
static STANDIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let mut tar = Builder::new(Vec::new());
    tar.follow_symlinks(false);
    for (name, needs) in [
        ("hsa-runtime64", "c"),
        ("amdhip64", "hsa-runtime64"),
        ("rocblas", "c"),
        ("hipblas", "rocblas"),
    ] {
        let file = format!("lib{name}.so.1");
        let mut gcc = Command::new("gcc");
        gcc.args([
            "-shared",
            "-fPIC",
            "-L.",
            "-Wl,--enable-new-dtags,-rpath,$ORIGIN",
            "-o",
            &format!("{file}.0"),
        ]);
        gcc.arg(fixture("standin/libraries.c"))
            .args([format!("-Wl,-soname,{file}"), format!("-l{needs}")]);
        gcc.arg(format!("-D{}", name.replace('-', "_")))
            .current_dir(&folder)
            .run()
            .ok();
        for link in [file.clone(), format!("lib{name}.so")] {
            std::os::unix::fs::symlink(format!("{file}.0"), folder.path().join(link)).unwrap();
        }
    }
    tar.append_dir_all("./lib", folder).unwrap();
    tar.append_dir_all(".", fixture("standin")).unwrap();
    tar.get_ref().clone()
});

/// A tar.gz, entry by entry. Names are written as they are, however unsafe.
#[derive(Default)]
pub struct Tarball(Vec<u8>);

impl Tarball {
    pub fn rocm(version: &str) -> Self {
        Self(STANDIN.clone()).file("./.info/version", version)
    }

    /// A ROCm with the same bytes on every machine. It serves for `fetch` and `plan`, not for compiling.
    pub fn uncompiled_rocm(version: &str) -> Self {
        let mut tarball = Self::default().file("./.info/version", version);
        for package in ["hip", "hip-lang", "hipblas", "rocblas"] {
            tarball = tarball.file(&format!("./lib/cmake/{package}/{package}-config.cmake"), "");
        }
        for library in ["amdhip64", "hipblas", "rocblas"] {
            tarball = tarball.file(&format!("./lib/lib{library}.so"), "");
        }
        tarball
            .file("./lib/llvm/bin/clang", "")
            .file("./lib/llvm/amdgcn/bitcode/ocml.bc", "")
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, name, "", content.as_ref())
    }

    pub fn link(self, name: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, name, target, &[])
    }

    pub fn with_rocwmma(self, [major, minor, patch]: [u32; 3]) -> Self {
        let lines = [("MAJOR", major), ("MINOR", minor), ("PATCH", patch)]
            .map(|(name, n)| format!("#define ROCWMMA_VERSION_{name} {n}\n"));
        self.file("./include/rocwmma/rocwmma-version.hpp", lines.concat())
    }

    /// Makes it large enough to be downloaded in several pieces.
    pub fn padded(self, megabytes: usize) -> Self {
        self.file(
            "./padding",
            (0..=250).collect::<Vec<u8>>().repeat(megabytes * 4200),
        )
    }

    pub fn entry(mut self, kind: EntryType, name: &str, target: &str, content: &[u8]) -> Self {
        self = self.header(kind, name, target, content.len() as u64);
        self.0.extend(content);
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn header(mut self, kind: EntryType, name: &str, target: &str, size: u64) -> Self {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(size);
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self
    }

    /// In two gzip members, as TheRock's can be.
    pub fn pack(self) -> Vec<u8> {
        [
            self.pack_without_end(),
            Self(vec![0; 1024]).pack_without_end(),
        ]
        .concat()
    }

    pub fn pack_without_end(self) -> Vec<u8> {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        gzip.write_all(&self.0).unwrap();
        gzip.finish().unwrap()
    }
}
