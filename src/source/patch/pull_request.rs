//! Turns a pull request into a patch that fits the source, by merging its own changes into each file.

use bstr::ByteSlice;

use super::error::{Misfit, PatchError};
use crate::context::Context;
use crate::error::Result;
use crate::source::{Fetch, Repository, Tree};
use crate::types::{GitId, GitRef, PullPin, SourcePin};

/// With this much context, a hunk cannot be taken for another place in its file.
const CONTEXT_LINES: usize = 25;

impl Repository<'_> {
    /// `earlier` are those that are applied before it. One that is stacked on them brings only what it adds.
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

    /// The main branch as it was before `head` was merged into it. Where no merge commit shows that, there is none.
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
    cx: &Context,
    repository: &Repository<'_>,
    pin: &PullPin,
    source: &SourcePin,
    tree: &Tree,
) -> Result<String> {
    let name = format!("pr/{}", pin.number);
    repository.require_commit(&pin.head, &name.parse()?)?;
    let base = Tree::at(repository, &pin.base)?;
    let head = Tree::at(repository, &pin.head)?;
    let mut diff = String::new();
    for path in base.paths_that_differ_in(&head) {
        let versions = [base.bytes(path)?, tree.bytes(path)?, head.bytes(path)?];
        let Some([old, ours, theirs]) = as_text(versions) else {
            cx.progress.warn(format!(
                "{name} changes {path}, which is not text, so that change is left out"
            ));
            continue;
        };
        match merge(old, ours.clone(), theirs) {
            Merged::Text(text) => diff += &diff_of_file(path, ours.as_deref(), Some(&text)),
            Merged::Deleted => diff += &diff_of_file(path, ours.as_deref(), None),
            // Later commits have changed what it brought.
            Merged::Conflict if repository.is_merged(pin, source) => return Ok(String::new()),
            Merged::Conflict => {
                let misfit = Misfit::clash(
                    path,
                    "the source, or a patch before it, has changed the same lines",
                );
                return Err(PatchError::Misfit { name, misfit }.into());
            }
        }
    }
    Ok(diff)
}

/// A file that is not there is `None`. A diff keeps a file's line ends by itself, so they are made alike here.
fn as_text(versions: [Option<Vec<u8>>; 3]) -> Option<[Option<String>; 3]> {
    let is_text = |bytes: &Vec<u8>| bytes.is_utf8() && !bytes.contains(&0);
    if !versions.iter().flatten().all(is_text) {
        return None;
    }
    Some(versions.map(|file| file.map(|bytes| bytes.to_str_lossy().replace("\r\n", "\n"))))
}

/// What becomes of one file when the request is merged.
enum Merged {
    Text(String),
    Deleted,
    Conflict,
}

fn merge(old: Option<String>, ours: Option<String>, theirs: Option<String>) -> Merged {
    if ours == old || ours == theirs {
        return theirs.map_or(Merged::Deleted, Merged::Text);
    }
    let (Some(old), Some(ours), Some(theirs)) = (old, ours, theirs) else {
        return Merged::Conflict;
    };
    diffy::merge(&old, &ours, &theirs).map_or(Merged::Conflict, Merged::Text)
}

fn diff_of_file(path: &str, old: Option<&str>, new: Option<&str>) -> String {
    if old == new {
        return String::new();
    }
    let name = |side, file: Option<&str>| {
        file.map_or("/dev/null".to_owned(), |_| format!("{side}/{path}"))
    };
    // A diff of this kind cannot hold a file without lines.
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
