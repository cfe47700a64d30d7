//! Moves the lock, a variant's link and `current`. Nothing here compiles or deletes anything.

mod fitness;
mod forget;
mod rollback;

pub use forget::forget;
pub use rollback::roll_back;

use super::nightly::history;
use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::pipeline::Built;
use crate::recipe::{Lock, Variant};
use crate::store::{Activation, Build, Entry, State, Store, VariantState};
use crate::types::{BuildId, FinishedPins, Name};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(help("`rocbake list` shows the builds, and `rocbake use` switches to any of them"))]
enum ActivationError {
    #[error("{0} has no earlier build to go back to")]
    NothingEarlier(String),
    #[error("another rocbake switched builds meanwhile, so nothing was changed")]
    Overtaken,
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

/// Where things stood when a long piece of work began. What the user changes meanwhile has the last word.
pub struct Snapshot {
    pins: Option<FinishedPins>,
    variant: Option<VariantState>,
    current: Option<Activation>,
}

impl Snapshot {
    pub fn of(store: &Store, variant: &Variant) -> Result<Self> {
        Self::from(store, &store.state()?, variant)
    }

    fn from(store: &Store, state: &State, variant: &Variant) -> Result<Self> {
        Ok(Self {
            pins: Lock::pins_of(store, variant)?,
            variant: state.variants.get(&variant.name).cloned(),
            current: state.current.clone(),
        })
    }

    fn head(&self) -> Option<&BuildId> {
        Some(&self.variant.as_ref()?.head()?.id)
    }
}

/// How far a new build has come.
#[derive(Clone, Copy, PartialEq)]
pub enum SwitchResult {
    Current,
    /// It is its variant's newest.
    Newest,
    /// The variant was moved to another build while this one was being made.
    Overtaken,
}

/// Makes a build the variant's newest, and leaves alone whatever has moved since the snapshot.
pub fn advance(
    cx: &Context,
    variant: &Variant,
    built: &Built,
    switch: Switch,
    snapshot: &Snapshot,
) -> Result<SwitchResult> {
    let id = built.build.id();
    let name = &variant.name;
    cx.store.update(|state| {
        let now = Snapshot::from(&cx.store, state, variant)?;
        if now.head() != snapshot.head() && now.head() != Some(id) {
            cx.progress.warn(format!(
                "{name} was moved to another build meanwhile, and stays there"
            ));
            return Ok(SwitchResult::Overtaken);
        }

        variant.renew(cx, state).advance(Entry {
            id: id.clone(),
            pins: built.pins.clone(),
        });
        if now.pins == snapshot.pins || now.pins.as_ref() == Some(&built.pins) {
            variant.pin(cx, state, &built.pins)?;
        } else {
            cx.progress.note(format!(
                "{name} was updated meanwhile; to build that, run: rocbake build {name}"
            ));
        }

        let was_switched = snapshot.current.is_some() && now.current != snapshot.current;
        if switch.applies(state, name) {
            if was_switched && !state.is_current(id) {
                cx.progress
                    .warn("another build was made current meanwhile, and stays so");
            } else {
                state.make_current(Activation {
                    variant: name.clone(),
                    id: id.clone(),
                });
            }
        }
        Ok(if state.is_current(id) {
            SwitchResult::Current
        } else {
            SwitchResult::Newest
        })
    })
}

/// Takes back what [`advance`] did for the build `id`, as far as the user has not moved on since.
pub fn undo(cx: &Context, name: &Name, id: &BuildId, snapshot: &Snapshot) -> Result<()> {
    cx.store.update(|state| {
        if state.head_of(name).is_some_and(|head| head.id == *id)
            && let Some(earlier) = &snapshot.variant
        {
            state.variants.insert(name.clone(), earlier.clone());
            if let Some(pins) = &snapshot.pins {
                Lock::record(&cx.store, state, name, pins)?;
            }
        }
        if state.is_current(id)
            && let Some(earlier) = &snapshot.current
        {
            state.previous.pop_if(|last| last == earlier);
            state.current = Some(earlier.clone());
        }
        Ok(())
    })
}

pub fn make_current(cx: &Context, build: &Build) -> Result<()> {
    fitness::require(cx, build)?;
    history::warn_if_held(cx, build.id());
    cx.store.update(|state| {
        state.make_current(Activation {
            variant: build.variant.clone(),
            id: build.id().clone(),
        });
        Ok(())
    })
}
