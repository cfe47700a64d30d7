//! From what the user typed to a [`Variant`]: recipes, profiles and flags, layer upon layer.

mod apply;
mod backends;
pub mod builtin;
mod defaults;
mod followed;
mod layer;
mod load;
mod lock;
mod names;
mod order;
pub mod patches;
mod schema;
mod select;
mod trial;
mod values;
mod words;

use std::path::PathBuf;

pub use layer::Origin;
use load::load;
pub use load::settings_of;
pub use lock::Lock;
pub use names::name_of_file;
pub use patches::LARGEST_PATCH;
pub use select::VariantRequest;
pub use values::{Flags, cmake_option};

use crate::base::error::{Blame, Error, Problem};
use crate::base::types::{GfxTarget, Name, Recipe, Selection, Settings, SourceRequest};

/// A recipe with its profiles and flags applied.
pub struct Variant {
    pub name: Name,
    pub recipe_name: Name,
    /// For a trial, the variant that it is a trial of.
    pub parent: Option<Name>,
    pub selection: Selection,
    pub recipe: Recipe,
    pub settings: Settings,
    /// Every value that a layer set, earliest first.
    pub origins: Vec<Origin>,
    /// The requested GPUs that ROCm does not serve.
    pub unserved: Vec<GfxTarget>,
}

impl Variant {
    pub fn is_a_fork_without_a_ref(&self) -> bool {
        let SourceRequest::Git { repo, .. } = &self.recipe.source else {
            return false;
        };
        let has_ref = self.origins.iter().any(|origin| origin.key == "source.ref");
        !has_ref && !SourceRequest::is_upstream(repo)
    }

    /// Points an error at the line that caused it, where a file that the user wrote holds that line.
    pub fn locate(&self, error: Error) -> Error {
        let origin = error
            .key()
            .and_then(|key| self.origins.iter().rfind(|origin| origin.key == key));
        error.at(origin.and_then(|origin| origin.place.clone()))
    }
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RecipeError {
    #[error("there is no {kind} `{name}`")]
    #[diagnostic(help("{hint}"))]
    Unknown {
        kind: &'static str,
        name: String,
        hint: String,
    },

    #[error("no AMD GPU was found, so rocbake does not know what to build for")]
    #[diagnostic(help(
        "name one, as in `rocbake build --target gfx1151` or `--target \"RX 6700 XT\"`; \
         if this machine has one, `rocbake doctor` says why it is not seen"
    ))]
    NoGpu,

    #[error("this is a build without HIP, so it has no ROCm")]
    #[diagnostic(help("`-p hip` builds with HIP"))]
    NoRocm,

    #[error("the name `{name}` already belongs to {}", owner.display())]
    #[diagnostic(help("give one of the two recipes a line such as `name = \"{name}-2\"`"))]
    NameTaken { name: Name, owner: PathBuf },

    #[error("the name `{0}` belongs to a variant that this machine follows")]
    #[diagnostic(help("give the recipe a line such as `name = \"{0}-2\"`"))]
    NameFollowed(Name),

    #[error("`{0}` is the name of a variant, so a trial cannot take it")]
    #[diagnostic(help("choose another name for --as"))]
    NotATrial(Name),

    #[error("--as names a trial, and nothing here makes one")]
    #[diagnostic(help("add --ref, --repo, --source, --rocm, --patch, --no-patch or -D"))]
    NothingToTry,

    #[error("{0}")]
    #[diagnostic(help("docs/reference/recipe.md describes each key"))]
    Conflict(&'static str, &'static str),

    #[error("{} already exists", .0.display())]
    #[diagnostic(help("edit it, or give another file name"))]
    Exists(PathBuf),
}

impl Problem for RecipeError {
    fn blame(&self) -> Blame {
        Blame::Usage
    }

    fn key(&self) -> Option<String> {
        match self {
            Self::Conflict(_, key) => Some((*key).to_owned()),
            Self::Unknown { kind: "patch", .. } => Some("patches".into()),
            _ => None,
        }
    }
}
