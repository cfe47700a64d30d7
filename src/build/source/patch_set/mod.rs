//! Applies a patch set with the three programs that `git am` is made of, so that the tree is git's own.
//!
//! They work in a scratch repository that borrows the source's files. No work tree is made, and none of the set's
//! scripts is run.

mod release;
mod series;

use std::path::Path;

pub use series::Series;

use super::{Repository, SourceError, Tree};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::entries;
use crate::base::types::{Advice, GitId, PatchSetPin, PatchSetRequest, SetFolder, SourcePin};
use series::PatchFile;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PatchSetError {
    #[error("the patch set {} has no `{}`", .0.repo, .0.reference)]
    #[diagnostic(help("name one of its tags, branches or commits with `ref` in `patch_set`"))]
    NoSuchRef(PatchSetRequest),

    #[error("the patch set {set} has no patches in the folder `{folder}`")]
    #[diagnostic(help(
        "name the folder of its .patch files in the recipe: `patch_set = {{ repo = \"...\", folder = \"...\" }}`"
    ))]
    NoPatches { set: String, folder: SetFolder },

    #[error(
        "the patch set {name} chooses the commit of llama.cpp, so a ref or a working copy cannot"
    )]
    HasItsOwnBase { name: String },

    #[error("the patch set {set} cannot be used: {reason}")]
    Broken {
        name: String,
        set: String,
        reason: String,
    },

    #[error("the lock or manifest does not match the patch set {0}")]
    #[diagnostic(help("it was edited or merged by hand; `rocbake update` writes a lock anew"))]
    WrongPin(String),
}

impl PatchSetError {
    pub fn broken(set: &PatchSetPin, reason: impl AsRef<str>) -> Self {
        Self::Broken {
            name: set.name(),
            set: set.to_string(),
            reason: reason
                .as_ref()
                .replace(|c: char| c.is_control() && c != '\n', "?"),
        }
    }
}

impl Problem for PatchSetError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoSuchRef(_) | Self::NoPatches { .. } | Self::HasItsOwnBase { .. } => {
                Blame::Usage
            }
            Self::Broken { .. } => Blame::Versions,
            Self::WrongPin(_) => Blame::Machine,
        }
    }

    fn advice(&self) -> Vec<Advice> {
        match self {
            Self::HasItsOwnBase { name } => {
                vec![
                    format!("to build that source without the set, add `--no-patch {name}`").into(),
                ]
            }
            Self::Broken { name, .. } => vec![Advice::build_with(
                "wait for the set's next release, or name an earlier one with `ref` in `patch_set`; to build without the set",
                format!("--no-patch {name} --use"),
            )],
            _ => Vec::new(),
        }
    }

    fn key(&self) -> Option<String> {
        Some("source.patch_set".into())
    }
}

/// `tree` is that of `base`, as it was listed.
pub fn apply(cx: &Context, set: &PatchSetPin, base: &SourcePin, tree: &mut Tree) -> Result<()> {
    let series = Series::read(cx, &set.source, &set.folder)?;
    if series.pin.patches != set.patches {
        return Err(PatchSetError::WrongPin(set.to_string()).into());
    }
    let scratch = cx.store.scratch()?;
    let source = Repository::open(cx, &base.asked.location())?;
    let workshop = source.borrowed_in(&scratch.path().join("git"))?;
    workshop.git.run(&["read-tree", &base.tree])?;

    for (number, file) in series.files.iter().enumerate() {
        let diffs = diffs_in(&workshop, file, &scratch.path().join(number.to_string()))?;
        if diffs.is_empty() {
            return Err(
                PatchSetError::broken(set, format!("{} holds no change", file.name)).into(),
            );
        }
        for diff in diffs {
            if let Some(complaint) = misfit_of(&workshop, &diff)? {
                let reason = format!("{} does not fit llama.cpp {base}\n{complaint}", file.name);
                return Err(PatchSetError::broken(set, reason).into());
            }
        }
    }

    let result: GitId = workshop.git.run(&["write-tree"])?.parse()?;
    if let Some(stated) = &series.pin.result
        && *stated != result
    {
        let reason = format!(
            "its patches give the tree {}, and its release.json says {}",
            result.short(),
            stated.short()
        );
        return Err(PatchSetError::broken(set, reason).into());
    }
    tree.change_to(&workshop, &result)
}

/// The diff of each mail in a file. A plain diff counts as one mail.
fn diffs_in(workshop: &Repository<'_>, file: &PatchFile, folder: &Path) -> Result<Vec<Vec<u8>>> {
    let git = &workshop.git;
    fs_err::create_dir(folder)?;
    let mut split = git.command(["mailsplit", "-b", "-o."]);
    git.output(split.current_dir(folder), &file.content)?;

    let mut diffs = Vec::new();
    for mail in entries(folder) {
        let mut take_apart = git.command(["mailinfo", "-n", "message", "diff"]);
        git.output(take_apart.current_dir(folder), &fs_err::read(mail)?)?;
        diffs.push(fs_err::read(folder.join("diff"))?);
    }
    diffs.retain(|diff| !diff.is_empty());
    Ok(diffs)
}

/// Applies a diff to the index. Gives git's complaint if it does not fit.
fn misfit_of(workshop: &Repository<'_>, diff: &[u8]) -> Result<Option<String>> {
    // Git's messages for a fault of the machine. Any other failure means that the diff does not fit.
    const OF_THE_MACHINE: [&str; 4] = [
        "No space left",
        "unable to write",
        "unable to create",
        "failed to read",
    ];
    let mut apply = workshop
        .git
        .command(["apply", "--cached", "--whitespace=nowarn"]);
    let Err(error) = workshop.git.output(&mut apply, diff) else {
        return Ok(None);
    };
    match error.downcast() {
        Some(SourceError::Git { reason, .. })
            if !OF_THE_MACHINE.iter().any(|sign| reason.contains(sign)) =>
        {
            let first = reason.lines().next().unwrap_or_default();
            Ok(Some(first.trim_start_matches("error: ").to_owned()))
        }
        _ => Err(error),
    }
}
