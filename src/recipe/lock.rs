//! `NAME.lock`: the pins of each variant of one recipe.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::model::{FORMAT, Name, Pins, RecipeRef, Selection};
use crate::recipe::Variant;
use crate::store::{Format, Store, read_versioned, write_atomically};

const HEADING: &str = "# Written by rocbake. Keep it with the recipe; `rocbake update` moves it.\n";

#[derive(Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    pub variants: BTreeMap<Name, Pins>,
}

impl Lock {
    /// Beside a recipe file; in the store for a built-in recipe or a trial.
    pub fn path(store: &Store, variant: &Name, recipe: &Name, selection: &Selection) -> PathBuf {
        match (&selection.trial, &selection.recipe) {
            (Some(_), _) => store.lock_path(variant).with_extension("trial.lock"),
            (None, RecipeRef::File(path)) => path.with_extension("lock"),
            (None, RecipeRef::Builtin(_)) => store.lock_path(recipe),
        }
    }

    pub fn path_of(store: &Store, variant: &Variant) -> PathBuf {
        Self::path(
            store,
            &variant.name,
            &variant.recipe_name,
            &variant.selection,
        )
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(read_versioned(path, Format::Toml)?.unwrap_or(Self {
            version: FORMAT,
            variants: BTreeMap::new(),
        }))
    }

    pub fn record(path: &Path, variant: &Name, pins: &Pins) -> Result<()> {
        Self::change(path, |variants| {
            variants.insert(variant.clone(), pins.clone()).as_ref() != Some(pins)
        })
    }

    /// `edit` says whether it changed anything. The caller holds the lock on the store's state.
    pub fn change(path: &Path, edit: impl FnOnce(&mut BTreeMap<Name, Pins>) -> bool) -> Result<()> {
        let mut lock = Self::read(path)?;
        if edit(&mut lock.variants) {
            write_atomically(
                path,
                format!(
                    "{HEADING}{}",
                    toml::to_string(&lock).map_err(std::io::Error::other)?
                ),
            )?;
        }
        Ok(())
    }

    /// The pins of `first`, then those of its siblings, the most recently resolved ahead.
    fn starting_with(mut self, first: &Name) -> Vec<Pins> {
        let own = self.variants.remove(first);
        let mut siblings: Vec<_> = self.variants.into_values().collect();
        siblings.sort_by_key(|pins| {
            std::cmp::Reverse(pins.source.resolved.max(pins.toolchain.resolved))
        });
        own.into_iter().chain(siblings).collect()
    }

    /// The pins that a variant may start from, best first.
    pub fn known(store: &Store, variant: &Variant) -> Result<Vec<Pins>> {
        let own = Self::read(&Self::path_of(store, variant))?.starting_with(&variant.name);
        let Some(parent) = &variant.parent else {
            return Ok(own);
        };
        let selection = Selection {
            trial: None,
            ..variant.selection.clone()
        };
        let parents = Self::read(&Self::path(store, parent, &variant.recipe_name, &selection))?;
        Ok([parents.starting_with(parent), own].concat())
    }
}
