//! Names the variants of a timer, so that they mean the same from any folder.

use crate::actions::nightly::Nightly;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::RecipeRef;
use crate::build::recipe::Variant;
use crate::server::models::refuse_unusable_model;

pub struct ScheduledVariant {
    pub variant: Variant,
    /// Whether each night takes whatever is in use then. `variant` is what that is today.
    pub follows_current: bool,
}

impl ScheduledVariant {
    pub fn word(&self, cx: &Context) -> Result<String> {
        if self.follows_current {
            return Ok("current".to_owned());
        }
        word_for(cx, &self.variant)
    }
}

/// A night that would stop for lack of a model is better stopped now, while the user is there.
pub fn require_a_model(cx: &Context, nightly: &Nightly, variant: &Variant) -> Result<()> {
    if nightly.does_without_a_model {
        return Ok(());
    }
    let choice = nightly.choose(cx, variant)?;
    nightly.require_a_model(&choice, variant)?;
    refuse_unusable_model(choice.workload.model.as_deref())
}

/// One word that names the variant from any folder.
fn word_for(cx: &Context, variant: &Variant) -> Result<String> {
    if let Some(word) = spelt_out(variant) {
        return Ok(word);
    }
    // Only the store can remember what this name stands for.
    cx.store.update(|state| {
        variant.register(cx, state);
        Ok(())
    })?;
    Ok(variant.name.to_string())
}

/// A word that holds all that makes the variant. A trial or a profile's file fits in none.
fn spelt_out(variant: &Variant) -> Option<String> {
    let selection = &variant.selection;
    let has_profile_file = selection.profiles.iter().any(|it| it.contains('/'));
    if selection.trial.is_some() || has_profile_file {
        return None;
    }
    match &selection.recipe {
        RecipeRef::Builtin(_) | RecipeRef::Published(_) => Some(variant.name.to_string()),
        RecipeRef::File(path) => {
            let layers = variant.name.strip_prefix(&*variant.recipe_name)?;
            Some(format!("{}{layers}", path.display()))
        }
    }
}
