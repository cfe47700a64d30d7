//! Spells out the `rocbake nightly` that a timer runs, so that it means the same from any folder.

use std::path::PathBuf;

use crate::actions::setup;
use crate::context::Context;
use crate::error::Result;
use crate::gates::ModelError;
use crate::recipe::Variant;
use crate::types::{Check, RecipeRef};
use crate::workload::ServerArgs;

pub struct ScheduledVariant {
    pub variant: Variant,
    /// Whether each night takes whatever is in use then. `variant` is what that is today.
    pub follows_current: bool,
}

pub struct NightlyCommand<'a> {
    pub variants: &'a [ScheduledVariant],
    /// This is an absolute path, and stands in for the recipes' models.
    pub model: Option<PathBuf>,
    pub needs_model: bool,
    /// The value of `--only`.
    pub only: Option<String>,
    pub jobs: Option<usize>,
    pub keep: Option<usize>,
    pub rocm_every: u16,
    pub model_args: &'a [String],
}

impl NightlyCommand<'_> {
    pub(super) fn arguments(&self, cx: &Context) -> Result<Vec<String>> {
        let mut words = vec!["nightly".to_owned()];
        for scheduled in self.variants {
            if self.needs_model {
                self.require_model(cx, &scheduled.variant)?;
            }
            if scheduled.follows_current {
                words.push("current".to_owned());
            } else {
                words.push(word_for(cx, &scheduled.variant)?);
            }
        }

        if let Some(model) = &self.model {
            words.extend(["--model".to_owned(), model.display().to_string()]);
        }
        if let Some(only) = &self.only {
            words.extend(["--only".to_owned(), only.clone()]);
        }
        if let Some(jobs) = self.jobs {
            words.extend(["--jobs".to_owned(), jobs.to_string()]);
        }
        if let Some(keep) = self.keep {
            words.extend(["--keep".to_owned(), keep.to_string()]);
        }
        words.extend(["--rocm-every".to_owned(), self.rocm_every.to_string()]);
        // A user's timer cannot wait for network-online.target, which belongs to the system's systemd.
        words.extend(["--wait-for-network", "600"].map(str::to_owned));
        // The gates need no key, and a command line is no place for one.
        let model_args = ServerArgs::parse(self.model_args).without_secrets();
        if !model_args.is_empty() {
            words.push("--".to_owned());
            words.extend(model_args.anchored(&cx.host.cwd).words());
        }
        Ok(words)
    }

    fn require_model(&self, cx: &Context, variant: &Variant) -> Result<()> {
        let flags = Check {
            model: self.model.clone(),
            ..Check::default()
        };
        let setup = setup::for_variant(cx, &variant.name, variant.settings.clone(), flags)?;
        let Some(model) = setup.workload.model else {
            let what = format!(
                "to catch wrong output and lost speed, the nightly of {}",
                variant.name
            );
            let otherwise = "; or add --no-model to do without";
            return Err(ModelError::NoModel { what, otherwise }.into());
        };
        if !model.is_file() {
            return Err(ModelError::NoSuchModel(model).into());
        }
        Ok(())
    }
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
        RecipeRef::Builtin(_) => Some(variant.name.to_string()),
        RecipeRef::File(path) => {
            let layers = variant.name.strip_prefix(&*variant.recipe_name)?;
            Some(format!("{}{layers}", path.display()))
        }
    }
}
