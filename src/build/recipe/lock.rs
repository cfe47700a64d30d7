//! `NAME.lock`: the pins of each variant of one recipe.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Variant;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Format, State, Store, VariantState, read_versioned, write_atomically};
use crate::base::types::{FORMAT, FinishedPins, Name, Pins, RecipeRef, Selection};

const HEADING: &str = "# Written by rocbake. Keep it with the recipe; `rocbake update` moves it.\n";

/// A lock must be changed only inside [`Store::update`], which keeps other rocbakes away meanwhile.
#[derive(Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    pub variants: BTreeMap<Name, FinishedPins>,
}

impl Lock {
    /// A recipe file's lock lies beside it. A built-in recipe's or a trial's lies in the store.
    pub fn path(store: &Store, variant: &Name, recipe: &Name, selection: &Selection) -> PathBuf {
        match (&selection.trial, &selection.recipe) {
            (Some(_), _) | (_, RecipeRef::Published(_)) => store.trial_lock_path(variant),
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
        let empty = Self {
            version: FORMAT,
            variants: BTreeMap::new(),
        };
        Ok(read_versioned(path, Format::Toml)?.unwrap_or(empty))
    }

    /// What a variant's lock holds for it.
    pub fn pins_of(store: &Store, variant: &Variant) -> Result<Option<FinishedPins>> {
        Ok(Self::read(&Self::path_of(store, variant))?
            .variants
            .remove(&variant.name))
    }

    pub fn put(path: &Path, variant: &Name, pins: &FinishedPins) -> Result<()> {
        let mut lock = Self::read(path)?;
        let old = lock.variants.insert(variant.clone(), pins.clone());
        if old.as_ref() != Some(pins) {
            lock.write(path)?;
        }
        Ok(())
    }

    pub fn forget(path: &Path, variant: &Name) -> Result<()> {
        let mut lock = Self::read(path)?;
        if lock.variants.remove(variant).is_some() {
            lock.write(path)?;
        }
        Ok(())
    }

    /// The whole text of a lock that has one variant.
    pub fn text_of_one(variant: &Name, pins: &FinishedPins) -> std::io::Result<String> {
        Self {
            version: FORMAT,
            variants: [(variant.clone(), pins.clone())].into(),
        }
        .text()
    }

    fn text(&self) -> std::io::Result<String> {
        let text = toml::to_string(self).map_err(std::io::Error::other)?;
        Ok(format!("{HEADING}{text}"))
    }

    fn write(&self, path: &Path) -> std::io::Result<()> {
        write_atomically(path, self.text()?)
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

    /// The pins of `first`, then those of its siblings, the most recently resolved ahead.
    fn starting_with(mut self, first: &Name) -> Vec<Pins> {
        let own = self.variants.remove(first);
        let mut siblings: Vec<_> = self.variants.into_values().collect();
        siblings.sort_by_key(|pins| Reverse(pins.dates().max()));
        own.into_iter().chain(siblings).map(Pins::from).collect()
    }
}

impl Variant {
    /// Adds the variant to the state. A variant that is already there keeps its settings until it has a new build.
    pub fn register<'a>(&self, cx: &Context, state: &'a mut State) -> &'a mut VariantState {
        state
            .variants
            .entry(self.name.clone())
            .or_insert(VariantState {
                recipe: self.recipe_name.clone(),
                selection: self.selection.clone(),
                settings: self.settings.clone(),
                visible_devices: cx.host.visible_devices(&self.recipe.targets),
                history: Vec::new(),
                rejected: Vec::new(),
                pinned: None,
                last_published: None,
            })
    }

    /// Takes over the recipe's settings as they are now, and keeps the variant's past.
    pub fn renew<'a>(&self, cx: &Context, state: &'a mut State) -> &'a mut VariantState {
        let old = state.variants.remove(&self.name);
        let renewed = self.register(cx, state);
        if let Some(old) = old {
            renewed.history = old.history;
            renewed.rejected = old.rejected;
            renewed.pinned = old.pinned;
            renewed.last_published = old.last_published;
        }
        renewed
    }

    /// Writes the lock. The store learns of the variant too, so that `gc` can find that lock.
    pub fn pin(&self, cx: &Context, state: &mut State, pins: &FinishedPins) -> Result<()> {
        self.register(cx, state).pinned = Some(pins.clone());
        Lock::put(&Lock::path_of(&cx.store, self), &self.name, pins)
    }
}
