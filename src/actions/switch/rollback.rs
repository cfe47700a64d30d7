//! Goes back to an earlier build, and to its versions.

use super::{ActivationError, fitness};
use crate::context::Context;
use crate::error::Result;
use crate::recipe::Lock;
use crate::store::{Activation, Build, Entry, Rejected, State, Store, StoreError};
use crate::types::{BuildId, Name};

/// Goes back to what was current before, or to a variant's build before its newest.
pub fn roll_back(cx: &Context, variant: Option<&str>) -> Result<Build> {
    let store = &cx.store;
    let variant = match variant {
        Some(typed) => Some(store.find_variant(typed)?),
        None => None,
    };
    let go_back = |state: &mut State| match &variant {
        Some(name) => roll_back_variant(store, state, name),
        None => roll_back_current(store, state),
    };

    // A rehearsal on a copy of the state tells which build to look at.
    let earlier = go_back(&mut store.state()?)?;
    let build = store.require_build(&earlier.id, &earlier.variant)?;
    fitness::require(cx, &build)?;

    store.update(|state| {
        let head_before = state.head_of(&earlier.variant).cloned();
        if go_back(state)? != earlier {
            return Err(ActivationError::Overtaken.into());
        }
        if let Some(head) = state.head_of(&earlier.variant).cloned()
            && Some(&head) != head_before.as_ref()
        {
            Lock::record(store, state, &earlier.variant, &head.pins)?;
        }
        Ok(build)
    })
}

/// `current` follows only if it was on this variant.
fn roll_back_variant(store: &Store, state: &mut State, name: &Name) -> Result<Activation> {
    let Some(id) = step_back(store, state, name, |_| true) else {
        return Err(ActivationError::NothingEarlier(name.to_string()).into());
    };
    let earlier = Activation {
        variant: name.clone(),
        id,
    };
    if state.is_current_variant(name) {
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
        step_back(store, state, &earlier.variant, |id| *id == earlier.id);
        state.current = Some(earlier.clone());
        return Ok(earlier);
    }
    Err(ActivationError::NothingEarlier("the store".into()).into())
}

/// Takes a variant back to the latest of its older builds that is wanted and still exists, if there is one.
fn step_back(
    store: &Store,
    state: &mut State,
    name: &Name,
    is_wanted: impl Fn(&BuildId) -> bool,
) -> Option<BuildId> {
    let variant = state.variants.get_mut(name)?;
    let (newest, older) = variant.history.split_last()?;
    let will_do = |entry: &Entry| is_wanted(&entry.id) && store.build_path(&entry.id).exists();
    let index = older.iter().rposition(will_do)?;
    let earlier = older[index].clone();
    let abandoned = Rejected::pair(&newest.pins);

    variant.history.truncate(index + 1);
    // Without this, the next night would bring back the versions that the user has just left.
    if abandoned != Rejected::pair(&earlier.pins) {
        variant.reject(Rejected {
            pair: abandoned,
            under: None,
            reason: "you rolled back from it".into(),
        });
    }
    Some(earlier.id)
}
