//! Finds the patch that an entry of `patches` names: a built-in one, a file or a URL.

use std::path::Path;

use super::{RecipeError, builtin, schema};
use crate::document::{Short, read_text};
use crate::error::{Error, Result};
use crate::host::{Host, file_name};
use crate::model::{Location, Patch, PatchBody, Sha256};

/// A large pull request's diff is about a megabyte.
pub const LARGEST_PATCH: u64 = 16 << 20;

/// `base` is what a relative path starts from.
pub fn read(written: &Short<schema::Patch>, base: &Path, host: &Host) -> Result<Patch> {
    let written = match written {
        Short::Text(name) => &schema::Patch {
            name: Some(name.parse()?),
            ..Default::default()
        },
        Short::Table(table) => table,
    };
    let Some(place) = &written.name else {
        return Err(conflict("a patch needs a name, a path or a url"));
    };
    let Some(path) = place.as_path() else {
        return remote(place, written);
    };
    let file = host.anchor(base, path);
    let text = local_text(place.reveal(), &file)?;
    if let Some(expected) = written.sha256 {
        let actual = std::fs::read(&file).map(Sha256::of).ok();
        if actual != Some(expected) {
            return Err(conflict(
                "a patch's file does not have the sha256 that is given for it",
            ));
        }
    }
    Ok(Patch {
        name: file_name(path).to_owned(),
        optional: written.optional,
        body: PatchBody::Text { text },
    })
}

fn remote(place: &Location, written: &schema::Patch) -> Result<Patch> {
    let mut url = place.clone();
    let mut sha256 = written.sha256;
    // `URL#sha256=HASH` is the form that fits on a command line.
    if let Some((address, hash)) = place.reveal().split_once("#sha256=") {
        url = address.parse()?;
        sha256 = Some(hash.parse()?);
    }
    let Some(sha256) = sha256 else {
        return Err(conflict(
            "a patch from a URL needs its hash: { url = \"...\", sha256 = \"...\" }, or URL#sha256=...",
        ));
    };
    Ok(Patch {
        name: url.file_name(),
        optional: written.optional,
        body: PatchBody::Remote { url, sha256 },
    })
}

/// A built-in patch wins over a file of the same name.
fn local_text(name: &str, file: &Path) -> Result<String> {
    match builtin::PATCHES.get(name) {
        Ok(document) => Ok(document.text),
        Err(_) if name.contains(['/', '.']) || file.exists() => read_text(file, LARGEST_PATCH),
        Err(unknown) => Err(unknown.into()),
    }
}

fn conflict(message: &'static str) -> Error {
    RecipeError::Conflict(message, "patches").into()
}
