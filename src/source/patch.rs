//! Applies a patch of either kind, whole or not at all.

use super::edits::Edits;
use super::{Repository, Tree, diff, pull_request};
use crate::context::{Context, KeptDownload};
use crate::document::{Document, read_text};
use crate::error::{Blame, Problem, Result};
use crate::recipe::LARGEST_PATCH;
use crate::types::{GfxTarget, Patch, PatchBody, PatchOutcome, PatchStatus, Pins, Recipe, text};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PatchError {
    #[error("patch {name} does not fit {}: {}", misfit.file, misfit.reason)]
    #[diagnostic(help(
        "bring the patch up to date, choose a source that it fits, or build without it: rocbake build current --no-patch {name} --use"
    ))]
    Misfit { name: String, misfit: Misfit },

    #[error("patch {name} cannot be read: {reason}")]
    #[diagnostic(help(
        "a patch is what `git diff` prints: lines with ---, +++ and @@, then the changed lines. \
         To put in a piece of code, make the change in a copy of the source and use `--source DIR`."
    ))]
    Malformed { name: String, reason: String },
}

impl Problem for PatchError {
    fn blame(&self) -> Blame {
        match self {
            Self::Malformed { .. } => Blame::Usage,
            Self::Misfit { .. } => Blame::Versions,
        }
    }

    fn key(&self) -> Option<String> {
        Some("patches".into())
    }
}

#[derive(Debug)]
pub struct Misfit {
    pub file: String,
    pub reason: String,
    /// Whether the code that it was meant for is simply not there, which an optional patch may shrug off.
    pub is_gone: bool,
}

impl Misfit {
    /// The code is there, but the patch cannot be applied to it as it stands.
    pub fn clash(file: &str, reason: impl Into<String>) -> Self {
        Self {
            file: file.to_owned(),
            reason: reason.into(),
            is_gone: false,
        }
    }

    /// The code that the patch was meant for is not there.
    pub fn gone(file: &str, reason: impl Into<String>) -> Self {
        Self {
            file: file.to_owned(),
            reason: reason.into(),
            is_gone: true,
        }
    }
}

/// What applying gave, short of an error that has nothing to do with the fit.
pub type Fit = Result<PatchStatus, Misfit>;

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
            // Only the recipe has the credentials.
            let repository = Repository::open(cx, &recipe.source.home_of_pull_requests())?;
            pull_request::diff(
                cx,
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
    if acts_on.is_empty() || targets.iter().any(|target| acts_on.contains(target)) {
        return;
    }
    let ours = text::join(targets, ", ");
    let theirs = text::join(acts_on, ", ");
    cx.progress.warn(format!(
        "patch {name} changes nothing on {ours}: its code runs only on {theirs}"
    ));
}
