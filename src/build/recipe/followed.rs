//! A variant that another machine builds. It has no layers: its recipe is that of its newest build.

use super::{Variant, builtin, defaults};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::store::State;
use crate::base::types::{Name, Publisher, Recipe, RecipeRef, Selection, Settings};
use crate::build::published::PublicationError;

impl Variant {
    pub fn followed(host: &Host, name: Name, publisher: Publisher, recipe: Recipe) -> Self {
        let mut settings = Settings::default();
        defaults::fit_settings_to_the_machine(&mut settings, host);
        Self {
            recipe_name: name.clone(),
            name,
            parent: None,
            selection: Selection::plain(RecipeRef::Published(publisher)),
            recipe,
            settings,
            origins: Vec::new(),
            unserved: Vec::new(),
        }
    }
}

impl Publisher {
    /// The variant's name on this machine. It is the publisher's name, with `@followed` added if a local or built-in
    /// recipe has that name or could produce it.
    pub fn name_here(&self, state: &State) -> Result<Name> {
        let marked = format!("{}@followed", self.variant);
        let recipe = self.variant.split(['+', '@']).next().unwrap_or_default();
        let mut own = state
            .variants
            .values()
            .filter(|it| it.selection.publisher().is_none());
        let is_taken = builtin::RECIPES.get(recipe).is_ok() || own.any(|it| &*it.recipe == recipe);
        let is_known = state
            .variants
            .get(&self.variant)
            .is_some_and(|it| it.selection.publisher().is_some());
        if !is_known && (is_taken || state.variant(&marked).is_some()) {
            return Ok(marked.parse()?);
        }
        Ok(self.variant.clone())
    }
}

pub fn load(
    cx: &Context,
    selection: &Selection,
    publisher: &Publisher,
    state: &State,
) -> Result<Variant> {
    let name = publisher.name_here(state)?;
    // If the build is gone, the default recipe stands in until the build has been downloaded again.
    let head = state
        .head_of(&name)
        .and_then(|head| cx.store.build(&head.id, &name).ok()?);
    let recipe = head.map(|build| build.manifest.recipe).unwrap_or_default();
    let variant = Variant::followed(&cx.host, name, publisher.clone(), recipe);
    if variant.selection != *selection {
        return Err(PublicationError::NotCompiledHere(variant.name).into());
    }
    Ok(variant)
}
