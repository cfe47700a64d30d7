//! Removes what a piece of work has added to the store for its own sake.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Sweep;
use crate::context::Context;
use crate::store::{Area, Store};

pub struct Leftovers {
    there_before: BTreeSet<PathBuf>,
}

impl Leftovers {
    /// Only what is added from now on will count.
    pub fn from_now_on(store: &Store) -> Self {
        let entries = Area::ALL.into_iter().flat_map(|area| store.contents(area));
        Self {
            there_before: entries.collect(),
        }
    }

    /// Whatever has been activated or pinned meanwhile stays.
    pub fn remove(self, cx: &Context) {
        cx.store.end_leases();
        let sweep = Sweep {
            keep: Sweep::KEEP_ALL,
            dry_run: false,
            spares_unfinished: true,
        };
        if let Err(error) = sweep.run_sparing(cx, self.there_before) {
            cx.progress.warn(format!(
                "the builds that were tried could not be removed: {error}"
            ));
        }
    }
}
