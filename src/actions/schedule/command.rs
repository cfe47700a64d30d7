//! Names the variants of a timer, so that they mean the same from any folder.

use crate::actions::nightly::Nightly;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::RecipeRef;
use crate::build::recipe::Variant;
use crate::server::models::refuse_unusable_model;

pub struct ScheduledVariant {
    pub variant: Variant,
    /// Whether each night upgrades whichever variant is current at that time. `variant` is the one that is current
    /// today.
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

/// Refuses to schedule a night that would stop for lack of a model, while the user is there to see the error.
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
    // No word describes this variant fully, so register it in the state and use its name.
    cx.store.update(|state| {
        variant.register(cx, state);
        Ok(())
    })?;
    Ok(variant.name.to_string())
}

/// One word that describes the variant fully. `None` for a trial, or for a profile that is given as a file.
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
