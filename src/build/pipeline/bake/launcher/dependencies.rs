//! The list that a compiler writes of the files it has read, in make's syntax.

use std::io;
use std::path::{Path, PathBuf};

/// The files that the list names. Empty if the list is missing.
pub fn read(list: &Path) -> Vec<PathBuf> {
    let words = words(&std::fs::read_to_string(list).unwrap_or_default());
    let files = words.into_iter().filter(|word| !word.ends_with(':'));
    files.map(PathBuf::from).collect()
}

/// Removes from the list the files whose paths contain `transient`. They are made anew in each run, so with them listed
/// no object would ever be reused.
pub fn leave_out(list: &Path, transient: &str) -> io::Result<()> {
    let mut words = words(&fs_err::read_to_string(list)?);
    words.retain(|word| !word.contains(transient));
    let escaped: Vec<_> = words.iter().map(|word| word.replace(' ', "\\ ")).collect();
    fs_err::write(list, escaped.join(" \\\n ") + "\n")
}

fn words(text: &str) -> Vec<String> {
    // NUL stands for an escaped space while the list is split at the others.
    let text = text.replace("\\\n", " ").replace("\\ ", "\0");
    text.split_whitespace()
        .map(|word| word.replace('\0', " "))
        .collect()
}
