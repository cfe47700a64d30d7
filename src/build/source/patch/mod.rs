//! Applies a patch of either kind, whole or not at all.

mod diff;
mod diff_paths;
mod edits;
mod error;
mod hunks;
mod pull_request;

use edits::Edits;
use error::PatchError;

use super::{Repository, Tree};
use crate::base::context::{Context, KeptDownload};
use crate::base::document::{Document, read_text};
use crate::base::error::Result;
use crate::base::types::{
    GfxTarget, Patch, PatchBody, PatchOutcome, PatchStatus, Pins, Recipe, text,
};
use crate::build::recipe::LARGEST_PATCH;

/// A pull request's text depends on the `tree` that it is to fit.
pub fn text(
    cx: &Context,
    recipe: &Recipe,
    pins: &Pins,
    patch: &Patch,
    tree: &Tree,
) -> Result<String> {
    let unpinned = || PatchError::Malformed {
        name: patch.name.clone(),
        reason: "nothing pins it".into(),
    };
    let downloaded = |url, sha256| read_text(&KeptDownload::keep(cx, url, sha256)?, LARGEST_PATCH);
    match &patch.body {
        PatchBody::Text { text } => Ok(text.clone()),
        PatchBody::Remote { url, sha256 } => downloaded(url, *sha256),
        PatchBody::Unpinned { url } => {
            let pin = pins.patch_files.iter().find(|pin| pin.url == *url);
            downloaded(url, pin.ok_or_else(unpinned)?.sha256)
        }
        PatchBody::PullRequest { number } => {
            let pin = pins.pull_requests.iter().find(|pin| pin.number == *number);
            // Use the recipe's address and not the pin's, since only the recipe has the credentials.
            let repository = Repository::open(cx, &recipe.source.home_of_pull_requests())?;
            pull_request::diff(
                &repository,
                pin.ok_or_else(unpinned)?,
                pins.built_source(),
                tree,
            )
        }
    }
}

pub fn apply(
    cx: &Context,
    patch: &Patch,
    text: &str,
    tree: &mut Tree,
    targets: &[GfxTarget],
) -> Result<PatchOutcome> {
    let name = patch.name.clone();
    let mut optional = patch.optional;
    let mut patched = tree.clone();
    let fit = if text.is_empty() && Patch::pull_request(&name).is_some() {
        Ok(PatchStatus::Present)
    } else if is_edits(text) {
        let edits: Edits = Document::new(&name, text).parse()?;
        optional |= edits.optional;
        warn_if_idle(cx, &name, &edits.acts_on, targets);
        edits.apply(cx, &mut patched)?
    } else {
        diff::apply(&name, text, &mut patched)?
    };
    let status = match fit {
        Ok(status) => {
            *tree = patched;
            status
        }
        Err(misfit) if optional && misfit.is_gone => PatchStatus::NotNeeded,
        Err(misfit) => return Err(PatchError::Misfit { name, misfit }.into()),
    };
    Ok(PatchOutcome { name, status })
}

fn is_edits(text: &str) -> bool {
    let has_edit = text.lines().any(|line| line.trim().starts_with("[[edit]]"));
    has_edit && !diff::is_diff(text)
}

fn warn_if_idle(cx: &Context, name: &str, acts_on: &[GfxTarget], targets: &[GfxTarget]) {
    if acts_on.is_empty()
        || targets.is_empty()
        || targets.iter().any(|target| acts_on.contains(target))
    {
        return;
    }
    let ours = text::join(targets, ", ");
    let theirs = text::join(acts_on, ", ");
    cx.progress.warn(format!(
        "patch {name} changes nothing on {ours}: its code runs only on {theirs}"
    ));
}
