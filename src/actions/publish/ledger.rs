//! The files that rocbake has written into a published folder. No other file is ever removed from it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::host::{entries, file_name};
use crate::base::store::{read_note, remove, write_atomically};
use crate::build::published::{FILES, Index, Publication};

/// How long a cache may go on serving an earlier signature. The index which that signature names is kept as long.
const TIME_FOR_CACHES: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub struct Ledger {
    folder: PathBuf,
    /// The paths are relative to `folder`.
    paths: BTreeSet<String>,
}

impl Ledger {
    /// Without an index the ledger starts empty, since nothing tells which files are still wanted. The files that are
    /// already there are then never removed.
    pub fn open(folder: &Path, index: Option<&Index>) -> Self {
        let mut paths = BTreeSet::new();
        if let Some(index) = index {
            paths = read_note(&Self::path_in(folder)).unwrap_or_default();
            paths.extend(archives_of(index));
        }
        Self {
            folder: folder.to_owned(),
            paths,
        }
    }

    fn path_in(folder: &Path) -> PathBuf {
        folder.join(FILES).join(".written")
    }

    /// Call this before the file is written, so that a kill leaves no file that the ledger does not list.
    pub fn add(&mut self, path: String) -> io::Result<()> {
        self.paths.insert(path);
        write_atomically(
            &Self::path_in(&self.folder),
            serde_json::to_vec(&self.paths)?,
        )
    }

    /// Removes the archives that were pruned, the indexes that are long replaced, and what a kill has left.
    pub fn sweep(mut self, index: &Index) -> io::Result<()> {
        let wanted = BTreeSet::from_iter(archives_of(index));
        let files = entries(&self.folder.join(FILES));
        let is_own = |file: &&PathBuf| self.paths.contains(&listed(file));
        let mut indexes = Vec::from_iter(
            files
                .iter()
                .filter(is_own)
                .filter(|file| file_name(file).ends_with(".json")),
        );
        indexes.sort_by_key(|file| age(file));
        // Keep the recent indexes, and the one that the oldest of them replaced. The two newest always stay.
        let in_use = indexes
            .iter()
            .take_while(|file| age(file) < TIME_FOR_CACHES)
            .count();
        indexes.truncate(in_use.max(1) + 1);

        for file in &files {
            let is_unwanted = !wanted.contains(&listed(file)) && !indexes.contains(&file);
            if is_temporary(file) || (is_unwanted && self.paths.remove(&listed(file))) {
                remove(file)?;
            }
        }
        write_atomically(
            &Self::path_in(&self.folder),
            serde_json::to_vec(&self.paths)?,
        )
    }
}

fn archives_of(index: &Index) -> impl Iterator<Item = String> {
    index
        .publications()
        .flat_map(Publication::archives)
        .map(|archive| archive.path())
}

fn listed(file: &Path) -> String {
    format!("{FILES}/{}", file_name(file))
}

fn age(file: &Path) -> Duration {
    let written = file.metadata().and_then(|it| it.modified());
    written
        .ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default()
}

/// rocbake's temporary files have six random letters or digits after `.tmp`.
fn is_temporary(file: &Path) -> bool {
    let random = file_name(file).strip_prefix(".tmp").unwrap_or_default();
    random.len() == 6 && random.bytes().all(|byte| byte.is_ascii_alphanumeric()) && file.is_file()
}
