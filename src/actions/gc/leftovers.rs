//! Removes what a task, such as a bisection, has added to the store for its own use.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Sweep;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Area, Store, read_note, remove, write_atomically};

pub struct Leftovers {
    note: PathBuf,
    there_before: BTreeSet<PathBuf>,
}

impl Leftovers {
    /// Writes the store's present entries to `note`. A task that is resumed keeps the note of its first run.
    pub fn watch(store: &Store, note: PathBuf) -> Result<Self> {
        if let Some(there_before) = read_note(&note) {
            return Ok(Self { note, there_before });
        }
        let entries = Area::ALL.into_iter().flat_map(|area| store.contents(area));
        let there_before = entries.collect();
        write_atomically(&note, serde_json::to_vec(&there_before)?)?;
        Ok(Self { note, there_before })
    }

    /// Removes the entries added since `watch`, except those that have been activated or pinned meanwhile.
    pub fn remove(self, cx: &Context) -> Result<()> {
        cx.store.end_leases();
        let sweep = Sweep {
            keep: Sweep::KEEP_ALL,
            dry_run: false,
        };
        if let Err(error) = sweep.run_sparing(cx, self.there_before) {
            cx.progress.warn(format!(
                "the builds that were tried could not be removed: {error}"
            ));
        }
        Ok(remove(&self.note)?)
    }
}
