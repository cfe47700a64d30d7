//! Questions about a repository's commits.

use super::Repository;
use super::git::Git;
use crate::context::Context;
use crate::error::Result;
use crate::model::{GitId, SourcePin, SourceRequest};

impl Repository<'_> {
    /// The commits after `good` up to `bad` along the main line, oldest first.
    pub fn between(&self, good: &GitId, bad: &GitId) -> Result<Vec<GitId>> {
        let range = format!("{good}..{bad}");
        let listing = self.git.run(&[
            "rev-list",
            "--reverse",
            "--first-parent",
            "--ancestry-path",
            &range,
        ])?;
        Ok(listing.lines().map(str::parse).collect::<Result<_, _>>()?)
    }

    pub fn is_ancestor(&self, older: &GitId, newer: &GitId) -> bool {
        self.git
            .run(&["merge-base", "--is-ancestor", older, newer])
            .is_ok()
    }

    pub fn tags_at(&self, commit: &GitId) -> Result<Vec<String>> {
        let tags = self.names(&["--points-at", commit, "refs/tags"])?;
        Ok(tags.lines().map(str::to_owned).collect())
    }

    pub fn subject(&self, commit: &GitId) -> Result<String> {
        let subject = self.git.run(&["log", "-1", "--format=%s", commit])?;
        Ok(subject.replace(char::is_control, " "))
    }
}

/// The commits that led to a tree.
#[derive(Clone)]
pub struct Past {
    git: Git,
    commit: GitId,
    asked: SourceRequest,
}

impl Past {
    pub fn of(repository: &Repository<'_>, pin: &SourcePin) -> Self {
        let mut git = repository.git.clone();
        // The store has only a snapshot of a working copy.
        if let SourceRequest::Folder { path } = &pin.asked {
            git.dir = path.join(".git");
        }
        Self {
            git,
            commit: pin.commit.clone(),
            asked: pin.asked.clone(),
        }
    }

    /// Brings every version of a file here, so that [`Self::ever_held`] can tell.
    pub fn fetch(&self, cx: &Context, file: &str) -> Result<()> {
        match &self.asked {
            SourceRequest::Git { repo, .. } if !cx.http.offline => Repository::open(cx, repo)?
                .fetch_files(&["--full-history", &self.commit, "--", file]),
            _ => Ok(()),
        }
    }

    /// Whether a file has ever held a text. A plain folder or a shallow clone cannot tell.
    pub fn ever_held(&self, file: &str, text: &str) -> Option<bool> {
        if self
            .git
            .run(&["rev-parse", "--is-shallow-repository"])
            .ok()?
            == "true"
        {
            return None;
        }
        let search = [
            "log",
            "-1",
            "--format=%H",
            "--no-textconv",
            "--full-history",
            "-S",
            text,
            &self.commit,
            "--",
            file,
        ];
        Some(!self.git.run(&search).ok()?.is_empty())
    }
}
