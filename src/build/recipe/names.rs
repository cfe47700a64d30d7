//! Names recipes, variants and trials, and keeps one from taking another's name.

use std::path::Path;

use super::layer::Layer;
use super::trial::{TrialFlag, flags_of};
use super::{RecipeError, Variant};
use crate::base::error::Result;
use crate::base::host::file_name;
use crate::base::store::State;
use crate::base::types::text::{join, slug};
use crate::base::types::{Name, Patch, RecipeRef, Selection, Sha256, ToolchainChoice, Trial};

/// A file's name without its extension, as a part of a name.
pub fn stem(path: impl AsRef<Path>) -> String {
    let stem = path.as_ref().file_stem().unwrap_or_default();
    slug(&stem.to_string_lossy())
}

/// The name that a recipe gives itself, or else one from where it is.
pub fn of_recipe(layer: &Layer, recipe: &RecipeRef) -> Result<Name> {
    if let Some(name) = &layer.schema.name {
        return Ok(name.clone());
    }
    match recipe {
        RecipeRef::Builtin(name) => Ok(name.parse()?),
        RecipeRef::File(path) => name_of_file(path),
        RecipeRef::Published(publisher) => Ok(publisher.variant.clone()),
    }
}

/// The default name of the recipe at this path, used if it has no `name`.
pub fn name_of_file(path: &Path) -> Result<Name> {
    let name = match file_name(path) {
        "rocbake.toml" => slug(path.parent().map_or("", file_name)),
        _ => stem(path),
    };
    Ok(name.parse().or_else(|_| "recipe".parse())?)
}

/// The variant's name and, for a trial, its parent's.
pub fn of_variant(recipe: &Name, selection: &Selection) -> Result<(Name, Option<Name>)> {
    let mut parts = vec![recipe.to_string()];
    for profile in &selection.profiles {
        parts.push(word_for_profile(profile));
    }
    for target in &selection.targets {
        parts.push(target.to_string());
    }
    let plain: Name = parts.join("+").parse()?;
    let Some(trial) = &selection.trial else {
        return Ok((plain, None));
    };
    let name = match &trial.name {
        Some(name) => name.clone(),
        None => format!("{plain}@{}", label(trial)).parse()?,
    };
    Ok((name, Some(plain)))
}

pub fn word_for_profile(profile: &str) -> String {
    let is_path = profile.starts_with('/');
    if is_path {
        stem(profile)
    } else {
        slug(profile)
    }
}

/// A few words for a trial, with a hash added if another trial could have the same words.
fn label(trial: &Trial) -> String {
    let flags = flags_of(trial);
    let words = slug(&join(flags.iter().map(word_for), "-"));
    if flags.iter().all(is_spelt_out) && words.len() <= 40 {
        words
    } else {
        format!("{words:.32}-{:.6}", Sha256::of_value(trial).prefix())
    }
}

fn word_for(flag: &TrialFlag<'_>) -> String {
    match flag {
        TrialFlag::Repo(repo) | TrialFlag::PatchSet(repo) => stem(repo.file_name()),
        TrialFlag::Ref(reference) => reference.to_string(),
        TrialFlag::Source(_) => "local".to_owned(),
        TrialFlag::Rocm(ToolchainChoice::Version(version)) => format!("rocm-{version}"),
        TrialFlag::Rocm(_) => "rocm".to_owned(),
        TrialFlag::Patch(patch) => match Patch::pull_request(patch.reveal()) {
            Some(number) => format!("pr-{number}"),
            None => stem(patch.file_name()),
        },
        TrialFlag::NoPatch(patch) => format!("no-{}", stem(patch)),
        TrialFlag::Define { name, .. } => name.to_lowercase(),
    }
}

/// Whether the flag's word holds its whole value.
fn is_spelt_out(flag: &TrialFlag<'_>) -> bool {
    matches!(
        flag,
        TrialFlag::Ref(_) | TrialFlag::Rocm(ToolchainChoice::Version(_))
    )
}

/// Refuses a trial that has a variant's name, and a recipe that has another recipe's.
pub fn require_own(variant: &Variant, state: &State) -> Result<(), RecipeError> {
    if let Some(parent) = &variant.parent {
        let namesake = state.variants.get(&variant.name);
        let is_a_variant = namesake.is_some_and(|known| known.selection.trial.is_none());
        if *parent == variant.name || is_a_variant {
            return Err(RecipeError::NotATrial(variant.name.clone()));
        }
    }
    if state
        .variants
        .get(&variant.name)
        .is_some_and(|known| known.selection.publisher().is_some())
    {
        return Err(RecipeError::NameFollowed(variant.name.clone()));
    }
    for known in state.variants.values() {
        if known.recipe == variant.recipe_name
            && known.selection.recipe != variant.selection.recipe
            && let RecipeRef::File(owner) = &known.selection.recipe
            && is_still_named(owner, &known.recipe)
        {
            return Err(RecipeError::NameTaken {
                name: known.recipe.clone(),
                owner: owner.clone(),
            });
        }
    }
    Ok(())
}

/// Whether the recipe at `path` still has this name. A file that exists but cannot be parsed keeps its name.
fn is_still_named(path: &Path, name: &Name) -> bool {
    let Ok(layer) = Layer::file(path) else {
        return path.exists();
    };
    of_recipe(&layer, &RecipeRef::File(path.to_owned())).is_ok_and(|now| now == *name)
}
