//! Goes back to an earlier build, and to its versions.

use super::Draft;
use crate::error::{Blame, Problem, Result};
use crate::store::{Activation, Entry, Rejected, State, Store, StoreError};
use crate::types::{BuildId, Name};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0} has no earlier build to go back to")]
#[diagnostic(help("`rocbake list` shows the builds, and `rocbake use` switches to any of them"))]
struct NothingEarlier(String);

impl Problem for NothingEarlier {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

impl Draft<'_> {
    /// Goes back to what was current before, or to a variant's build before its newest.
    pub fn roll_back(&mut self, variant: Option<&Name>) -> Result<Activation> {
        let store = &self.cx.store;
        let before = self.state.clone();
        let earlier = match variant {
            Some(name) => roll_back_variant(store, &mut self.state, name)?,
            None => roll_back_current(store, &mut self.state)?,
        };
        if let Some(head) = self.state.head_of(&earlier.variant).cloned()
            && Some(&head) != before.head_of(&earlier.variant)
        {
            self.pin(&earlier.variant, &head.pins);
        }
        Ok(earlier)
    }
}

/// `current` follows only if it was on this variant.
fn roll_back_variant(store: &Store, state: &mut State, name: &Name) -> Result<Activation> {
    let Some(id) = step_back(store, state, name, |_| true) else {
        return Err(NothingEarlier(name.to_string()).into());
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
    Err(NothingEarlier("the store".into()).into())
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
