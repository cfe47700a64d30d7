//! Questions about a repository's commits.

use super::Repository;
use super::git::Git;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{GitId, GitRef, SourcePin, SourceRequest};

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

    /// The newest release before a commit.
    pub fn release_before(&self, commit: &GitId) -> Option<String> {
        let parent = format!("{commit}^");
        let tag = self.git.run(&[
            "describe",
            "--tags",
            "--abbrev=0",
            "--match",
            "v[0-9]*",
            &parent,
        ]);
        Some(tag.ok()?.trim().to_owned())
    }

    pub fn subject(&self, commit: &GitId) -> Result<String> {
        let subject = self.git.run(&["log", "-1", "--format=%s", commit])?;
        Ok(subject.replace(char::is_control, " "))
    }
}

/// The HIP back end is compiled from CUDA's code.
const HIPS_CODE: [&str; 2] = ["ggml/src/ggml-cuda", "ggml/src/ggml-hip"];

#[derive(serde::Serialize)]
pub struct Commit {
    pub commit: GitId,
    pub subject: String,
    pub hip: bool,
}

/// The history that led to a tree.
#[derive(Clone)]
pub struct Past {
    git: Git,
    commit: GitId,
    asked: SourceRequest,
}

impl Past {
    pub fn of(repository: &Repository<'_>, pin: &SourcePin) -> Self {
        let mut git = repository.git.clone();
        // Use the working copy's own repository, since the store has only a snapshot of it and no history.
        if let SourceRequest::Folder { path } = &pin.asked {
            git.dir = path.join(".git");
        }
        Self {
            git,
            commit: pin.commit.clone(),
            asked: pin.asked.clone(),
        }
    }

    pub(super) fn at(repository: &Repository<'_>, commit: &GitId) -> Self {
        let asked = SourceRequest::Git {
            repo: repository.repo.clone(),
            reference: GitRef::fixed("HEAD"),
        };
        Self {
            git: repository.git.clone(),
            commit: commit.clone(),
            asked,
        }
    }

    /// The commits that this has and `other` has not: those that touch HIP's code first, and each group newest first.
    pub fn beyond(&self, other: &Self) -> Result<Vec<Commit>> {
        let range = format!("{}..{}", other.commit, self.commit);
        let log = |paths: &[&str]| -> Result<String> {
            let mut command =
                self.git
                    .command(["log", "--no-merges", "--format=%H %s", &range, "--"]);
            // The two may come from different repositories.
            command.args(paths).env(
                "GIT_ALTERNATE_OBJECT_DIRECTORIES",
                other.git.dir.join("objects"),
            );
            Ok(String::from_utf8_lossy(&self.git.output(&mut command, &[])?).into_owned())
        };
        let of_hip = log(&HIPS_CODE)?;
        let mut commits = Vec::new();
        for line in log(&[])?.lines() {
            let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
            commits.push(Commit {
                commit: id.parse()?,
                subject: subject.replace(char::is_control, " "),
                hip: of_hip.contains(id),
            });
        }
        commits.sort_by_key(|commit| !commit.hip);
        Ok(commits)
    }

    /// Fetches every version of a file, so that [`Self::ever_held`] can search them.
    pub fn fetch(&self, cx: &Context, file: &str) -> Result<()> {
        match &self.asked {
            SourceRequest::Git { repo, .. } if !cx.http.offline => Repository::open(cx, repo)?
                .fetch_files(&["--full-history", &self.commit, "--", file]),
            _ => Ok(()),
        }
    }

    /// Whether a file has ever held a text. `None` for a plain folder or a shallow clone, which lack the history.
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
