//! Stands for an installed ROCm, as a tarball's hash stands for an unpacked one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Layout;
use crate::base::host::{entries, file_name, files_below};
use crate::base::types::Sha256;

/// A hash that changes when any file that a build reads is replaced, since packages can be upgraded one at a time.
///
/// Reading all the files would take seconds on every switch, so each file's ctime stands in for its content. Unlike the
/// mtime, no program can set it.
pub fn fingerprint(root: &Path, layout: &Layout) -> Sha256 {
    let mut files = Vec::new();
    for folder in ["lib", "lib64", "lib/x86_64-linux-gnu"].map(|folder| root.join(folder)) {
        files.extend(Layout::LINKED.map(|name| folder.join(name)));
        files.extend(rocms_files(&folder.join("cmake"), layout));
    }
    files.extend(rocms_files(&root.join("include"), layout));
    files.extend(files_below(&root.join(&layout.bitcode)));
    let clang = root.join(&layout.clang);
    files.extend(entries(&clang.with_file_name(".")));
    files.extend(entries(&clang.with_file_name("../lib")));
    files.extend(files_below(&clang.with_file_name("../lib/clang")));

    let mut stamps: Vec<_> = files.iter().filter_map(|file| stamp(file)).collect();
    stamps.sort();
    Sha256::of_value(&stamps)
}

/// ROCm's files in a folder. In the system's `/usr` all others are left out, since their upgrades must not change a
/// build's id.
fn rocms_files(folder: &Path, layout: &Layout) -> Vec<PathBuf> {
    let is_rocms = |path: &PathBuf| {
        ["hip", "roc", "hsa", "amd"]
            .iter()
            .any(|start| file_name(path).starts_with(start))
    };
    let mut parts = entries(folder);
    if layout.is_system {
        parts.retain(is_rocms);
    }
    parts.iter().flat_map(|part| files_below(part)).collect()
}

fn stamp(file: &Path) -> Option<String> {
    let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
    Some(format!(
        "{} {} {} {}",
        file.display(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec()
    ))
}
