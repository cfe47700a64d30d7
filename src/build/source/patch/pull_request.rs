//! Turns a pull request into a patch that fits the source, by merging its own changes into each file.

use bstr::ByteSlice;
use indicatif::HumanBytes;

use super::error::{Misfit, PatchError};
use crate::base::error::Result;
use crate::base::types::{GitId, GitRef, PullPin, SourcePin};
use crate::build::recipe::LARGEST_PATCH;
use crate::build::source::{Fetch, Kind, Repository, Tree};

/// With this much context, a hunk cannot be taken for another place in its file.
const CONTEXT_LINES: usize = 25;

impl Repository<'_> {
    /// `earlier` are the pull requests applied before this one. If it is stacked on them, only its own commits count.
    pub fn pin_pull_request(
        &self,
        number: u64,
        earlier: &[PullPin],
        source: &GitId,
    ) -> Result<PullPin> {
        let head = self
            .pin(&format!("pr/{number}").parse()?, Fetch::Always)?
            .commit;
        let main = self.pin(&GitRef::fixed("HEAD"), Fetch::Always)?.commit;
        let main = self
            .before_merging(&head, &main)?
            .unwrap_or_else(|| source.clone());
        let mut question = vec!["merge-base", &head, &main];
        question.extend(earlier.iter().map(|pin| &*pin.head));
        let base = self.git.run(&question)?.parse()?;
        Ok(PullPin {
            number,
            repo: self.repo.clone(),
            base,
            head,
        })
    }

    /// The main branch as it was before `head` was merged into it. `None` if `head` was merged without a merge commit.
    fn before_merging(&self, head: &GitId, main: &GitId) -> Result<Option<GitId>> {
        if !self.is_ancestor(head, main) {
            return Ok(Some(main.clone()));
        }
        let listing = self.git.run(&[
            "rev-list",
            "--reverse",
            "--ancestry-path",
            "--merges",
            "--parents",
            &format!("{head}..{main}"),
        ])?;
        let first_parents = listing
            .lines()
            .filter_map(|line| line.split(' ').nth(1)?.parse().ok());
        Ok(first_parents
            .into_iter()
            .find(|parent| !self.is_ancestor(head, parent)))
    }

    fn binary_diff(&self, pin: &PullPin, path: &str) -> Result<String> {
        let mut command = self.git.command([
            "--literal-pathspecs",
            "-c",
            "core.attributesFile=/dev/stdin",
            "diff-tree",
            "--binary",
            &pin.base,
            &pin.head,
            "--",
            path,
        ]);
        // With this attribute, text in another encoding counts as binary too, and so keeps its bytes.
        let diff = self.git.output(&mut command, b"* -diff\n")?;
        Ok(String::from_utf8(diff).map_err(std::io::Error::other)?)
    }

    /// Whether the source has the request's commits, or the one commit that GitHub squashes them into.
    fn is_merged(&self, pin: &PullPin, source: &SourcePin) -> bool {
        let subjects = self.git.run(&[
            "log",
            "--format=%s",
            &format!("{}..{}", pin.base, source.commit),
        ]);
        let mark = format!("(#{})", pin.number);
        self.is_ancestor(&pin.head, &source.commit)
            || subjects.is_ok_and(|subjects| subjects.lines().any(|line| line.ends_with(&mark)))
    }
}

/// The diff that takes `tree` to what it is with the request merged. It is empty if the source has that already.
pub fn diff(
    repository: &Repository<'_>,
    pin: &PullPin,
    source: &SourcePin,
    tree: &Tree,
) -> Result<String> {
    let name = format!("pr/{}", pin.number);
    repository.require_commit(&pin.head, &name.parse()?)?;
    let base = Tree::at(repository, &pin.base)?;
    let head = Tree::at(repository, &pin.head)?;
    let not_a_patch = |what| PatchError::NotAPatch {
        name: name.clone(),
        what,
    };
    if let Some(path) = base.submodule_that_differs_in(&head)
        && !repository.is_merged(pin, source)
    {
        return Err(not_a_patch(format!("the submodule {path}")).into());
    }

    let mut changes = Vec::new();
    for path in base.paths_that_differ_in(&head) {
        let [old, ours, theirs] = [base.bytes(path)?, tree.bytes(path)?, head.bytes(path)?];
        if ours == theirs {
            continue;
        }
        if [&base, &head]
            .iter()
            .any(|it| it.kind(path) == Some(Kind::Link))
        {
            return Err(not_a_patch(format!("the link {path}")).into());
        }
        let is_untouched = ours == old;
        let change = match as_text([old, ours, theirs]) {
            Some([old, ours, theirs]) => merge(path, old, ours, theirs),
            None if is_untouched => Some(FileChange::Binary(repository.binary_diff(pin, path)?)),
            None => None,
        };
        match change {
            Some(change) => changes.push(change),
            // The request is merged already, and later commits have changed the same lines.
            None if repository.is_merged(pin, source) => return Ok(String::new()),
            None => {
                let reason = "the source, or a patch before it, has changed the same lines";
                let misfit = Misfit::clash(path, reason);
                return Err(PatchError::Misfit { name, misfit }.into());
            }
        }
    }
    let diff = joined(&changes);
    if diff.len() as u64 > LARGEST_PATCH {
        return Err(not_a_patch(format!("more than {}", HumanBytes(LARGEST_PATCH))).into());
    }
    Ok(diff)
}

/// What the request does to one file of the source.
enum FileChange<'a> {
    /// A file that is not there is `None`.
    Text {
        path: &'a str,
        old: Option<String>,
        new: Option<String>,
    },
    /// The diff in git's own form.
    Binary(String),
}

/// Joins the changes into one diff. A binary file needs git's format, and then every file needs git's heading.
fn joined(changes: &[FileChange<'_>]) -> String {
    let needs_headings = changes.iter().any(|it| matches!(it, FileChange::Binary(_)));
    let mut diff = String::new();
    for change in changes {
        match change {
            FileChange::Binary(text) => diff += text,
            FileChange::Text { old, new, .. } if old == new => {}
            FileChange::Text { path, old, new } => {
                if needs_headings {
                    diff += &format!("diff --git a/{path} b/{path}\n");
                }
                diff += &diff_of_file(path, old.as_deref(), new.as_deref());
            }
        }
    }
    diff
}

/// The three versions as text with LF line ends, since applying a diff keeps a file's own. `None` if any is binary. An
/// inner `None` is a file that does not exist.
fn as_text(versions: [Option<Vec<u8>>; 3]) -> Option<[Option<String>; 3]> {
    let is_text = |bytes: &Vec<u8>| bytes.is_utf8() && !bytes.contains(&0);
    if !versions.iter().flatten().all(is_text) {
        return None;
    }
    Some(versions.map(|file| file.map(|bytes| bytes.to_str_lossy().replace("\r\n", "\n"))))
}

/// Merges the request's change into one file. `None` if the two sides conflict.
fn merge(
    path: &str,
    base: Option<String>,
    ours: Option<String>,
    theirs: Option<String>,
) -> Option<FileChange<'_>> {
    let new = if ours == base || ours == theirs {
        theirs
    } else {
        Some(diffy::merge(&base?, ours.as_ref()?, &theirs?).ok()?)
    };
    Some(FileChange::Text {
        path,
        old: ours,
        new,
    })
}

fn diff_of_file(path: &str, old: Option<&str>, new: Option<&str>) -> String {
    let name = |side, file: Option<&str>| {
        file.map_or("/dev/null".to_owned(), |_| format!("{side}/{path}"))
    };
    // A unified diff cannot create an empty file, so such a file gets one empty line.
    let text = |file: Option<&str>| {
        file.map_or("", |text| {
            if text.is_empty() && old.is_none() {
                "\n"
            } else {
                text
            }
        })
        .to_owned()
    };
    let mut options = diffy::DiffOptions::new();
    options
        .set_context_len(CONTEXT_LINES)
        .set_original_filename(name("a", old))
        .set_modified_filename(name("b", new));
    options.create_patch(&text(old), &text(new)).to_string()
}
