//! What a caller asks of the pipeline.

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Store;
use crate::base::types::{FinishedPins, Name, Pins, Recipe, Settings};
use crate::build::published::PublicationError;
use crate::build::recipe::{Lock, Variant};

#[derive(Clone)]
pub struct BuildRequest<'a> {
    pub name: &'a Name,
    /// The variant, as it is typed after `rocbake build`.
    pub words: String,
    pub recipe: &'a Recipe,
    pub settings: &'a Settings,
    pub versions: Versions,
    /// Pins to build as they are, in place of resolving the recipe.
    pub pins: Option<Pins>,
    /// The lock that takes the pins as soon as they are finished.
    pub recorded_for: Option<Recording<'a>>,
    /// Whether to compile every file afresh, and to replace the build if the store has it.
    pub rebuilds: bool,
}

#[derive(Clone)]
pub struct Recording<'a> {
    variant: &'a Variant,
    /// What the variant's lock held when the request was made.
    found: Option<FinishedPins>,
}

/// How a recipe's requests become exact versions.
#[derive(Clone, Default)]
pub struct Versions {
    /// Earlier pins, best first. A pin is reused if it was made for the same request.
    pub known: Vec<Pins>,
    pub refresh: Refresh,
    /// Whether it is an error to have to look anything up.
    pub locked: bool,
    /// Whether a pin of the repository's newest release also answers the recipe, as for a fork with no ref.
    pub accepts_pinned_release: bool,
    /// Whether the command line names the ref. A patch set that names its own base is then an error.
    pub has_a_typed_ref: bool,
    pub cures: Cures,
}

/// Which built-in patches are added to the recipe's own.
#[derive(Clone, Default)]
pub enum Cures {
    /// Those that the given pins name, so that a build can be made again as it was.
    #[default]
    AsPinned,
    /// Those that the versions need. The choice in the variant's lock stands until its versions are updated.
    Chosen {
        in_the_lock: Option<Box<FinishedPins>>,
    },
}

/// Which of the moving versions to look up anew.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Refresh {
    pub rocm: bool,
    pub source: bool,
    pub patch_set: bool,
}

impl<'a> BuildRequest<'a> {
    /// Starts from the variant's lock, and records the result there.
    pub fn of(store: &Store, variant: &'a Variant, refresh: Refresh, locked: bool) -> Result<Self> {
        if variant.selection.publisher().is_some() {
            return Err(PublicationError::NotCompiledHere(variant.name.clone()).into());
        }
        let found = Lock::pins_of(store, variant)?;
        Ok(Self {
            name: &variant.name,
            words: variant.words(&store.state()?),
            recipe: &variant.recipe,
            settings: &variant.settings,
            versions: Versions {
                known: Lock::known(store, variant)?,
                refresh,
                locked,
                accepts_pinned_release: variant.is_a_fork_without_a_ref(),
                has_a_typed_ref: variant
                    .selection
                    .trial
                    .as_ref()
                    .is_some_and(|trial| trial.reference.is_some()),
                cures: Cures::Chosen {
                    in_the_lock: found.clone().map(Box::new),
                },
            },
            pins: None,
            recorded_for: Some(Recording { variant, found }),
            rebuilds: false,
        })
    }

    /// Writes the pins to the lock. Unless this is an update, a lock that has changed meanwhile is left alone, so that
    /// old pins do not undo another update or a rollback.
    pub(super) fn record(&self, cx: &Context, pins: &FinishedPins) -> Result<()> {
        let Some(Recording { variant, found }) = &self.recorded_for else {
            return Ok(());
        };
        let is_update = self.versions.refresh != Refresh::default();
        cx.store.update(|state| {
            if is_update || Lock::pins_of(&cx.store, variant)? == *found {
                variant.pin(cx, state, pins)?;
            }
            Ok(())
        })
    }

    /// Builds exactly these pins, and records nothing.
    pub fn pinned(name: &'a Name, recipe: &'a Recipe, settings: &'a Settings, pins: Pins) -> Self {
        Self {
            name,
            words: name.to_string(),
            recipe,
            settings,
            versions: Versions::default(),
            pins: Some(pins),
            recorded_for: None,
            rebuilds: false,
        }
    }
}

impl Refresh {
    pub const ALL_BUT_ROCM: Self = Self {
        rocm: false,
        source: true,
        patch_set: true,
    };

    /// A trial resolves afresh what its flags name.
    pub fn for_flags_of(variant: &Variant) -> Self {
        let Some(trial) = &variant.selection.trial else {
            return Self::default();
        };
        Self {
            rocm: trial.rocm.is_some(),
            source: trial.reference.is_some() || trial.repo.is_some(),
            patch_set: trial.patch_set.is_some(),
        }
    }
}
