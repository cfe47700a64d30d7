//! Unified diffs. A hunk may have moved, but its lines must match exactly.

use diffy::patch_set::{FileOperation, FilePatch, ParseOptions, PatchSet};

use super::patch::{Fit, Misfit};
use super::{PatchError, Tree};
use crate::error::Result;
use crate::model::PatchStatus;

pub fn is_diff(text: &str) -> bool {
    text.lines()
        .any(|line| line.starts_with("+++ ") || line.starts_with("diff --git "))
}

pub fn apply(name: &str, text: &str, tree: &mut Tree) -> Result<Fit> {
    let malformed = |reason: String| PatchError::Malformed {
        name: name.to_owned(),
        reason,
    };
    let text = without_signatures(text);
    let is_git = text.lines().any(|line| line.starts_with("diff --git "));
    let files = PatchSet::parse(
        &text,
        if is_git {
            ParseOptions::gitdiff()
        } else {
            ParseOptions::unidiff()
        },
    );
    let files = files
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| malformed(error.to_string()))?;
    if files.is_empty() || files.iter().any(|file| file.patch().is_binary()) {
        return Err(malformed("it changes no file, or a binary one".into()).into());
    }

    let has = |sign, heading| {
        text.lines()
            .any(|line| line.starts_with(sign) && !line.starts_with(heading))
    };
    let (adds, removes) = (has('+', "+++ "), has('-', "--- "));
    let mut patched = tree.clone();
    let forwards = apply_files(files.iter(), &mut patched, false)?;
    let backwards = apply_files(files.iter().rev(), &mut tree.clone(), true)?;
    let applies = match (forwards, backwards) {
        (Err(misfit), Err(_)) => return Ok(Err(misfit)),
        // Lines can be added again and again. A change that fits both ways has a twin elsewhere in the file.
        (Ok(forwards), Ok(backwards)) => !adds || removes && forwards < backwards,
        (forwards, _) => forwards.is_ok(),
    };
    if applies {
        *tree = patched;
    }
    Ok(Ok(if applies {
        PatchStatus::Applied
    } else {
        PatchStatus::Present
    }))
}

/// How many lines the hunks lie from where the patch says.
type Drift = usize;

fn apply_files<'a>(
    files: impl Iterator<Item = &'a FilePatch<'a, str>>,
    tree: &mut Tree,
    backwards: bool,
) -> Result<Result<Drift, Misfit>> {
    files.map(|file| apply_file(file, tree, backwards)).sum()
}

/// `git format-patch` ends each mail with `-- ` and its version, which reads like a removed line.
fn without_signatures(text: &str) -> String {
    let signature = regex::Regex::new(r"(?m)^-- ?\n\d+\.\d+.*\n*").expect("the pattern is valid");
    format!(
        "{}\n",
        signature.replace_all(text, "").trim_end_matches('\n')
    )
}

fn apply_file(
    file: &FilePatch<'_, str>,
    tree: &mut Tree,
    backwards: bool,
) -> Result<Result<Drift, Misfit>> {
    // The first step of a path is `a/`, `b/` or the like, unless the tree has that folder.
    let local = |path: &str| match path.split_once('/') {
        Some((first, rest))
            if !tree
                .paths()
                .any(|known| known.split('/').next() == Some(first)) =>
        {
            rest.to_owned()
        }
        _ => path.to_owned(),
    };
    let (mut old, mut new) = match file.operation() {
        FileOperation::Create(path) => (None, Some(local(path))),
        FileOperation::Delete(path) => (Some(local(path)), None),
        FileOperation::Modify { original, modified } => {
            let path = [local(modified), local(original)]
                .into_iter()
                .find(|path| tree.has(path));
            let path = path.unwrap_or_else(|| local(modified));
            (Some(path.clone()), Some(path))
        }
        FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
            (Some(from.to_string()), Some(to.to_string()))
        }
    };
    let Some(patch) = file.patch().as_text() else {
        return Ok(Ok(0));
    };
    let patch = if backwards {
        patch.reverse()
    } else {
        patch.clone()
    };
    if backwards {
        (old, new) = (new, old);
    }
    let name = old.clone().or(new.clone()).unwrap_or_default();
    let is_copy = file.operation().is_copy();
    if old != new && new.as_ref().is_some_and(|new| tree.has(new)) && !(is_copy && backwards) {
        return Ok(Err(Misfit {
            file: name,
            reason: "the file that it adds is there already".into(),
            is_gone: false,
        }));
    }
    let Some(before) = old
        .as_ref()
        .map_or(Ok(Some(String::new())), |old| tree.text(old))?
    else {
        return Ok(Err(Misfit::gone(&name, "there is no such file")));
    };
    // A patch's own line ends are gone by now, so a file that has CRLF keeps it by this detour.
    let line_end = if before.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let before = before.replace(line_end, "\n");
    let Ok(after) = diffy::apply(&before, &patch) else {
        return Ok(Err(Misfit::gone(&name, first_misfit(&before, &patch))));
    };
    if let Some(old) = old.filter(|old| !is_copy && Some(old) != new.as_ref()) {
        tree.remove(&old);
    }
    new.map_or(Ok(()), |new| tree.put(&new, after.replace('\n', line_end)))?;
    Ok(Ok(drift(&before, &patch)))
}

/// Each hunk's line number, and the lines that it expects there.
fn expectations<'a>(
    patch: &'a diffy::Patch<'_, str>,
) -> impl Iterator<Item = (usize, Vec<&'a str>)> {
    patch.hunks().iter().map(|hunk| {
        let lines = hunk.lines().iter().filter_map(|line| match line {
            diffy::Line::Context(line) | diffy::Line::Delete(line) => Some(*line),
            diffy::Line::Insert(_) => None,
        });
        (hunk.old_range().start(), lines.collect::<Vec<_>>())
    })
}

fn drift(text: &str, patch: &diffy::Patch<'_, str>) -> Drift {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let nearest = |(start, expected): (usize, Vec<&str>)| {
        let places = (0..lines.len()).filter(|at| lines[*at..].starts_with(&expected));
        places.map(|at| start.abs_diff(at + 1)).min()
    };
    expectations(patch).filter_map(nearest).sum()
}

fn first_misfit(text: &str, patch: &diffy::Patch<'_, str>) -> String {
    let (start, lines) = expectations(patch)
        .find(|(_, lines)| !text.contains(&lines.concat()))
        .unwrap_or_default();
    let anchor = lines
        .iter()
        .find(|line| !text.contains(**line))
        .or(lines.first())
        .map_or("", |line| line.trim());
    format!("the hunk for line {start} expects `{anchor}`")
}
