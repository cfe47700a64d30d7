//! Unified diffs. A hunk may have moved, but its lines must match exactly.

use bstr::ByteSlice;
use diffy::binary::BinaryPatch;
use diffy::patch_set::{FilePatch, ParseOptions, PatchKind, PatchSet};

use super::diff_paths::Change;
use super::error::{Fit, Misfit, PatchError};
use super::hunks::{self, Drift};
use crate::base::error::Result;
use crate::base::host::file_name;
use crate::base::types::PatchStatus;
use crate::build::source::Tree;

pub fn is_diff(text: &str) -> bool {
    text.lines()
        .any(|line| line.starts_with("+++ ") || line.starts_with("diff --git "))
}

/// What came of applying a diff in one direction.
enum Attempt {
    Fits(Drift),
    Fails(Misfit),
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forwards,
    Backwards,
}

/// Applies a diff unless the tree has its change already, which shows in that the diff can be undone.
pub fn apply(name: &str, text: &str, tree: &mut Tree) -> Result<Fit> {
    let text = without_signatures(&without_padding(text));
    let files = parse(name, &text)?;

    let changes = Change::all(&files, tree);

    let mut patched = tree.clone();
    let forwards = apply_files(changes.iter(), &mut patched, Direction::Forwards)?;
    let backwards = apply_files(
        changes.iter().rev(),
        &mut tree.clone(),
        Direction::Backwards,
    )?;

    let status = match (forwards, backwards) {
        // The tree has neither the old lines nor the new ones.
        (Attempt::Fails(mut misfit), Attempt::Fails(_)) => {
            misfit.is_gone &= !still_has_work(&changes, tree)?;
            return Ok(Err(misfit));
        }
        // It has only the old lines.
        (Attempt::Fits(_), Attempt::Fails(_)) => PatchStatus::Applied,
        // It has only the new lines.
        (Attempt::Fails(_), Attempt::Fits(_)) => PatchStatus::Present,
        // The lines to remove are still there. A diff that only removes can fit backwards too, so that proves nothing.
        (Attempt::Fits(_), Attempt::Fits(_)) if only_removes(&files) => PatchStatus::Applied,
        // Both directions fit if the same code occurs twice in the file, or the added lines stand at the edge of their
        // hunk. The fit with less drift decides.
        (Attempt::Fits(to_old), Attempt::Fits(to_new)) if to_old < to_new => PatchStatus::Applied,
        (Attempt::Fits(_), Attempt::Fits(_)) => PatchStatus::Present,
    };
    if matches!(status, PatchStatus::Applied) {
        *tree = patched;
    }
    Ok(Ok(status))
}

fn only_removes(files: &[FilePatch<'_, [u8]>]) -> bool {
    let texts = files.iter().filter_map(|file| file.patch().as_text());
    let mut lines = texts
        .flat_map(|patch| patch.hunks())
        .flat_map(|hunk| hunk.lines());
    !lines.any(|line| matches!(line, diffy::Line::Insert(_)))
}

/// Whether code that the diff is meant for is still there. A file that is gone may have moved to another folder.
fn still_has_work(changes: &[Change<'_>], tree: &Tree) -> Result<bool> {
    for change in changes {
        let (Some(old), Some(patch)) = (&change.old, change.file.patch().as_text()) else {
            continue;
        };
        let is_moved_file = |path: &&str| file_name(path.as_ref()) == file_name(old.as_ref());
        let paths: Vec<_> = if tree.has(old) {
            vec![old.as_str()]
        } else {
            tree.paths().filter(is_moved_file).collect()
        };
        for path in paths {
            if hunks::still_has_work(&tree.bytes(path)?.unwrap_or_default(), patch) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Removes the spaces that a forum or a terminal can add to the end of every line. They are detected on the lines that
/// name files, which otherwise never end in a space.
fn without_padding(text: &str) -> String {
    let is_padded = |line: &str| line.starts_with("+++ ") && line.ends_with(' ');
    if !text.lines().any(is_padded) {
        return text.to_owned();
    }
    let lines = text.lines().map(|line| line.trim_end_matches(' '));
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// `git format-patch` ends each mail with `-- ` and its version, which reads like a removed line.
fn without_signatures(text: &str) -> String {
    let signature = regex::Regex::new(r"(?m)^-- ?\n\d+\.\d+.*\n*").expect("the pattern is valid");
    let text = signature.replace_all(text, "");
    format!("{}\n", text.trim_end_matches('\n'))
}

fn parse<'a>(name: &str, text: &'a str) -> Result<Vec<FilePatch<'a, [u8]>>, PatchError> {
    let malformed = |reason: String| PatchError::Malformed {
        name: name.to_owned(),
        reason,
    };
    if text.trim_start().starts_with('<') {
        return Err(malformed(
            "it is a web page; on GitHub, add `.diff` to the address to get the patch itself"
                .into(),
        ));
    }
    if !is_diff(text) {
        return Err(malformed(
            "it does not say which file to change, or where".into(),
        ));
    }
    let is_git = text.lines().any(|line| line.starts_with("diff --git "));
    let options = if is_git {
        ParseOptions::gitdiff()
    } else {
        ParseOptions::unidiff()
    };
    let mut files = Vec::new();
    for file in PatchSet::parse_bytes(text.as_bytes(), options) {
        files.push(file.map_err(|error| malformed(error.to_string()))?);
    }
    if files.is_empty() {
        return Err(malformed("it changes no file".into()));
    }
    let only_names_a_file =
        |file: &FilePatch<'_, [u8]>| file.patch().as_binary() == Some(&BinaryPatch::Marker);
    if files.iter().any(only_names_a_file) {
        return Err(malformed(
            "it names a binary file without its content; `git diff --binary` includes that".into(),
        ));
    }
    Ok(files)
}

fn apply_files<'a>(
    files: impl Iterator<Item = &'a Change<'a>>,
    tree: &mut Tree,
    direction: Direction,
) -> Result<Attempt> {
    let mut total = Drift::default();
    for file in files {
        match apply_file(file, tree, direction)? {
            Attempt::Fits(drift) => total += drift,
            failed @ Attempt::Fails(_) => return Ok(failed),
        }
    }
    Ok(Attempt::Fits(total))
}

fn apply_file(change: &Change<'_>, tree: &mut Tree, direction: Direction) -> Result<Attempt> {
    let file = change.file;
    let (old, new) = match direction {
        Direction::Forwards => (change.old.clone(), change.new.clone()),
        Direction::Backwards => (change.new.clone(), change.old.clone()),
    };
    let name = old.as_deref().or(new.as_deref()).unwrap_or_default();
    let is_copy = file.operation().is_copy();

    // The original of a copy is rightly still there when the copy is undone.
    let undoes_a_copy = is_copy && direction == Direction::Backwards;
    let overwrites = old != new && new.as_ref().is_some_and(|new| tree.has(new));
    if overwrites && !undoes_a_copy {
        return Ok(Attempt::Fails(Misfit::clash(
            name,
            "the file that it adds is there already",
        )));
    }

    let before = match &old {
        Some(old) => tree.bytes(old)?,
        None => Some(Vec::new()),
    };
    let Some(before) = before else {
        return Ok(Attempt::Fails(Misfit::gone(name, "there is no such file")));
    };
    let changed = match file.patch() {
        PatchKind::Text(patch) => change_text(&before, patch, direction),
        PatchKind::Binary(patch) => change_binary(&before, patch, direction),
    };
    let (after, drift) = match changed {
        Ok(changed) => changed,
        Err(reason) => return Ok(Attempt::Fails(Misfit::gone(name, reason))),
    };

    if old != new
        && !is_copy
        && let Some(old) = &old
    {
        tree.remove(old);
    }
    if let Some(new) = &new {
        tree.put(new, after)?;
    }
    Ok(Attempt::Fits(drift))
}

/// The error says why the patch does not fit.
fn change_text(
    before: &[u8],
    patch: &diffy::Patch<'_, [u8]>,
    direction: Direction,
) -> Result<(Vec<u8>, Drift), String> {
    let patch = match direction {
        Direction::Forwards => patch.clone(),
        Direction::Backwards => patch.reverse(),
    };
    // The patch's line ends are LF by now, so convert a CRLF file to LF for patching, and back afterwards.
    let line_end = if before.contains_str("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let before = before.replace(line_end, "\n");
    let after =
        diffy::apply_bytes(&before, &patch).map_err(|_| hunks::first_misfit(&before, &patch))?;
    Ok((after.replace("\n", line_end), hunks::drift(&before, &patch)))
}

/// A binary patch has no context. It fits if undoing it gives the file back.
fn change_binary(
    before: &[u8],
    patch: &BinaryPatch<'_>,
    direction: Direction,
) -> Result<(Vec<u8>, Drift), String> {
    let mut steps = [BinaryPatch::apply, BinaryPatch::apply_reverse];
    if direction == Direction::Backwards {
        steps.reverse();
    }
    let [change, undo] = steps;
    match change(patch, before) {
        Ok(after) if undo(patch, &after).is_ok_and(|undone| undone == before) => {
            Ok((after, Drift::default()))
        }
        _ => Err("the patch was made for another version of that file".to_owned()),
    }
}
