//! Removes what nothing needs: marks what is live, then sweeps each area of the store.

mod age;
mod leftovers;
mod live;
mod processes;
mod room;
mod sweeper;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

pub use leftovers::Leftovers;
use live::Live;
pub use live::locked_pins;
pub use room::{how_to_make_room, is_for_lack_of_room, with_room};
use sweeper::Sweeper;

use super::forget::forget;
use crate::base::context::{Context, KeptDownload};
use crate::base::error::Result;
use crate::base::store::{Area, State, Store};
use crate::base::types::Name;

#[derive(Serialize)]
pub struct Removal {
    pub path: PathBuf,
    pub size: u64,
}

pub fn total(removals: &[Removal]) -> u64 {
    removals.iter().map(|removal| removal.size).sum()
}

/// What a sweep has kept, and the user could give up.
pub struct MoreToFree {
    pub earlier_builds: Vec<Removal>,
    pub unused_variants: Vec<Name>,
}

impl MoreToFree {
    pub fn after(cx: &Context, removed: &[Removal]) -> Result<Self> {
        let mut earlier_builds = Sweep::STRICTEST_DRY_RUN.run(cx)?;
        earlier_builds.retain(|more| removed.iter().all(|it| it.path != more.path));
        let state = cx.store.state()?;
        let unused = state.variants.keys().filter(|name| !state.is_in_use(name));
        Ok(Self {
            earlier_builds,
            unused_variants: unused.cloned().collect(),
        })
    }
}

pub struct Sweep {
    /// How many builds to keep before each variant's newest, and before the current one.
    pub keep: usize,
    pub dry_run: bool,
}

impl Sweep {
    pub const DEFAULT_KEEP: usize = 2;
    /// This keeps every build that `rollback` could reach.
    pub const KEEP_ALL: usize = usize::MAX;
    const STRICTEST_DRY_RUN: Self = Self {
        keep: 0,
        dry_run: true,
    };

    /// Sweeps, and also gives up the variants or builds in `names`.
    pub fn forgetting(&self, cx: &Context, names: &[String]) -> Result<Vec<Removal>> {
        // Forgetting writes to the disk, which may have room only after a first sweep.
        let mut removals = self.run(cx)?;
        if names.is_empty() {
            return Ok(removals);
        }
        for name in names {
            forget(cx, name)?;
        }
        removals.extend(self.run(cx)?);
        Ok(removals)
    }

    pub fn run(&self, cx: &Context) -> Result<Vec<Removal>> {
        self.run_sparing(cx, BTreeSet::new())
    }

    /// Leaves these entries of the store alone, whether or not anything needs them.
    fn run_sparing(&self, cx: &Context, spared: BTreeSet<PathBuf>) -> Result<Vec<Removal>> {
        let store = &cx.store;
        if !store.root().exists() {
            return Ok(Vec::new());
        }
        let sweeper = if self.dry_run {
            Sweeper::dry(store)
        } else {
            Sweeper::new(store)
        };
        // The state is held, so that nothing is activated or pinned between the look and the removal.
        let sweeper =
            store.hold(|state| self.mark_and_sweep(cx, state, sweeper.sparing(spared)))?;
        // Deleting the files takes long, so it waits until others can work again.
        let removals = sweeper.empty_bins();
        for removal in &removals {
            store.mention_rescued_files(&removal.path, &*cx.progress);
        }
        // On a full disk, the state can be written only now.
        if !self.dry_run {
            store.update(|state| {
                forget_removed_builds(store, state);
                Ok(())
            })?;
        }
        Ok(removals)
    }

    fn mark_and_sweep<'a>(
        &self,
        cx: &Context,
        state: &State,
        mut sweeper: Sweeper<'a>,
    ) -> Result<Sweeper<'a>> {
        let store = &cx.store;
        let live = Live::mark(store, state, self.keep)?;

        sweeper.sweep(Area::Scratch, |_| false)?;
        let builds = sweeper.sweep(Area::Builds, |build| live.has_build(build))?;

        // A build that stayed only because somebody is using it still keeps the files that it needs.
        let needs = live.needs(store, &builds);
        let toolchains = sweeper.sweep(Area::Toolchains, |path| needs.has(path))?;
        sweeper.sweep(Area::Work, |path| needs.has(path))?;
        sweeper.sweep(Area::VulkanSdks, |path| needs.has(path))?;
        sweeper.sweep(Area::Comgr, |path| needs.has_cache(path, &toolchains))?;
        for repository in sweeper.sweep(Area::Repositories, |path| needs.has(path))? {
            sweeper.sweep_snapshots(&cx.host, repository, &needs.trees)?;
        }
        sweeper.sweep(Area::Logs, |path| needs.has(path))?;
        let files = sweeper.sweep(Area::Files, |path| needs.has(path))?;
        sweeper.sweep(Area::Downloads, |download| {
            match KeptDownload::received(download) {
                Some(hash) => files.contains(&store.file_path(&hash)),
                // A download that was interrupted in the last few days stays, so that it can be resumed.
                None => age::is_recent_download(download),
            }
        })?;

        Ok(sweeper)
    }
}

/// A variant's newest entry stays even without its build, because its link and its pins come from there.
fn forget_removed_builds(store: &Store, state: &mut State) {
    state
        .previous
        .retain(|earlier| store.build_path(&earlier.id).exists());
    for variant in state.variants.values_mut() {
        let head = variant.history.pop();
        variant
            .history
            .retain(|entry| store.build_path(&entry.id).exists());
        variant.history.extend(head);
    }
}
