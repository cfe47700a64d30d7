//! Makes room for work that the disk is too full for.

use super::live::Live;
use super::sweeper::Sweeper;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::store::{Area, StoreError};

/// Does `work`. If that stops for lack of room, this removes every ROCm that no stable path leads to and that can be
/// unpacked again, and tries once more.
pub fn with_room<T>(cx: &Context, work: impl Fn() -> Result<T>) -> Result<T> {
    match work() {
        Err(error) if is_for_lack_of_room(&error) && remove_unpacked(cx)? => work(),
        outcome => outcome,
    }
}

pub fn is_for_lack_of_room(error: &Error) -> bool {
    matches!(error.downcast(), Some(StoreError::NoRoom { .. }))
}

/// Says whether it has removed anything.
fn remove_unpacked(cx: &Context) -> Result<bool> {
    let store = &cx.store;
    let sweeper = store.hold(|state| {
        let live = Live::mark(store, state, 0)?.without_the_previous_ready(store);
        let needs = live.needs(store, &store.contents(Area::Builds));
        let mut sweeper = Sweeper::new(store, false);
        sweeper.sweep(Area::Toolchains, |path| needs.has(path))?;
        sweeper.sweep(Area::Work, |path| needs.has(path))?;
        Ok(sweeper)
    })?;
    let has_removed_any = !sweeper.empty_bins().is_empty();
    if has_removed_any {
        cx.progress
            .note("the disk is nearly full, so older ROCms are now kept only as their downloads");
    }
    Ok(has_removed_any)
}
