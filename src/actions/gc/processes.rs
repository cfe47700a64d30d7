//! What running programs are using. A server that was started without rocbake holds no lease.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::base::host::{entries, file_name};

/// Whether one of the build's programs is running, which shows in that its file cannot be opened for writing. This also
/// detects other users' processes, whose maps cannot be read.
pub fn is_running(build: &Path) -> bool {
    entries(&build.join("bin")).iter().any(|file| {
        let opened = File::options().write(true).open(file);
        opened.is_err_and(|error| error.kind() == ErrorKind::ExecutableFileBusy)
    })
}

/// The paths below `root` that any running process uses.
pub fn paths_in_use(root: &Path) -> BTreeSet<PathBuf> {
    entries(Path::new("/proc"))
        .iter()
        .filter(|entry| file_name(entry).parse::<u32>().is_ok())
        .flat_map(|process| paths_used_by(process))
        .filter(|path| path.starts_with(root))
        .collect()
}

/// What a process has mapped, was given as its ROCm, runs from or works in.
fn paths_used_by(process: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for mapping in read(process, "maps").lines() {
        if let Some(start) = mapping.find('/') {
            paths.push(PathBuf::from(&mapping[start..]));
        }
    }
    for variable in read(process, "environ").split('\0') {
        if let Some(rocm) = variable.strip_prefix("ROCM_PATH=") {
            paths.push(PathBuf::from(rocm));
        }
    }
    for link in ["exe", "cwd"] {
        if let Ok(target) = process.join(link).read_link() {
            paths.push(target);
        }
    }
    paths
}

/// A process that has ended, or that belongs to another user, reads as empty.
fn read(process: &Path, file: &str) -> String {
    let bytes = std::fs::read(process.join(file)).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
