//! Finds the other orders in which a selection's profiles already name a variant.

use super::{Lock, names};
use crate::base::error::Result;
use crate::base::store::State;
use crate::base::types::{Name, RecipeRef, Selection};

/// The orders of these profiles that name a known variant. Empty if the typed order itself names one.
pub fn known_orders(
    recipe: &Name,
    selection: &Selection,
    state: &State,
) -> Result<Vec<Vec<String>>> {
    if selection.profiles.len() < 2 {
        return Ok(Vec::new());
    }
    let mut known: Vec<_> = state.variants.keys().cloned().collect();
    if let RecipeRef::File(path) = &selection.recipe {
        known.extend(
            Lock::read(&path.with_extension("lock"))?
                .variants
                .into_keys(),
        );
    }
    let mut orders = Vec::new();
    for name in known {
        let without_trial = name.split('@').next().unwrap_or_default();
        let mut profiles = selection.profiles.clone();
        profiles.sort_by_key(|profile| {
            let word = names::word_for_profile(profile);
            without_trial
                .split('+')
                .skip(1)
                .position(|part| part == word)
        });
        let reordered = Selection {
            profiles,
            trial: None,
            ..selection.clone()
        };
        if *names::of_variant(recipe, &reordered)?.0 != *without_trial {
            continue;
        }
        if reordered.profiles == selection.profiles {
            return Ok(Vec::new());
        }
        orders.push(reordered.profiles);
    }
    Ok(orders)
}
