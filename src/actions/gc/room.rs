//! Makes room for work that the disk is too full for.

use indicatif::HumanBytes;

use super::live::Live;
use super::sweeper::Sweeper;
use super::{Removal, Sweep, total};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::store::{Area, StoreError};

/// Does `work`. If that stops for lack of room, and packing the ROCms that no stable path needs would make enough,
/// this packs them and tries once more.
pub fn with_room<T>(cx: &Context, work: impl Fn() -> Result<T>) -> Result<T> {
    let error = match work() {
        Err(error) => error,
        done => return done,
    };
    match shortfall(&error) {
        Some(lacking) if size_of_unneeded_toolchains(cx)? >= lacking => {
            sweep_unneeded_toolchains(cx, Sweeper::new(&cx.store))?;
            cx.progress.note(
                "the disk is nearly full, so older ROCms are now kept only as their downloads",
            );
            work()
        }
        _ => Err(error),
    }
}

/// Advice on how to free enough disk space. `None` unless the error is for lack of room.
pub fn how_to_make_room(cx: &Context, error: &Error) -> Option<String> {
    let lacking = shortfall(error)?;
    let to_be_had = total(&Sweep::STRICTEST_DRY_RUN.run(cx).unwrap_or_default());
    let advice = format!("free {} more", HumanBytes(lacking));
    if to_be_had < lacking {
        return Some(format!(
            "{advice}, or set ROCBAKE_HOME to a larger disk; removing old builds would not be enough"
        ));
    }
    Some(format!(
        "{advice}; to free {} by giving up the builds to roll back to, run: rocbake gc --keep 0",
        HumanBytes(to_be_had)
    ))
}

pub fn is_for_lack_of_room(error: &Error) -> bool {
    shortfall(error).is_some()
}

/// How many bytes more the work needs.
fn shortfall(error: &Error) -> Option<u64> {
    match error.downcast()? {
        StoreError::NoRoom { needed, free, .. } => Some(needed.saturating_sub(*free)),
        _ => None,
    }
}

fn size_of_unneeded_toolchains(cx: &Context) -> Result<u64> {
    let removals = sweep_unneeded_toolchains(cx, Sweeper::dry(&cx.store))?;
    Ok(total(&removals))
}

fn sweep_unneeded_toolchains(cx: &Context, mut sweeper: Sweeper<'_>) -> Result<Vec<Removal>> {
    let store = &cx.store;
    store.hold(|state| {
        let live = Live::mark(store, state, 0)?.with_only_the_links_ready();
        let needs = live.needs(store, &store.contents(Area::Builds));
        sweeper.sweep(Area::Toolchains, |path| needs.has(path))?;
        sweeper.sweep(Area::Work, |path| needs.has(path))?;
        Ok(())
    })?;
    Ok(sweeper.empty_bins())
}
