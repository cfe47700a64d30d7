//! Finds the patch that an entry of `patches` names: a built-in one, a pull request, a file, a folder or a URL.

use std::path::{Path, PathBuf};

use super::{RecipeError, builtin, schema};
use crate::base::document::{Short, read_text};
use crate::base::error::{Error, Result};
use crate::base::host::{Host, entries, file_name};
use crate::base::types::{Location, Patch, PatchBody, Sha256};

/// A large pull request's diff is about a megabyte.
pub const LARGEST_PATCH: u64 = 16 << 20;

/// `base` is what a relative path starts from. A folder gives several.
pub fn read(written: &Short<schema::Patch>, base: &Path, host: &Host) -> Result<Vec<Patch>> {
    let written = match written {
        Short::Text(name) => &schema::Patch {
            name: Some(name.parse()?),
            ..Default::default()
        },
        Short::Table(table) => table,
    };
    let Some(place) = &written.name else {
        return Err(conflict("a patch needs a name or a url"));
    };
    let patch = |name: &str, body| Patch {
        name: name.to_owned(),
        optional: written.optional,
        body,
    };
    if let Some(number) = Patch::pull_request(place.reveal()) {
        return Ok(vec![patch(
            place.reveal(),
            PatchBody::PullRequest { number },
        )]);
    }
    let Some(path) = place.as_path() else {
        return Ok(vec![remote(place, written)?]);
    };
    let file = host.anchor(base, path);
    if file.is_dir() && builtin::PATCHES.get(place.reveal()).is_err() {
        let mut patches = Vec::new();
        for file in numbered_patches(&file)? {
            let text = read_text(&file, LARGEST_PATCH)?;
            patches.push(patch(file_name(&file), PatchBody::Text { text }));
        }
        return Ok(patches);
    }
    let text = local_text(place.reveal(), &file)?;
    if let Some(expected) = written.sha256 {
        let actual = std::fs::read(&file).map(Sha256::of).ok();
        if actual != Some(expected) {
            return Err(conflict(
                "a patch's file does not have the sha256 that is given for it",
            ));
        }
    }
    Ok(vec![patch(file_name(path), PatchBody::Text { text })])
}

fn numbered_patches(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = entries(folder);
    files.retain(|file| {
        let name = file_name(file);
        let holds_edits = name.ends_with(".toml") && !name.starts_with('.');
        (is_a_diff(name) || holds_edits) && !is_a_cover_letter(name)
    });
    if files.is_empty() {
        return Err(conflict(
            "a folder of patches needs files that end in .patch or .diff",
        ));
    }
    files.sort_by_key(|file| number_of(file_name(file)));
    Ok(files)
}

pub fn is_a_diff(name: &str) -> bool {
    !name.starts_with('.') && (name.ends_with(".patch") || name.ends_with(".diff"))
}

/// Whether this is the cover letter that `git format-patch` can write, which holds no change.
pub fn is_a_cover_letter(name: &str) -> bool {
    name.ends_with("0000-cover-letter.patch")
}

/// Patches go by the number that their names start with, so 2 comes before 10. Those without one come last.
fn number_of(name: &str) -> u64 {
    let digits = name.split(|c: char| !c.is_ascii_digit()).next();
    digits
        .and_then(|digits| digits.parse().ok())
        .unwrap_or(u64::MAX)
}

fn remote(place: &Location, written: &schema::Patch) -> Result<Patch> {
    let mut url = place.clone();
    let mut sha256 = written.sha256;
    // `URL#sha256=HASH` is the form that fits on a command line.
    if let Some((address, hash)) = place.reveal().split_once("#sha256=") {
        url = address.parse()?;
        sha256 = Some(hash.parse()?);
    }
    Ok(Patch {
        name: url.file_name(),
        optional: written.optional,
        body: match sha256 {
            Some(sha256) => PatchBody::Remote { url, sha256 },
            None => PatchBody::Unpinned { url },
        },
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
