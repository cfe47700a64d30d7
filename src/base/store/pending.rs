//! The record of a change to the servers that is under way. It is enough to put all back after a kill.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use rustix::fs::{FallocateFlags, fallocate};
use serde::{Deserialize, Serialize};

use super::{Activation, Store, VariantState, remove};
use crate::base::types::{BuildId, FinishedPins, Name, Service, Settings};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub since: Timestamp,
    pub reason: PauseReason,
    /// The services that were up, and have been stopped.
    pub paused: BTreeSet<Name>,
    /// The paused services that were already failing. If they fail afterwards, the change is not to blame.
    pub were_failing: BTreeSet<Name>,
    /// `None` while the servers have only been paused, and nothing has been changed.
    pub undo: Option<Undo>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PauseReason {
    Change,
    Upgrade,
    Check,
    Compare,
    Bisect,
    Tune,
    Troubleshoot,
}

/// What a change has replaced. `None` stands for something that was not there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    pub current: Option<Activation>,
    pub previous: Vec<Activation>,
    pub services: BTreeMap<Name, Service>,
    pub variants: BTreeMap<Name, Option<VariantState>>,
    #[serde(default)]
    pub machine: Settings,
    pub locks: Vec<LockEntry>,
    /// The units, and the files of their secrets.
    pub files: BTreeMap<PathBuf, Option<String>>,
    /// The services that those files belong to.
    pub changed: BTreeSet<Name>,
    /// The services that the change starts with the new build or settings.
    pub started: BTreeSet<Name>,
}

impl Undo {
    /// The builds that the stable paths would lead to again.
    pub fn builds(&self) -> impl Iterator<Item = &BuildId> {
        let variants = self.variants.values().flatten();
        let heads = variants.filter_map(|variant| Some(&variant.head()?.id));
        heads.chain(self.current.as_ref().map(|current| &current.id))
    }
}

impl Store {
    /// Takes up room on the disk, so that an undo can write even if the disk has filled by then.
    ///
    /// A disk that has no room for this must not keep a server from being stopped, so a failure is no error.
    pub fn set_room_aside(&self) {
        const MARGIN: u64 = 256 << 10;
        let state_size = self.state_path().metadata().map_or(0, |it| it.len());
        let Ok(file) = std::fs::File::create(self.spare_room_path()) else {
            return;
        };
        // If the full size does not fit, as after an undo has used some of the room, try a smaller size.
        let mut sizes = [4 * state_size + MARGIN, 2 * state_size + MARGIN / 4].into_iter();
        if !sizes.any(|size| fallocate(&file, FallocateFlags::empty(), 0, size).is_ok()) {
            self.free_the_spare_room();
        }
    }

    pub fn free_the_spare_room(&self) {
        let _ = remove(&self.spare_room_path());
    }
}

/// What one lock holds for one variant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockEntry {
    pub path: PathBuf,
    pub variant: Name,
    pub pins: Option<FinishedPins>,
}

/// These words follow "while".
impl fmt::Display for PauseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Change => "it is being changed",
            Self::Upgrade => "an upgrade is checked",
            Self::Check => "a build is checked",
            Self::Compare => "two builds are compared",
            Self::Bisect => "a version is tested for `bisect`",
            Self::Troubleshoot => "`troubleshoot` looks for what helps",
            Self::Tune => "`tune` looks for the fastest settings",
        })
    }
}
