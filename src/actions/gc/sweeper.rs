//! Takes entries out of the store, but never one that somebody is using.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Removal, processes};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::store::{Area, Scratch, Store, disk_usage};
use crate::base::types::GitId;
use crate::build::source::Snapshots;

pub struct Sweeper<'a> {
    store: &'a Store,
    dry_run: bool,
    in_use: BTreeSet<PathBuf>,
    spared: BTreeSet<PathBuf>,
    removals: Vec<Removal>,
    /// Scratch folders that hold the removed entries. Dropping them deletes the files.
    bins: Vec<Scratch>,
}

impl<'a> Sweeper<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self {
            store,
            dry_run: false,
            in_use: processes::paths_in_use(store.root()),
            spared: BTreeSet::new(),
            removals: Vec::new(),
            bins: Vec::new(),
        }
    }

    /// A sweeper that only lists what it would take out.
    pub fn dry(store: &'a Store) -> Self {
        Self {
            dry_run: true,
            ..Self::new(store)
        }
    }

    pub fn sparing(self, spared: BTreeSet<PathBuf>) -> Self {
        Self { spared, ..self }
    }

    /// Takes out of an area whatever is not needed, not used by a process and not leased. Returns what stays.
    pub fn sweep(&mut self, area: Area, is_needed: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
        let mut kept = Vec::new();
        for path in self.store.contents(area) {
            if is_needed(&path) || self.spared.contains(&path) || self.is_in_use(&path) {
                kept.push(path);
                continue;
            }
            // The reservation lasts until the entry is gone, so that nobody starts to use it in between.
            let Some(_reservation) = Store::reserve_unused(&path) else {
                kept.push(path);
                continue;
            };
            self.take_out(path)?;
        }
        Ok(kept)
    }

    /// Takes out of a repository the snapshots of a working copy that are not among `needed`.
    pub fn sweep_snapshots(
        &mut self,
        host: &Host,
        repository: PathBuf,
        needed: &BTreeSet<GitId>,
    ) -> Result<()> {
        let Some(_reservation) = Store::reserve_unused(&repository) else {
            return Ok(());
        };
        // A damaged repository is for `build` to repair, and must not keep the rest from being swept.
        let Ok(Some(snapshots)) = Snapshots::besides(host, &repository, needed) else {
            return Ok(());
        };
        if !self.dry_run {
            snapshots.remove()?;
        }
        self.removals.push(Removal {
            path: repository.join("objects"),
            size: snapshots.size,
        });
        Ok(())
    }

    /// Deletes the files of all that was taken out, and says what that was.
    pub fn empty_bins(self) -> Vec<Removal> {
        drop(self.bins);
        self.removals
    }

    fn is_in_use(&self, path: &Path) -> bool {
        self.in_use.iter().any(|used| used.starts_with(path))
    }

    fn take_out(&mut self, path: PathBuf) -> Result<()> {
        let size = disk_usage(&path);
        if !self.dry_run {
            let bin = self.store.discard(&path)?;
            self.bins.extend(bin);
        }
        self.removals.push(Removal { path, size });
        Ok(())
    }
}
