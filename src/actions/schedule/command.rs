//! Spells out the `rocbake nightly` that a timer runs, so that it means the same from any folder.

use std::path::PathBuf;

use crate::actions::nightly;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::types::text::quote_sh;
use crate::base::types::{Check, ModelChoice, RecipeRef};
use crate::build::recipe::Variant;
use crate::judge::setup;
use crate::server::models::refuse_unusable_model;

pub struct ScheduledVariant {
    pub variant: Variant,
    /// Whether each night takes whatever is in use then. `variant` is what that is today.
    pub follows_current: bool,
}

pub struct NightlyCommand<'a> {
    pub variants: &'a [ScheduledVariant],
    /// This stands in for the recipes' models. A path in it is absolute.
    pub model: Option<ModelChoice>,
    pub needs_model: bool,
    /// The value of `--only`.
    pub only: Option<String>,
    pub jobs: Option<usize>,
    pub keep: Option<usize>,
    /// This is an absolute path.
    pub publishes_in: Option<PathBuf>,
    pub rocm_every: u16,
    pub on_failure: Option<&'a str>,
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
            words.extend(["--model".to_owned(), model.to_string()]);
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
        if let Some(folder) = &self.publishes_in {
            words.extend(["--publish".to_owned(), folder.display().to_string()]);
        }
        if !self.needs_model {
            words.push("--no-model".to_owned());
        }
        if let Some(line) = self.on_failure {
            // The line runs where it was typed, and a timer has no folder of its own.
            let folder = quote_sh(&cx.host.cwd.to_string_lossy());
            words.push(format!("--on-failure=cd {folder}; {line}"));
        }
        // A user's timer cannot wait for network-online.target, which belongs to the system's systemd.
        words.extend(["--wait-for-network", "600"].map(str::to_owned));
        words.extend(["--rocm-every".to_owned(), self.rocm_every.to_string()]);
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
        nightly::require_a_model(&setup, &variant.name)?;
        refuse_unusable_model(setup.workload.model.as_deref())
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
        RecipeRef::Builtin(_) | RecipeRef::Published(_) => Some(variant.name.to_string()),
        RecipeRef::File(path) => {
            let layers = variant.name.strip_prefix(&*variant.recipe_name)?;
            Some(format!("{}{layers}", path.display()))
        }
    }
}

/// Whether a timer of format 1 has given these words. One that was installed with `--no-model` does not repeat that
/// flag, and only its order of these two sets it apart from a later timer.
pub fn is_of_format_1(words: &[String]) -> bool {
    words
        .windows(4)
        .any(|four| four[0] == "--rocm-every" && four[2..] == ["--wait-for-network", "600"])
}
