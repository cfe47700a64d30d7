//! Gives up a variant or one build, so that `gc` may remove it.

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::{State, Store};
use crate::base::types::{BuildId, Name};
use crate::build::recipe::Lock;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum StillNeeded {
    #[error("{0} is the current build, so it cannot be forgotten")]
    #[diagnostic(help(
        "`rocbake list` shows the builds, and `rocbake use` switches to any of them"
    ))]
    Current(String),

    #[error("the service {service} runs {variant}, so that cannot be forgotten")]
    #[diagnostic(help(
        "to stop the service for good, run: rocbake service remove --name {service}"
    ))]
    Served { variant: Name, service: Name },

    #[error("{id} is the newest build of {variant}, which has earlier ones too")]
    #[diagnostic(help(
        "to give up this one, run: rocbake rollback {variant} && rocbake gc\n\
         to give up all, run: rocbake gc --forget {variant}"
    ))]
    Newest { id: BuildId, variant: Name },
}

impl Problem for StillNeeded {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// `typed` is a variant's name or its unique part, or a build's id or the start of one.
pub fn forget(cx: &Context, typed: &str) -> Result<()> {
    let store = &cx.store;
    store.update(|state| {
        if let Some((name, _)) = state.variant(typed) {
            return forget_variant(store, state, &name.clone());
        }
        match (
            store.find_id(state, typed),
            state.variant_with_part(typed, |_| true)?,
        ) {
            (Err(_), Some(name)) => forget_variant(store, state, &name.clone()),
            (id, _) => forget_build(store, state, &id?),
        }
    })
}

/// A lock beside a recipe is the user's, and is left as it is.
fn forget_variant(store: &Store, state: &mut State, name: &Name) -> Result<()> {
    if state.is_current_variant(name) {
        return Err(StillNeeded::Current(name.to_string()).into());
    }
    for (service, settings) in &state.services {
        if settings.variant.as_ref() == Some(name) {
            return Err(StillNeeded::Served {
                variant: name.clone(),
                service: service.clone(),
            }
            .into());
        }
    }
    let variant = &state.variants[name];
    let lock = Lock::path(store, name, &variant.recipe, &variant.selection);
    if lock.starts_with(store.root()) {
        Lock::forget(&lock, name)?;
    }
    store.forget(state, name)
}

fn forget_build(store: &Store, state: &mut State, id: &BuildId) -> Result<()> {
    if state.is_current(id) {
        return Err(StillNeeded::Current(id.to_string()).into());
    }
    let mut left_without_a_build = Vec::new();
    for (name, variant) in &mut state.variants {
        if variant.head().is_none_or(|head| head.id != *id) {
            variant.history.retain(|entry| entry.id != *id);
        } else if variant.history.len() == 1 {
            left_without_a_build.push(name.clone());
        } else {
            return Err(StillNeeded::Newest {
                id: id.clone(),
                variant: name.clone(),
            }
            .into());
        }
    }
    state.previous.retain(|earlier| earlier.id != *id);
    for name in left_without_a_build {
        forget_variant(store, state, &name)?;
    }
    Ok(())
}
