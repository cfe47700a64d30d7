//! Moves the lock, a variant's link and `current`. Nothing here builds or deletes anything.

use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::model::{BuildId, FinishedPins, Name};
use crate::recipe::Lock;
use crate::recipe::Variant;
use crate::store::{Activation, Build, Entry, Rejected, State, StoreError};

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
        (renewed.history, renewed.rejected) = old
            .map(|old| (old.history, old.rejected))
            .unwrap_or_default();
        renewed.advance(Entry {
            id: id.clone(),
            pins: pins.clone(),
        });
        let switches = match switch {
            Switch::Always => true,
            Switch::Never => false,
            Switch::IfNoneIsCurrent => state.current.is_none(),
            Switch::IfVariantIsCurrent => {
                state.current.is_none() || state.is_current_variant(&variant.name)
            }
        };
        if switches {
            state.make_current(Activation {
                variant: variant.name.clone(),
                id: id.clone(),
            });
        }
        Ok(state.is_current(id))
    })
}

pub fn make_current(cx: &Context, build: &Build) -> Result<()> {
    cx.store.update(|state| {
        state.make_current(Activation {
            variant: build.variant.clone(),
            id: build.id().clone(),
        });
        Ok(())
    })
}

/// A lock beside a recipe is the user's, and is left as it is.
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
    let Activation { variant, id } = cx.store.update(|state| match variant {
        Some(typed) => {
            let name = cx.store.find_build(Some(typed))?.variant;
            let id = step_back(cx, state, &name, None)?
                .ok_or_else(|| ActivationError::NothingEarlier(name.to_string()))?;
            let earlier = Activation { variant: name, id };
            if state.is_current_variant(&earlier.variant) {
                state.previous.pop_if(|last| *last == earlier);
                state.current = Some(earlier.clone());
            }
            Ok(earlier)
        }
        None => {
            let current = state.current.clone().ok_or(StoreError::NoCurrent)?;
            let mut earlier = std::iter::from_fn(|| state.previous.pop());
            let earlier = earlier.find(|earlier| {
                earlier.id != current.id && cx.store.build_path(&earlier.id).exists()
            });
            let earlier =
                earlier.ok_or_else(|| ActivationError::NothingEarlier("the store".into()))?;
            // Otherwise the variant's lock would bring back a later build.
            step_back(cx, state, &earlier.variant, Some(&earlier.id))?;
            state.current = Some(earlier.clone());
            Ok(earlier)
        }
    })?;
    Ok(cx
        .store
        .build(&id, &variant)?
        .ok_or(StoreError::Removed(id))?)
}

/// Drops a variant's newest builds down to `to`, or to the next that still exists, and restores that one's pins.
fn step_back(
    cx: &Context,
    state: &mut State,
    name: &Name,
    to: Option<&BuildId>,
) -> Result<Option<BuildId>> {
    let Some(variant) = state.variants.get_mut(name) else {
        return Ok(None);
    };
    let Some((left, older)) = variant.history.split_last() else {
        return Ok(None);
    };
    let is_wanted = |entry: &Entry| {
        to.is_none_or(|to| *to == entry.id) && cx.store.build_path(&entry.id).exists()
    };
    let Some(index) = older.iter().rposition(is_wanted) else {
        return Ok(None);
    };
    let (earlier, pair) = (older[index].clone(), Rejected::pair(&left.pins));

    Lock::record(
        &Lock::path(&cx.store, name, &variant.recipe, &variant.selection),
        name,
        &earlier.pins,
    )?;
    variant.history.truncate(index + 1);
    if pair != Rejected::pair(&earlier.pins) {
        variant.reject(Rejected {
            pair,
            under: None,
            reason: "you rolled back from it".into(),
        });
    }
    Ok(Some(earlier.id))
}
