//! The folder that holds everything rocbake makes. docs/architecture.md draws it.

mod build;
mod error;
mod files;
mod links;
mod paths;
mod pending;
mod rescue;
mod sharing;
mod state;
mod variables;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use build::{Build, Origin, hash_files, read_manifest};
pub use error::StoreError;
pub use files::{
    Format, disk_usage, read_note, read_versioned, remove, replace_link, write_atomically,
    write_privately,
};
pub use paths::Area;
pub use pending::{LockEntry, PauseReason, Pending, Undo};
pub use sharing::{Reservation, Scratch};
pub use state::{Activation, Entry, Rejected, State, VariantState};
pub use variables::{BuildVariables, DEVICE_VARIABLES, recipe_picks_devices};

use crate::base::error::Result;

/// Characters that CMake's lists and patterns, the linker's options, PATH or the quoting of compiler flags cannot
/// carry.
const UNUSABLE: &str = r#";:,=[]*?"$`\"#;

pub struct Store {
    root: PathBuf,
    /// A lease lasts as long as its file stays open.
    leases: Mutex<BTreeMap<PathBuf, File>>,
}

impl Store {
    /// Nothing is created until something is stored.
    pub fn new(root: &Path) -> Self {
        Self {
            root: real_path(root).components().collect(),
            leases: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn free_space(&self) -> Option<u64> {
        // The store may not exist yet, so the nearest folder that does answers for it.
        let mut folders = self.root.ancestors();
        let disk = folders.find_map(|folder| rustix::fs::statvfs(folder).ok())?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub fn require_room(&self, what: &str, needed: u64) -> Result<()> {
        if let Some(free) = self.free_space()
            && free < needed
        {
            let no_room = StoreError::NoRoom {
                what: what.to_owned(),
                root: self.root.clone(),
                needed,
                free,
            };
            return Err(no_room.into());
        }
        Ok(())
    }

    pub fn require_usable_path(&self) -> Result<()> {
        let is_unusable = |c: char| c.is_control() || UNUSABLE.contains(c);
        match self.root.to_str() {
            Some(path) if !path.contains(is_unusable) => Ok(()),
            _ => Err(StoreError::UnusablePath(self.root.clone()).into()),
        }
    }
}

/// Resolves links as far as the path exists, because compilers and /proc report real paths.
fn real_path(path: &Path) -> PathBuf {
    for ancestor in path.ancestors() {
        if let Ok(real) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            return real.join(rest);
        }
    }
    path.to_owned()
}
