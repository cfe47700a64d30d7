//! What the `RECIPE` argument and its flags mean on this machine.

use std::path::PathBuf;

use super::load::builtin_covers;
use super::{RecipeError, Variant, builtin};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::store::State;
use crate::base::types::{GfxTarget, RecipeRef, Selection, Trial, text};

const LOCAL_RECIPE: &str = "rocbake.toml";

#[derive(Default)]
pub struct VariantRequest {
    pub recipe: Option<String>,
    pub profiles: Vec<String>,
    /// Whether `profiles` add to those of the variant in use even where no recipe is named.
    pub keeps_profiles: bool,
    pub targets: Vec<GfxTarget>,
    pub trial: Trial,
}

impl VariantRequest {
    pub fn load(self, cx: &Context) -> Result<Variant> {
        let state = cx.store.state()?;
        let selection = select(self, &cx.host, &state)?;
        if let Some(publisher) = selection.publisher() {
            return super::followed::load(cx, &selection, publisher, &state);
        }
        super::load(selection, &cx.host, &state)
    }
}

pub fn select(request: VariantRequest, host: &Host, state: &State) -> Result<Selection> {
    let mut selection = match &request.recipe {
        Some(typed) => find(typed.trim(), host, state)?,
        None => when_none_is_named(&request, host, state)?,
    };
    for profile in request.profiles {
        if is_path(&profile) {
            let path = host.anchor(&host.cwd, profile.as_ref());
            selection.profiles.push(path.display().to_string());
        } else {
            selection.profiles.push(profile);
        }
    }
    if !request.targets.is_empty() {
        selection.targets = request.targets;
    }
    if request.trial != Trial::default() {
        let trial = extend(selection.trial.unwrap_or_default(), request.trial);
        let flags = Trial {
            name: None,
            ..trial.clone()
        };
        if flags == Trial::default() {
            return Err(RecipeError::NothingToTry.into());
        }
        selection.trial = Some(trial);
    }
    Ok(selection)
}

/// ./rocbake.toml, or else the variant in use. The request's profiles take the place of that variant's.
fn when_none_is_named(request: &VariantRequest, host: &Host, state: &State) -> Result<Selection> {
    if host.cwd.join(LOCAL_RECIPE).exists() {
        return find(LOCAL_RECIPE, host, state);
    }
    let mut selection = in_use(host, state)?;
    if !request.profiles.is_empty() && !request.keeps_profiles {
        selection.profiles.clear();
    }
    // A built-in recipe is made for certain GPUs, so `auto` chooses another recipe for other GPUs.
    if let RecipeRef::Builtin(name) = &selection.recipe
        && !builtin_covers(name, &request.targets, host)?
    {
        selection.recipe = RecipeRef::Builtin("auto".into());
    }
    Ok(selection)
}

/// Before the first build nothing is in use, and this gives ./rocbake.toml or `auto`.
fn in_use(host: &Host, state: &State) -> Result<Selection> {
    match &state.current {
        Some(current) if &*current.variant != "current" => find(&current.variant, host, state),
        _ if host.cwd.join(LOCAL_RECIPE).exists() => find(LOCAL_RECIPE, host, state),
        _ => find("auto", host, state),
    }
}

fn is_path(text: &str) -> bool {
    text.contains('/') || text.ends_with(".toml")
}

fn find(typed: &str, host: &Host, state: &State) -> Result<Selection> {
    let path = host.anchor(&host.cwd, typed.as_ref());
    // `my.toml+rocwmma` is a file with a profile, unless a file has that very name.
    if is_path(typed) && (path.exists() || !typed.contains(".toml+")) {
        if path.is_dir() {
            return Ok(of_file(path.join("rocbake.toml")));
        }
        return Ok(of_file(path));
    }
    if let Some((_, known)) = state.variant(typed)
        && exists(&known.selection.recipe)
    {
        return Ok(known.selection.clone());
    }
    // A variant's name says how to make it, even if it has never been built.
    if let Some((base, last)) = typed.rsplit_once('+') {
        let mut selection = find(base, host, state)?;
        match last.parse() {
            Ok(target) if last.starts_with("gfx") => selection.targets.push(target),
            _ => selection.profiles.push(last.to_owned()),
        }
        return Ok(selection);
    }
    for known in state.variants.values() {
        if &*known.recipe == typed && exists(&known.selection.recipe) {
            return Ok(Selection::plain(known.selection.recipe.clone()));
        }
    }
    if builtin::RECIPES.get(typed).is_ok() {
        return Ok(Selection::plain(RecipeRef::Builtin(typed.to_owned())));
    }
    for path in [
        path.with_added_extension("toml"),
        path.join(LOCAL_RECIPE),
        path,
    ] {
        if path.is_file() {
            return Ok(of_file(path));
        }
    }
    if typed == "current" {
        return in_use(host, state);
    }
    if let Some(name) =
        state.variant_with_part(typed, |name| exists(&state.variants[name].selection.recipe))?
    {
        return Ok(state.variants[name].selection.clone());
    }
    Err(RecipeError::Unknown {
        kind: "recipe or variant",
        name: typed.to_owned(),
        hint: hint_for_unknown(typed, state),
    }
    .into())
}

fn of_file(path: PathBuf) -> Selection {
    Selection::plain(RecipeRef::File(path.canonicalize().unwrap_or(path)))
}

fn hint_for_unknown(typed: &str, state: &State) -> String {
    // Strix Halo names a GPU too, but whoever types it most likely means the recipe.
    if let Ok(target) = typed.parse::<GfxTarget>()
        && !typed.contains("halo")
    {
        return format!("to build for that GPU, use `--target {target}`");
    }
    if builtin::PROFILES.get(typed).is_ok() {
        return format!("that is a profile, so write `-p {typed}`, or `auto+{typed}` as a name");
    }
    let mut names: Vec<&str> = builtin::RECIPES.names().collect();
    names.extend(state.variants.keys().map(|name| &**name));
    text::suggest(
        typed,
        names,
        "give a file's path, or a name that `rocbake recipes` lists",
    )
}

pub fn exists(recipe: &RecipeRef) -> bool {
    match recipe {
        RecipeRef::Builtin(_) | RecipeRef::Published(_) => true,
        RecipeRef::File(path) => path.exists(),
    }
}

/// Adds flags to a known trial. The result is a new trial unless `--as` gives the old name again.
fn extend(mut old: Trial, new: Trial) -> Trial {
    // A source is a folder or comes from git, so a flag of one kind clears the flags of the other kind.
    if new.source.is_some() {
        old.repo = None;
        old.reference = None;
    }
    if new.repo.is_some() || new.reference.is_some() {
        old.source = None;
    }
    Trial {
        name: new.name,
        source: new.source.or(old.source),
        reference: new.reference.or(old.reference),
        repo: new.repo.or(old.repo),
        rocm: new.rocm.or(old.rocm),
        patch_set: new.patch_set.or(old.patch_set),
        patches: [old.patches, new.patches].concat(),
        no_patches: [old.no_patches, new.no_patches].concat(),
        defines: old.defines.into_iter().chain(new.defines).collect(),
    }
}
