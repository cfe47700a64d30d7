//! Unified diffs. A hunk may have moved, but its lines must match exactly.

use bstr::ByteSlice;
use diffy::patch_set::{FilePatch, ParseOptions, PatchSet};

use super::diff_paths::Change;
use super::error::{Fit, Misfit, PatchError};
use crate::error::Result;
use crate::source::Tree;
use crate::types::PatchStatus;

pub fn is_diff(text: &str) -> bool {
    text.lines()
        .any(|line| line.starts_with("+++ ") || line.starts_with("diff --git "))
}

/// How many lines the hunks lie from where the patch says.
type Drift = usize;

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

/// What a diff does to the lines of its files.
enum Effect {
    AddsNothing,
    OnlyAdds,
    Replaces,
}

impl Effect {
    fn of(diff: &str) -> Self {
        let has = |sign, heading| {
            diff.lines()
                .any(|line| line.starts_with(sign) && !line.starts_with(heading))
        };
        if !has('+', "+++ ") {
            Self::AddsNothing
        } else if has('-', "--- ") {
            Self::Replaces
        } else {
            Self::OnlyAdds
        }
    }
}

/// Applies a diff unless the tree has its change already, which shows in that the diff can be undone.
pub fn apply(name: &str, text: &str, tree: &mut Tree) -> Result<Fit> {
    let text = without_signatures(text);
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
        (Attempt::Fails(misfit), Attempt::Fails(_)) => return Ok(Err(misfit)),
        // It has only the old lines.
        (Attempt::Fits(_), Attempt::Fails(_)) => PatchStatus::Applied,
        // It has only the new lines.
        (Attempt::Fails(_), Attempt::Fits(_)) => PatchStatus::Present,
        (Attempt::Fits(to_old), Attempt::Fits(to_new)) => match Effect::of(&text) {
            // The lines to remove are still there. That they could be put back once more proves nothing.
            Effect::AddsNothing => PatchStatus::Applied,
            // The lines to add are there already. That they could be added once more proves nothing.
            Effect::OnlyAdds => PatchStatus::Present,
            // The changed code has a twin elsewhere in the file. The one nearer to the stated line is meant.
            Effect::Replaces if to_old < to_new => PatchStatus::Applied,
            Effect::Replaces => PatchStatus::Present,
        },
    };
    if matches!(status, PatchStatus::Applied) {
        *tree = patched;
    }
    Ok(Ok(status))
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
    if files.is_empty() || files.iter().any(|file| file.patch().is_binary()) {
        return Err(malformed("it changes no file, or a binary one".into()));
    }
    Ok(files)
}

fn apply_files<'a>(
    files: impl Iterator<Item = &'a Change<'a>>,
    tree: &mut Tree,
    direction: Direction,
) -> Result<Attempt> {
    let mut total = 0;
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
    let Some(patch) = file.patch().as_text() else {
        return Ok(Attempt::Fits(0));
    };
    let patch = match direction {
        Direction::Forwards => patch.clone(),
        Direction::Backwards => patch.reverse(),
    };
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
    // A patch's own line ends are gone by now, so a file that has CRLF keeps it by this detour.
    let line_end = if before.contains_str("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let before = before.replace(line_end, "\n");
    let Ok(after) = diffy::apply_bytes(&before, &patch) else {
        return Ok(Attempt::Fails(Misfit::gone(
            name,
            first_misfit(&before, &patch),
        )));
    };

    if old != new
        && !is_copy
        && let Some(old) = &old
    {
        tree.remove(old);
    }
    if let Some(new) = &new {
        tree.put(new, after.replace("\n", line_end))?;
    }
    Ok(Attempt::Fits(drift(&before, &patch)))
}

/// Each hunk's line number, and the lines that it expects there.
fn expectations<'a>(
    patch: &'a diffy::Patch<'_, [u8]>,
) -> impl Iterator<Item = (usize, Vec<&'a [u8]>)> {
    patch.hunks().iter().map(|hunk| {
        let lines = hunk.lines().iter().filter_map(|line| match line {
            diffy::Line::Context(line) | diffy::Line::Delete(line) => Some(*line),
            diffy::Line::Insert(_) => None,
        });
        (hunk.old_range().start(), lines.collect::<Vec<_>>())
    })
}

fn drift(text: &[u8], patch: &diffy::Patch<'_, [u8]>) -> Drift {
    let lines: Vec<_> = text.lines_with_terminator().collect();
    let mut total = 0;
    for (start, expected) in expectations(patch) {
        let places = (0..lines.len()).filter(|at| lines[*at..].starts_with(&expected));
        let nearest = places.map(|at| start.abs_diff(at + 1)).min();
        total += nearest.unwrap_or(0);
    }
    total
}

/// Names the first hunk that fits nowhere, and the line of it that is most likely at fault.
fn first_misfit(text: &[u8], patch: &diffy::Patch<'_, [u8]>) -> String {
    let hunk = expectations(patch).find(|(_, lines)| !text.contains_str(lines.concat()));
    let (start, lines) = hunk.unwrap_or_default();
    let absent = lines.iter().find(|line| !text.contains_str(line));
    let anchor = absent.or(lines.first()).copied().unwrap_or_default();
    let anchor = anchor.trim_ascii().as_bstr();
    format!("the hunk for line {start} expects `{anchor}`")
}
