//! A patch set: a git repository of numbered patches, on a commit of llama.cpp that moves with them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{GitId, GitRef, Location, Sha256, SourcePin, SourceRequest, checked_string};

checked_string!(
    /// A folder of a patch set's repository. The top one is `.`.
    SetFolder,
    "a folder inside the repository, such as `patches`",
    |text| !text.is_empty()
        && !text.starts_with('/')
        && !text.contains(char::is_control)
        && text.split('/').all(|step| step != "..")
);

impl Default for SetFolder {
    fn default() -> Self {
        Self("patches".to_owned())
    }
}

impl SetFolder {
    /// Its path as git spells it, which is empty for the top.
    pub fn in_git(&self) -> String {
        let steps = self.split('/').filter(|step| !matches!(*step, "" | "."));
        super::text::join(steps, "/")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PatchSetRequest {
    pub repo: Location,
    #[serde(rename = "ref")]
    pub reference: GitRef,
    pub folder: SetFolder,
}

impl PatchSetRequest {
    pub fn name(&self) -> String {
        name_of(&self.repo)
    }

    pub fn as_source(&self) -> SourceRequest {
        SourceRequest::Git {
            repo: self.repo.clone(),
            reference: self.reference.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PatchSetPin {
    pub folder: SetFolder,
    /// The name that the set gives to this version of itself.
    pub release: Option<String>,
    /// The commit of llama.cpp that the set says it is for.
    pub base: Option<GitRef>,
    /// The tree that the set says its patches give.
    pub result: Option<GitId>,
    /// The hash of all of its patches, in their order.
    pub patches: Sha256,
    /// The commit of the set's own repository.
    pub source: SourcePin,
}

impl PatchSetPin {
    pub fn name(&self) -> String {
        name_of(&self.source.asked.location())
    }

    /// What was asked for, unless the pin has been edited to name no git repository.
    pub fn request(&self) -> Option<PatchSetRequest> {
        let SourceRequest::Git { repo, reference } = self.source.asked.clone() else {
            return None;
        };
        Some(PatchSetRequest {
            repo,
            reference,
            folder: self.folder.clone(),
        })
    }

    pub fn version(&self) -> String {
        let commit = self.source.commit.short();
        match &self.release {
            Some(release) => format!("{release} ({commit})"),
            None => commit.to_owned(),
        }
    }
}

impl fmt::Display for PatchSetPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name(), self.version())
    }
}

/// The patch set's name, made from its repository's. This is also what `--no-patch` takes.
fn name_of(repo: &Location) -> String {
    let address = repo.to_string();
    let mut steps = address
        .split('?')
        .next()
        .unwrap_or_default()
        .rsplit(['/', ':']);
    let last = steps
        .find(|step| !matches!(*step, "" | ".git"))
        .unwrap_or_default();
    super::text::slug(last.trim_end_matches(".git"))
}
