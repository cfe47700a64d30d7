//! Corrects the list of files that a HIP object depends on, which both ninja and ccache go by.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::preamble;

/// Takes out the files below `transient`, which are made anew in each run and would have everything rebuilt.
///
/// Adds each header of the source that `source` names, under whatever condition: clang lists only what the host
/// side reads, and would miss an edit to a header that only the GPU's side includes.
pub fn correct(list: &Path, source: &Path, header: &Path, transient: &str) -> io::Result<()> {
    // NUL stands for an escaped space while the list is split at the others.
    let text = fs_err::read_to_string(list)?
        .replace("\\\n", " ")
        .replace("\\ ", "\0");
    let listed = text
        .split_whitespace()
        .filter(|word| !word.contains(transient))
        .map(str::to_owned);
    let named = reachable(source, header)
        .into_iter()
        .map(|path| path.to_string_lossy().replace(' ', "\0"));
    fs_err::write(
        list,
        listed
            .chain(named)
            .collect::<Vec<_>>()
            .join(" \\\n ")
            .replace('\0', "\\ ")
            + "\n",
    )
}

fn reachable(source: &Path, header: &Path) -> Vec<PathBuf> {
    let mut found = vec![source.to_owned()];
    let mut seen = BTreeSet::new();
    let mut next = 0;
    while let Some(file) = found.get(next).cloned() {
        next += 1;
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        for line in text.lines() {
            if let Some(name) = preamble::included(line.trim_start())
                && let Some(path) = preamble::locate(name, &file, header)
                && seen.insert(path.canonicalize().ok())
            {
                found.push(path);
            }
        }
    }
    found
}
