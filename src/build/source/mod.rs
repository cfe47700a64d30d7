//! llama.cpp's source: git, patches, and what a tree offers.

mod blobs;
mod fetch;
mod git;
mod history;
mod options;
pub mod page;
mod partial;
mod patch;
pub mod patch_set;
mod reference;
mod repair;
mod repository;
pub mod rocwmma;
mod snapshot;
mod submodules;
mod tree;

pub use history::{Commit, Past};
pub use options::Options;
pub use repair::repair;
pub use repository::{Fetch, Repository};
pub use snapshot::Snapshots;
pub use submodules::needed_by;
pub use tree::{Kind, Tree};

use std::collections::BTreeMap;

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::types::{
    GitId, Location, Patch, PatchBody, PatchOutcome, Pins, Recipe, SourcePin, SourceRequest,
};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SourceError {
    #[error("could not fetch {repo}\n{reason}")]
    #[diagnostic(help(
        "check the address and the network; git's own settings for proxies and credentials apply"
    ))]
    Fetch { repo: Location, reason: String },

    #[error("{repo} has no `{reference}`")]
    #[diagnostic(help("{hint}"))]
    NoSuchRef {
        repo: Location,
        reference: String,
        hint: String,
    },

    #[error("commit {commit} is no longer in {repo}")]
    #[diagnostic(help("`rocbake update` moves the lock to what is there today"))]
    Vanished { repo: Location, commit: String },

    #[error(
        "the lock or manifest names commit {commit} with tree {named}, but that commit's tree is {real}"
    )]
    #[diagnostic(help("it was edited or merged by hand; `rocbake update` writes a lock anew"))]
    WrongTree {
        commit: String,
        named: String,
        real: String,
    },
    #[error("{0} is not a folder")]
    #[diagnostic(help("give the path of a working copy"))]
    NoFolder(Location),

    #[error("{0} has no CMakeLists.txt with a GGML_HIP option")]
    #[diagnostic(help("rocbake builds llama.cpp and its forks, from November 2024 on"))]
    NotLlama(String),

    #[error("git {command} failed: {reason}")]
    #[diagnostic(help("check that the disk has room, and that you can write to {folder}"))]
    Git {
        command: String,
        reason: String,
        folder: String,
    },

    #[error("the source holds the path `{0}`, which cannot be written safely")]
    #[diagnostic(help("choose another commit"))]
    UnsafePath(String),
}

impl Problem for SourceError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoSuchRef { .. } | Self::NoFolder { .. } | Self::NotLlama { .. } => Blame::Usage,
            Self::Fetch { .. } | Self::Vanished { .. } | Self::UnsafePath { .. } => Blame::Network,
            Self::Git { .. } | Self::WrongTree { .. } => Blame::Machine,
        }
    }

    fn key(&self) -> Option<String> {
        match self {
            Self::NoSuchRef { .. } => Some("source.ref".into()),
            Self::NoFolder(_) => Some("source.path".into()),
            _ => None,
        }
    }
}

/// A pinned tree with its patches applied, all in memory.
pub struct Source {
    pub tree: Tree,
    pub options: Options,
    /// Each of these holds its text, even if it came from a URL.
    pub patches: Vec<Patch>,
    pub outcomes: Vec<PatchOutcome>,
    /// The commit of each submodule that the tree has been given.
    pub submodules: BTreeMap<String, GitId>,
}

impl Source {
    /// `tree` is the pinned one, as it was listed.
    pub fn prepare(cx: &Context, recipe: &Recipe, pins: &Pins, mut tree: Tree) -> Result<Self> {
        let pin = pins.built_source();
        if let Some(set) = &pins.patch_set {
            patch_set::apply(cx, set, pin, &mut tree)?;
        }
        let submodules = submodules::add_to(cx, &mut tree, &pin.asked)?;
        let mut patches = Vec::new();
        let mut outcomes = Vec::new();
        for patch in &recipe.patches {
            let text = patch::text(cx, recipe, pins, patch, &tree)?;
            outcomes.push(patch::apply(cx, patch, &text, &mut tree, &recipe.targets)?);
            patches.push(Patch {
                body: PatchBody::Text { text },
                ..patch.clone()
            });
        }
        let options = Options::of(&tree)?;
        if !tree.has("CMakeLists.txt") || !options.reads("GGML_HIP") {
            return Err(SourceError::NotLlama(format!("{} at {pin}", pin.asked.location())).into());
        }
        Ok(Self {
            tree,
            options,
            patches,
            outcomes,
            submodules,
        })
    }
}

/// Resolves a request afresh.
pub fn pin(cx: &Context, request: &SourceRequest, fetch: Fetch) -> Result<SourcePin> {
    match request {
        SourceRequest::Git { repo, reference } => Repository::open(cx, repo)?.pin(reference, fetch),
        SourceRequest::Folder { path } => snapshot::take(cx, path),
    }
}
