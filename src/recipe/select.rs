//! What the `RECIPE` argument and its flags mean on this machine.

use super::{RecipeError, builtin};
use crate::error::Result;
use crate::host::Host;
use crate::model::{GfxTarget, RecipeRef, Selection, Trial, text};
use crate::store::State;

#[derive(Default)]
pub struct Request {
    pub recipe: Option<String>,
    pub profiles: Vec<String>,
    pub targets: Vec<GfxTarget>,
    pub trial: Trial,
}

pub fn select(request: Request, host: &Host, state: &State) -> Result<Selection> {
    let default = if host.cwd.join("rocbake.toml").exists() {
        "rocbake.toml"
    } else {
        "auto"
    };
    let mut selection = find(
        request.recipe.as_deref().unwrap_or(default).trim(),
        host,
        state,
    )?;
    selection
        .profiles
        .extend(request.profiles.into_iter().map(|profile| {
            if is_path(&profile) {
                host.anchor(&host.cwd, profile.as_ref())
                    .to_string_lossy()
                    .into_owned()
            } else {
                profile
            }
        }));
    if !request.targets.is_empty() {
        selection.targets = request.targets;
    }
    if request.trial != Trial::default() {
        let trial = extend(selection.trial.unwrap_or_default(), request.trial);
        if (Trial {
            name: None,
            ..trial.clone()
        }) == Trial::default()
        {
            return Err(RecipeError::NothingToTry.into());
        }
        selection.trial = Some(trial);
    }
    Ok(selection)
}

fn is_path(text: &str) -> bool {
    text.contains('/') || text.ends_with(".toml")
}

fn find(typed: &str, host: &Host, state: &State) -> Result<Selection> {
    let plain = |recipe| Selection {
        recipe,
        profiles: Vec::new(),
        targets: Vec::new(),
        trial: None,
    };
    let file =
        |path: std::path::PathBuf| plain(RecipeRef::File(path.canonicalize().unwrap_or(path)));
    let path = host.anchor(&host.cwd, typed.as_ref());
    if is_path(typed) && (path.exists() || !typed.contains(".toml+")) {
        return Ok(file(if path.is_dir() {
            path.join("rocbake.toml")
        } else {
            path
        }));
    }
    if let Some((_, known)) = state
        .variant(typed)
        .filter(|(_, known)| exists(&known.selection.recipe))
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
    let mut known = state
        .variants
        .values()
        .filter(|known| exists(&known.selection.recipe));
    if let Some(sibling) = known.find(|known| &*known.recipe == typed) {
        return Ok(plain(sibling.selection.recipe.clone()));
    }
    if builtin::RECIPES.get(typed).is_ok() {
        return Ok(plain(RecipeRef::Builtin(typed.to_owned())));
    }
    if let Some(path) = [path.with_added_extension("toml"), path]
        .into_iter()
        .find(|path| path.is_file())
    {
        return Ok(file(path));
    }
    let names = builtin::RECIPES
        .names()
        .map(|name| name as &str)
        .chain(state.variants.keys().map(|name| &**name));
    let hint = match typed.parse::<GfxTarget>() {
        Ok(target) if !typed.contains("halo") => {
            format!("to build for that GPU, use `--target {target}`")
        }
        _ => text::suggest(
            typed,
            names,
            "give a file's path, or a name that `rocbake recipes` lists",
        ),
    };
    Err(RecipeError::Unknown {
        kind: "recipe or variant",
        name: typed.to_owned(),
        hint,
    }
    .into())
}

fn exists(recipe: &RecipeRef) -> bool {
    !matches!(recipe, RecipeRef::File(path) if !path.exists())
}

/// A known trial with more flags. It becomes another trial unless it is named again.
fn extend(old: Trial, new: Trial) -> Trial {
    let keeps_git = new.source.is_none();
    Trial {
        name: new.name,
        source: new.source.or(old
            .source
            .filter(|_| new.repo.is_none() && new.reference.is_none())),
        reference: new.reference.or(old.reference.filter(|_| keeps_git)),
        repo: new.repo.or(old.repo.filter(|_| keeps_git)),
        rocm: new.rocm.or(old.rocm),
        patches: [old.patches, new.patches].concat(),
        no_patches: [old.no_patches, new.no_patches].concat(),
        defines: old.defines.into_iter().chain(new.defines).collect(),
    }
}
