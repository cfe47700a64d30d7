//! Writes a commented recipe: for this machine, from a variant, or from a guide's commands.

mod export;
mod guide;
mod render;
mod script;

use std::io::Write;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;

pub use guide::Dropped;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::GfxTarget;
use crate::build::recipe::{RecipeError, VariantRequest};
use export::Export;
use render::{Setting, render};

#[derive(serde::Serialize)]
pub struct Written {
    pub path: PathBuf,
    /// The lock and the patches.
    pub beside: Vec<PathBuf>,
    pub dropped: Vec<Dropped>,
}

/// Writes the variant that `from` names, or else a recipe for this machine. Only a named variant brings its lock along.
pub fn from_variant(
    cx: &Context,
    file: &Path,
    from: Option<String>,
    targets: Vec<GfxTarget>,
) -> Result<Written> {
    let path = new_path(cx, file)?;
    let takes_the_lock = from.is_some();
    let request = VariantRequest {
        recipe: Some(from.unwrap_or("auto".into())),
        targets,
        ..VariantRequest::default()
    };
    let variant = match request.load(cx) {
        Err(error) if matches!(error.downcast(), Some(RecipeError::NoGpu)) => {
            cx.progress
                .warn("no AMD GPU was found, so set `targets` in the file");
            return write(path, Vec::new());
        }
        variant => variant?,
    };
    let mut export = Export::of(cx, &variant, &path, takes_the_lock)?;
    let dropped = if takes_the_lock {
        export.drop_what_is_not_built()
    } else {
        Vec::new()
    };
    for (other, _) in &export.files {
        require_vacant(other)?;
    }
    for (other, text) in &export.files {
        create(other, text, 0o666)?;
    }
    let beside = export.files.into_iter().map(|(other, _)| other).collect();
    Ok(Written {
        beside,
        dropped,
        ..write(path, export.settings)?
    })
}

pub fn from_guide(
    cx: &Context,
    file: &Path,
    commands: &str,
    targets: &[GfxTarget],
) -> Result<Written> {
    let path = new_path(cx, file)?;
    let (settings, dropped) = guide::translate(commands, targets)?;
    Ok(Written {
        dropped,
        ..write(path, settings)?
    })
}

/// `file` may be a folder, or end in a slash to become one.
fn new_path(cx: &Context, file: &Path) -> Result<PathBuf> {
    let mut path = cx.host.anchor(&cx.host.cwd, file);
    if path.is_dir() || file.to_string_lossy().ends_with('/') {
        path.push("rocbake.toml");
    }
    require_vacant(&path)?;
    Ok(path)
}

fn require_vacant(path: &Path) -> Result<(), RecipeError> {
    if path.symlink_metadata().is_ok() {
        return Err(RecipeError::Exists(path.to_owned()));
    }
    Ok(())
}

fn write(path: PathBuf, settings: Vec<Setting>) -> Result<Written> {
    let may_hold_secrets = settings
        .iter()
        .any(|setting| setting.key.starts_with("env.") || setting.key == "check.args");
    create(
        &path,
        &render(settings),
        if may_hold_secrets { 0o600 } else { 0o666 },
    )?;
    Ok(Written {
        path,
        beside: Vec::new(),
        dropped: Vec::new(),
    })
}

fn create(path: &Path, text: &str, mode: u32) -> std::io::Result<()> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = fs_err::OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)?;
    file.write_all(text.as_bytes())
}
