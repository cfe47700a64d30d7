//! Stacks a selection's layers, and names the variant that results.

use std::path::Path;

use super::layer::{Layer, Origin};
use super::{RecipeError, Variant, builtin};
use crate::context::Config;
use crate::error::Result;
use crate::host::{Host, entries, file_name};
use crate::model::text::{self, slug};
use crate::model::{
    GfxTarget, Name, Recipe, RecipeRef, Selection, Settings, Sha256, ToolchainChoice, Trial,
};
use crate::store::State;

pub fn load(mut selection: Selection, host: &Host, state: &State) -> Result<Variant> {
    let profiles = selection
        .profiles
        .iter()
        .map(|name| Ok((name.clone(), profile(name, &selection.recipe, host)?)));
    let mut profiles = profiles.collect::<Result<Vec<_>>>()?;
    selection.targets = sorted(selection.targets);
    if selection.recipe == RecipeRef::Builtin("auto".into()) {
        let (asked, _) = stack(
            profiles.iter().map(|(_, layer)| layer),
            &selection.targets,
            host,
        )?;
        selection.targets = or_detected(asked.targets, host)?;
        selection.recipe = RecipeRef::Builtin(covering(&selection.targets, host)?.to_owned());
    }
    let base = match &selection.recipe {
        RecipeRef::Builtin(name) => Layer::embedded(&builtin::RECIPES.get(name)?)?,
        RecipeRef::File(path) => Layer::file(path)?,
    };

    // Only what changes the result is part of the variant, so `strix-halo -p hip` is `strix-halo`.
    let with = |profiles: &[(String, Layer)], targets: &[GfxTarget]| {
        stack(
            [&base]
                .into_iter()
                .chain(profiles.iter().map(|(_, layer)| layer)),
            targets,
            host,
        )
    };
    let (mut recipe, mut settings) = with(&profiles, &selection.targets)?;
    let mut index = 0;
    while index < profiles.len() {
        let profile = profiles.remove(index);
        if with(&profiles, &selection.targets)? != (recipe.clone(), settings.clone()) {
            profiles.insert(index, profile);
            index += 1;
        }
    }
    if with(&profiles, &[])?.0.targets == recipe.targets {
        selection.targets.clear();
    }
    selection.profiles = profiles.iter().map(|(name, _)| name.clone()).collect();

    let mut origins: Vec<_> = base
        .origins
        .iter()
        .chain(profiles.iter().flat_map(|(_, layer)| &layer.origins))
        .cloned()
        .collect();
    if recipe.targets.is_empty() || !selection.targets.is_empty() {
        let is_detected = or_detected(Vec::new(), host)
            .is_ok_and(|found| recipe.targets.is_empty() || found == recipe.targets);
        recipe.targets = or_detected(recipe.targets, host)?;
        let layer = if is_detected {
            "this machine"
        } else {
            "command line"
        }
        .to_owned();
        origins.push(Origin {
            key: "targets".into(),
            value: text::join(&recipe.targets, ", "),
            layer,
            place: None,
        });
    }
    if let Some(trial) = &selection.trial {
        drop_patches(&mut recipe, &trial.no_patches)?;
        let flags = Layer::trial(trial)?;
        flags.apply(&mut recipe, &mut settings, host)?;
        origins.extend(flags.origins);
    }

    let recipe_name = base
        .schema
        .name
        .clone()
        .map_or_else(|| default_name(&selection.recipe), Ok)?;
    let (name, parent) = names(&recipe_name, &selection)?;
    let variant = Variant {
        name,
        recipe_name,
        parent,
        selection,
        recipe,
        settings,
        origins,
    };
    require_own_name(&variant, state)?;
    Ok(variant)
}

/// A variant's `[env]` and `[check]` as its recipe says now, or else as they were at its last build.
pub fn settings_of(name: &Name, host: &Host, state: &State) -> Settings {
    let Some(known) = state.variants.get(name) else {
        return Settings::default();
    };
    load(known.selection.clone(), host, state)
        .map_or_else(|_| known.settings.clone(), |variant| variant.settings)
}

fn stack<'a>(
    layers: impl Iterator<Item = &'a Layer>,
    targets: &[GfxTarget],
    host: &Host,
) -> Result<(Recipe, Settings)> {
    let (mut recipe, mut settings) = Default::default();
    for layer in layers {
        layer.apply(&mut recipe, &mut settings, host)?;
    }
    recipe.targets = sorted(if targets.is_empty() {
        recipe.targets
    } else {
        targets.to_vec()
    });
    Ok((recipe, settings))
}

fn sorted(mut targets: Vec<GfxTarget>) -> Vec<GfxTarget> {
    targets.sort();
    targets.dedup();
    targets
}

fn or_detected(targets: Vec<GfxTarget>, host: &Host) -> Result<Vec<GfxTarget>, RecipeError> {
    let detected = || {
        sorted(
            host.chosen_gpus()
                .0
                .iter()
                .map(|gpu| gpu.target.clone())
                .collect(),
        )
    };
    Some(if targets.is_empty() {
        detected()
    } else {
        targets
    })
    .filter(|all| !all.is_empty())
    .ok_or(RecipeError::NoGpu)
}

/// The built-in recipe that `auto` stands for.
fn covering(targets: &[GfxTarget], host: &Host) -> Result<&'static str> {
    for name in builtin::RECIPES.names() {
        let (recipe, _) = stack(
            [&Layer::embedded(&builtin::RECIPES.get(name)?)?].into_iter(),
            &[],
            host,
        )?;
        if targets.iter().all(|target| recipe.targets.contains(target)) {
            return Ok(name);
        }
    }
    Ok("auto")
}

fn profile(name: &str, recipe: &RecipeRef, host: &Host) -> Result<Layer> {
    if name.starts_with('/') {
        return Layer::file(name.as_ref());
    }
    let beside = match recipe {
        RecipeRef::File(path) => path.parent().map(Path::to_owned),
        RecipeRef::Builtin(_) => None,
    };
    let mut own = beside
        .into_iter()
        .chain([Config::folder(host)])
        .flat_map(|folder| entries(&folder.join("profiles")));
    match own.find(|path| file_name(path).strip_suffix(".toml") == Some(name)) {
        Some(path) => Layer::file(&path),
        None => Layer::embedded(&builtin::PROFILES.get(name)?),
    }
}

fn drop_patches(recipe: &mut Recipe, names: &[String]) -> Result<(), RecipeError> {
    for name in names {
        let index = recipe
            .patches
            .iter()
            .position(|patch| stem(&patch.name) == stem(name))
            .ok_or_else(|| {
                let known = recipe.patches.iter().map(|patch| patch.name.as_str());
                let hint = text::suggest(name, known, "`rocbake plan` shows the recipe's patches");
                RecipeError::Unknown {
                    kind: "patch in this recipe named",
                    name: name.clone(),
                    hint,
                }
            })?;
        recipe.patches.remove(index);
    }
    Ok(())
}

fn stem(path: &(impl AsRef<Path> + ?Sized)) -> String {
    slug(
        &path
            .as_ref()
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy(),
    )
}

fn default_name(recipe: &RecipeRef) -> Result<Name> {
    let name = match recipe {
        RecipeRef::Builtin(name) => name.clone(),
        RecipeRef::File(path) if file_name(path) == "rocbake.toml" => {
            slug(path.parent().map_or("", file_name))
        }
        RecipeRef::File(path) => stem(path),
    };
    Ok(name.parse().or_else(|_| "recipe".parse())?)
}

/// The variant's name and, for a trial, its parent's.
fn names(recipe: &Name, selection: &Selection) -> Result<(Name, Option<Name>)> {
    let profiles = selection.profiles.iter().map(|name| {
        if name.starts_with('/') {
            stem(name)
        } else {
            slug(name)
        }
    });
    let parts = [recipe.to_string()]
        .into_iter()
        .chain(profiles)
        .chain(selection.targets.iter().map(GfxTarget::to_string));
    let plain: Name = text::join(parts, "+").parse()?;
    let Some(trial) = &selection.trial else {
        return Ok((plain, None));
    };
    let name = trial
        .name
        .clone()
        .map_or_else(|| format!("{plain}@{}", label(trial)).parse(), Ok)?;
    Ok((name, Some(plain)))
}

/// A few words for a trial, and a hash where those could be another trial's too.
fn label(trial: &Trial) -> String {
    let rocm = trial.rocm.as_ref().map(|choice| match choice {
        ToolchainChoice::Version(version) => format!("rocm-{version}"),
        ToolchainChoice::Url(_) | ToolchainChoice::Path(_) => "rocm".to_owned(),
    });
    let words = (trial.repo.iter().map(|repo| stem(&repo.file_name())))
        .chain(trial.source.iter().map(|_| "local".to_owned()))
        .chain(
            trial
                .reference
                .iter()
                .map(|reference| reference.to_string()),
        )
        .chain(rocm)
        .chain(trial.patches.iter().map(|patch| stem(&patch.file_name())))
        .chain(
            trial
                .no_patches
                .iter()
                .map(|patch| format!("no-{}", stem(patch))),
        )
        .chain(trial.defines.keys().map(|name| name.to_lowercase()));
    let words = slug(&text::join(words, "-"));
    let has_version = matches!(trial.rocm, Some(ToolchainChoice::Version(_)));
    let plain = Trial {
        reference: trial.reference.clone(),
        rocm: trial.rocm.clone().filter(|_| has_version),
        ..Trial::default()
    };
    if *trial == plain && words.len() <= 40 {
        words
    } else {
        format!("{words:.32}-{:.6}", Sha256::of_value(trial).prefix())
    }
}

fn require_own_name(variant: &Variant, state: &State) -> Result<(), RecipeError> {
    let takes_a_variants = state
        .variants
        .get(&variant.name)
        .is_some_and(|known| known.selection.trial.is_none());
    if variant
        .parent
        .as_ref()
        .is_some_and(|parent| *parent == variant.name || takes_a_variants)
    {
        return Err(RecipeError::NotATrial(variant.name.clone()));
    }
    for known in state
        .variants
        .values()
        .filter(|known| known.recipe == variant.recipe_name)
    {
        if let RecipeRef::File(owner) = &known.selection.recipe
            && known.selection.recipe != variant.selection.recipe
            && let Ok(layer) = Layer::file(owner)
            && layer
                .schema
                .name
                .or_else(|| default_name(&known.selection.recipe).ok())
                .as_ref()
                == Some(&known.recipe)
        {
            return Err(RecipeError::NameTaken {
                name: known.recipe.clone(),
                owner: owner.clone(),
            });
        }
    }
    Ok(())
}
