//! Stacks a selection's layers into a variant.

use std::path::PathBuf;

use super::backends::{self, Hip};
use super::layer::{COMMAND_LINE, Layer, Origin};
use super::names::{self, stem};
use super::{RecipeError, Variant, builtin, defaults, order, select};
use crate::base::context::{Config, Context};
use crate::base::error::Result;
use crate::base::host::{Host, entries, file_name};
use crate::base::store::State;
use crate::base::types::{
    GfxTarget, GitRef, Name, PatchSetRequest, Recipe, RecipeRef, Selection, Settings,
    SourceRequest, text,
};
use crate::build::published::PublicationError;
use crate::diagnose::versions;

struct Profile {
    name: String,
    layer: Layer,
}

/// What some layers say together.
#[derive(PartialEq)]
struct Stacked {
    recipe: Recipe,
    settings: Settings,
    hip: Hip,
}

pub fn load(mut selection: Selection, host: &Host, state: &State) -> Result<Variant> {
    let mut profiles = find_profiles(&selection, host)?;
    selection.targets = sorted(selection.targets);
    if selection.recipe == RecipeRef::Builtin("auto".into()) {
        resolve_auto(&mut selection, &profiles, host)?;
    }
    let base = base_layer(&selection.recipe)?;
    let recipe_name = names::of_recipe(&base, &selection.recipe)?;

    let Stacked {
        mut recipe,
        mut settings,
        hip,
    } = stack_and_simplify(&base, &mut profiles, &mut selection, host)?;
    for order in order::known_orders(&recipe_name, &selection, state)? {
        if reorder(&base, &mut profiles, &order, host)? {
            selection.profiles = order;
            break;
        }
    }
    let mut origins: Vec<_> = layers(&base, &profiles)
        .flat_map(|layer| layer.origins.clone())
        .collect();
    if recipe.targets.is_empty() && hip != Hip::Off {
        recipe.targets = detected_targets(host)?;
        origins.push(origin_of_targets(&recipe.targets, host));
    } else if !selection.targets.is_empty() {
        origins.push(origin_of_targets(&recipe.targets, host));
    }
    if let Some(trial) = &selection.trial {
        // Apply `--no-patch` before and after the other flags. It may remove a recipe's patch that `--patch` then
        // replaces under the same name, or undo an earlier `--patch`.
        let mut unmatched = trial.no_patches.clone();
        unmatched.retain(|name| !drop_patch(&mut recipe, name));
        let flags = Layer::trial(trial);
        flags.apply(&mut recipe, &mut settings, host)?;
        unmatched.retain(|name| !drop_patch(&mut recipe, name));
        if let Some(name) = unmatched.first() {
            return Err(no_such_patch(&recipe, name).into());
        }
        origins.extend(flags.origins);
    }

    let (name, parent) = names::of_variant(&recipe_name, &selection)?;
    let mut variant = Variant {
        name,
        recipe_name,
        parent,
        selection,
        recipe,
        settings,
        origins,
        unserved: Vec::new(),
    };
    defaults::fit_to_the_machine(&mut variant, hip, host, state)?;
    names::require_own(&variant, state)?;
    Ok(variant)
}

/// A variant's `[env]` and `[check]` as its files say now, on top of the machine's own. If one of those files is gone,
/// the settings of its last build hold.
pub fn settings_of(cx: &Context, name: &Name, state: &State) -> Result<Settings> {
    Ok(own_settings(name, &cx.host, state)?.over(&cx.config.settings))
}

fn own_settings(name: &Name, host: &Host, state: &State) -> Result<Settings> {
    let Some(known) = state.variants.get(name) else {
        return Ok(Settings::default());
    };
    let selection = &known.selection;
    let is_there = |name: &String| match profile_path(name, &selection.recipe, host) {
        Some(path) => path.exists(),
        None => builtin::PROFILES.get(name).is_ok(),
    };
    let has_files = select::exists(&selection.recipe) && selection.profiles.iter().all(is_there);
    if !has_files || selection.publisher().is_some() {
        return Ok(known.settings.clone());
    }
    let base = base_layer(&selection.recipe)?;
    let mut settings = Settings::default();
    for layer in layers(&base, &find_profiles(selection, host)?) {
        layer.apply_settings(&mut settings, host)?;
    }
    defaults::fit_settings_to_the_machine(&mut settings, host);
    Ok(settings)
}

/// Puts the profiles into this order if that changes nothing, and says whether it did.
fn reorder(base: &Layer, profiles: &mut [Profile], order: &[String], host: &Host) -> Result<bool> {
    let place = |profile: &Profile| order.iter().position(|name| *name == profile.name);
    let mut reordered: Vec<_> = profiles.iter().collect();
    reordered.sort_by_key(|profile| place(profile));
    let new_layers = reordered.iter().map(|profile| &profile.layer);
    let new = stack(std::iter::once(base).chain(new_layers), &[], host)?;
    if new != stack(layers(base, profiles), &[], host)? {
        return Ok(false);
    }
    profiles.sort_by_key(place);
    Ok(true)
}

/// Puts the first built-in recipe that covers the targets in place of `auto`, if there is one.
fn resolve_auto(selection: &mut Selection, profiles: &[Profile], host: &Host) -> Result<()> {
    let layers = profiles.iter().map(|profile| &profile.layer);
    let stacked = stack(layers, &selection.targets, host)?;
    selection.targets = stacked.recipe.targets;
    if selection.targets.is_empty() {
        selection.targets = match detected_targets(host) {
            Err(RecipeError::NoGpu) if stacked.hip == Hip::Off => Vec::new(),
            detected => detected?,
        };
    }
    for name in builtin::RECIPES.names() {
        if builtin_covers(name, &selection.targets, host)? {
            selection.recipe = RecipeRef::Builtin(name.to_owned());
            break;
        }
    }
    Ok(())
}

/// Whether a built-in recipe is made for all of these targets.
pub fn builtin_covers(name: &str, targets: &[GfxTarget], host: &Host) -> Result<bool> {
    let covered = stack([&builtin_recipe(name)?], &[], host)?.recipe.targets;
    Ok(targets.iter().all(|target| covered.contains(target)))
}

/// Only what changes the result is part of the variant, so `strix-halo -p hip` is `strix-halo`.
/// This takes the other profiles and targets out of the selection.
fn stack_and_simplify(
    base: &Layer,
    profiles: &mut Vec<Profile>,
    selection: &mut Selection,
    host: &Host,
) -> Result<Stacked> {
    let whole = stack(layers(base, profiles), &selection.targets, host)?;
    let mut index = 0;
    while index < profiles.len() {
        let profile = profiles.remove(index);
        let without = stack(layers(base, profiles), &selection.targets, host)?;
        if without != whole {
            profiles.insert(index, profile);
            index += 1;
        }
    }
    selection.profiles = profiles
        .iter()
        .map(|profile| profile.name.clone())
        .collect();

    let without_targets = stack(layers(base, profiles), &[], host)?;
    if without_targets.recipe.targets == whole.recipe.targets {
        selection.targets.clear();
    }
    Ok(whole)
}

fn layers<'a>(base: &'a Layer, profiles: &'a [Profile]) -> impl Iterator<Item = &'a Layer> {
    std::iter::once(base).chain(profiles.iter().map(|profile| &profile.layer))
}

/// Applies the layers in order. If `targets` is not empty, it replaces the layers' targets.
fn stack<'a>(
    layers: impl IntoIterator<Item = &'a Layer>,
    targets: &[GfxTarget],
    host: &Host,
) -> Result<Stacked> {
    let mut recipe = Recipe::default();
    let mut settings = Settings::default();
    let mut has_ref = false;
    let mut named_backends = None;
    for layer in layers {
        layer.apply(&mut recipe, &mut settings, host)?;
        let backends = layer.schema.backends.as_ref();
        named_backends = backends.map(|named| &named.0[..]).or(named_backends);
        has_ref |= layer.schema.source.reference.is_some();
    }
    // A fork with no ref gets HEAD. It carries upstream's tags, so its newest release would have none of its own
    // commits.
    if !has_ref
        && let SourceRequest::Git { repo, reference } = &mut recipe.source
        && !SourceRequest::is_upstream(repo)
    {
        *reference = GitRef::fixed("HEAD");
    }
    if !targets.is_empty() {
        recipe.targets = targets.to_vec();
    }
    recipe.targets = sorted(recipe.targets);
    let mut gpus = recipe.targets.clone();
    if gpus.is_empty() && named_backends.is_some() {
        gpus = detected_targets(host).unwrap_or_default();
    }
    let hip = backends::apply(named_backends, &mut recipe, &gpus);
    Ok(Stacked {
        recipe,
        settings,
        hip,
    })
}

fn sorted(mut targets: Vec<GfxTarget>) -> Vec<GfxTarget> {
    targets.sort();
    targets.dedup();
    targets
}

fn detected_targets(host: &Host) -> Result<Vec<GfxTarget>, RecipeError> {
    let gpus = host.chosen_gpus();
    if gpus.is_empty() {
        return Err(RecipeError::NoGpu);
    }
    Ok(sorted(gpus.iter().map(|gpu| gpu.target.clone()).collect()))
}

/// Says where targets came from that no recipe or profile set.
fn origin_of_targets(targets: &[GfxTarget], host: &Host) -> Origin {
    let is_detected = detected_targets(host).is_ok_and(|detected| detected == targets);
    let layer = if is_detected {
        "this machine"
    } else {
        COMMAND_LINE
    };
    Origin {
        key: "targets".into(),
        value: text::join(targets, ", "),
        layer: layer.to_owned(),
        place: None,
    }
}

fn builtin_recipe(name: &str) -> Result<Layer> {
    Layer::embedded(&builtin::RECIPES.get(name)?)
}

fn base_layer(recipe: &RecipeRef) -> Result<Layer> {
    match recipe {
        RecipeRef::Builtin(name) => builtin_recipe(name),
        RecipeRef::File(path) => Layer::file(path),
        RecipeRef::Published(publisher) => {
            Err(PublicationError::NotCompiledHere(publisher.variant.clone()).into())
        }
    }
}

fn find_profiles(selection: &Selection, host: &Host) -> Result<Vec<Profile>> {
    let mut profiles = Vec::new();
    for name in &selection.profiles {
        let layer = match profile_path(name, &selection.recipe, host) {
            Some(path) => Layer::file(&path)?,
            None => Layer::embedded(&builtin::PROFILES.get(name)?)?,
        };
        profiles.push(Profile {
            name: name.clone(),
            layer,
        });
    }
    Ok(profiles)
}

/// Looks beside the recipe, and then in the user's configuration. A file there wins over a built-in profile.
fn profile_path(name: &str, recipe: &RecipeRef, host: &Host) -> Option<PathBuf> {
    if name.starts_with('/') {
        return Some(name.into());
    }
    let mut folders = Vec::new();
    if let RecipeRef::File(path) = recipe
        && let Some(beside) = path.parent()
    {
        folders.push(beside.to_owned());
    }
    folders.push(Config::folder(host));
    folders
        .iter()
        .flat_map(|folder| entries(&folder.join("profiles")))
        .find(|path| file_name(path).strip_suffix(".toml") == Some(name))
}

/// Removes the patch or the patch set of this name, or declines a patch that rocbake would add by itself. Returns
/// whether the name matched any of these.
fn drop_patch(recipe: &mut Recipe, name: &str) -> bool {
    if recipe.patch_set.take_if(|set| set.name() == name).is_some() {
        return true;
    }
    let is_a_cure = versions::fault_cured_by(name).is_some();
    if is_a_cure {
        recipe.declined_cures.push(name.to_owned());
    }
    let mut patches = recipe.patches.iter();
    let Some(index) = patches.position(|patch| stem(&patch.name) == stem(name)) else {
        return is_a_cure;
    };
    recipe.patches.remove(index);
    true
}

fn no_such_patch(recipe: &Recipe, name: &str) -> RecipeError {
    let set = recipe.patch_set.as_ref().map(PatchSetRequest::name);
    let known = recipe
        .patches
        .iter()
        .map(|patch| &*patch.name)
        .chain(set.as_deref());
    RecipeError::Unknown {
        kind: "patch in this recipe named",
        name: name.to_owned(),
        hint: text::suggest(name, known, "`rocbake plan` shows the recipe's patches"),
    }
}
