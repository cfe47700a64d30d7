//! Moves the lock, a variant's link and `current`. Nothing here builds or deletes anything.

use super::nightly::history;
use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::model::{BuildId, FinishedPins, Name};
use crate::recipe::{Lock, Variant};
use crate::runtime::RuntimeError;
use crate::store::{Activation, Build, Entry, Rejected, State, Store, StoreError};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(help("`rocbake list` shows the builds, and `rocbake use` switches to any of them"))]
enum ActivationError {
    #[error("{0} has no earlier build to go back to")]
    NothingEarlier(String),
    #[error("{0} is the current build, so it cannot be forgotten")]
    IsCurrent(Name),
}

impl Problem for ActivationError {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// Whether a variant's new build becomes `current`.
#[derive(Clone, Copy)]
pub enum Switch {
    Always,
    Never,
    /// For a trial, which must not disturb a server.
    IfNoneIsCurrent,
    /// For a nightly.
    IfVariantIsCurrent,
}

impl Switch {
    pub fn applies(self, state: &State, variant: &Name) -> bool {
        match self {
            Self::Always => true,
            Self::Never => false,
            Self::IfNoneIsCurrent => state.current.is_none(),
            Self::IfVariantIsCurrent => {
                state.current.is_none() || state.is_current_variant(variant)
            }
        }
    }
}

/// Makes `id` the variant's newest build. Says whether it is current afterwards.
pub fn advance(
    cx: &Context,
    variant: &Variant,
    id: &BuildId,
    pins: &FinishedPins,
    switch: Switch,
) -> Result<bool> {
    cx.store.update(|state| {
        Lock::record(&Lock::path_of(&cx.store, variant), &variant.name, pins)?;
        let old = state.variants.remove(&variant.name);
        let renewed = variant.register(cx, state);
        if let Some(old) = old {
            renewed.history = old.history;
            renewed.rejected = old.rejected;
        }
        renewed.advance(Entry {
            id: id.clone(),
            pins: pins.clone(),
        });
        if switch.applies(state, &variant.name) {
            state.make_current(Activation {
                variant: variant.name.clone(),
                id: id.clone(),
            });
        }
        Ok(state.is_current(id))
    })
}

pub fn make_current(cx: &Context, build: &Build) -> Result<()> {
    if !build.rocm().exists() {
        return Err(RuntimeError::NoToolchain(build.variant.clone()).into());
    }
    history::warn_if_held(cx, build.id());
    cx.store.update(|state| {
        state.make_current(Activation {
            variant: build.variant.clone(),
            id: build.id().clone(),
        });
        Ok(())
    })
}

/// Gives up a variant. A lock beside a recipe is the user's, and is left as it is.
pub fn forget(cx: &Context, name: &Name) -> Result<()> {
    cx.store.update(|state| {
        let unknown = || StoreError::NoSuchBuild {
            name: name.to_string(),
            hint: "`rocbake list` shows the variants".into(),
        };
        let variant = state.variants.get(name).ok_or_else(unknown)?;
        if state.is_current_variant(name) {
            return Err(ActivationError::IsCurrent(name.clone()).into());
        }
        let lock = Lock::path(&cx.store, name, &variant.recipe, &variant.selection);
        if lock.starts_with(cx.store.root()) {
            Lock::forget(&lock, name)?;
        }
        cx.store.forget(state, name)
    })
}

/// Goes back to what was current before, or to a variant's build before its newest.
pub fn roll_back(cx: &Context, variant: Option<&str>) -> Result<Build> {
    let store = &cx.store;
    let earlier = store.update(|state| match variant {
        Some(typed) => roll_back_variant(store, state, typed),
        None => roll_back_current(store, state),
    })?;
    store.require_build(&earlier.id, &earlier.variant)
}

/// `current` follows only if it was on this variant.
fn roll_back_variant(store: &Store, state: &mut State, typed: &str) -> Result<Activation> {
    let variant = store.find_build(Some(typed))?.variant;
    let Some(id) = step_back(store, state, &variant, |_| true)? else {
        return Err(ActivationError::NothingEarlier(variant.to_string()).into());
    };
    let earlier = Activation { variant, id };
    if state.is_current_variant(&earlier.variant) {
        state.previous.pop_if(|last| *last == earlier);
        state.current = Some(earlier.clone());
    }
    Ok(earlier)
}

fn roll_back_current(store: &Store, state: &mut State) -> Result<Activation> {
    let current = state.current.clone().ok_or(StoreError::NoCurrent)?;
    while let Some(earlier) = state.previous.pop() {
        if earlier.id == current.id || !store.build_path(&earlier.id).exists() {
            continue;
        }
        // The variant goes back too, or else its lock would bring back a later build.
        step_back(store, state, &earlier.variant, |id| *id == earlier.id)?;
        state.current = Some(earlier.clone());
        return Ok(earlier);
    }
    Err(ActivationError::NothingEarlier("the store".into()).into())
}

/// Takes a variant back to the latest of its older builds that is wanted and still exists, and restores that one's
/// pins. Where there is no such build, nothing changes.
fn step_back(
    store: &Store,
    state: &mut State,
    name: &Name,
    is_wanted: impl Fn(&BuildId) -> bool,
) -> Result<Option<BuildId>> {
    let Some(variant) = state.variants.get_mut(name) else {
        return Ok(None);
    };
    let Some((newest, older)) = variant.history.split_last() else {
        return Ok(None);
    };
    let will_do = |entry: &Entry| is_wanted(&entry.id) && store.build_path(&entry.id).exists();
    let Some(index) = older.iter().rposition(will_do) else {
        return Ok(None);
    };
    let earlier = older[index].clone();
    let abandoned = Rejected::pair(&newest.pins);

    let lock = Lock::path(store, name, &variant.recipe, &variant.selection);
    Lock::record(&lock, name, &earlier.pins)?;
    variant.history.truncate(index + 1);
    // Without this, the next night would bring back the versions that the user has just left.
    if abandoned != Rejected::pair(&earlier.pins) {
        variant.reject(Rejected {
            pair: abandoned,
            under: None,
            reason: "you rolled back from it".into(),
        });
    }
    Ok(Some(earlier.id))
}
