//! Ways to look at files where one that cannot be read counts as absent.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The value of the first `key<separator>value` line.
pub fn field<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}

/// The paths in a folder, sorted. A folder that cannot be read has none.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(listing) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut paths: Vec<_> = listing.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Every file in a folder and in the folders inside it.
pub fn files_below(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.is_file())
}

/// The last part of a path, or nothing where that is not UTF-8.
pub fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// A file's size and time, which tell cheaply whether it has changed.
pub fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// Whether opening `path` depends on the file or the link at `other`, however the two are spelt.
pub fn leads_through(path: &Path, other: &Path) -> bool {
    /// The kernel follows no more links than this.
    const MOST_LINKS: usize = 40;
    let place = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let next = |link: &PathBuf| place(&link.parent()?.join(link.read_link().ok()?));
    let wanted = place(other);
    let mut places = std::iter::successors(place(path), next).take(MOST_LINKS);
    path == other || places.any(|it| Some(it) == wanted)
}
