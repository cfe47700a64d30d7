//! The words that ask for a variant on the command line, so that advice can be a whole command.

use super::Variant;
use super::trial::flags_of;
use crate::base::store::State;
use crate::base::types::text::{join, quote_sh};
use crate::base::types::{Pins, RecipeRef};

impl Variant {
    /// A note that the recipe fixes these versions, and how to follow new ones again. `None` if it fixes none, or the
    /// variant comes from a publisher.
    pub fn note_on_being_pinned(&self, pins: &Pins) -> Option<String> {
        if self.selection.publisher().is_some() {
            return None;
        }
        let fixed = pins.fixed_versions()?;
        let way_out = match &self.parent {
            Some(parent) => format!("to follow new versions again, run: rocbake build {parent}"),
            None => "to follow new versions again, take that version out of its recipe".to_owned(),
        };
        Some(format!("{} is pinned to {fixed}; {way_out}", self.name))
    }

    /// What to type to ask for this variant: its name if the store knows it, and otherwise its recipe with every flag.
    pub fn words(&self, state: &State) -> String {
        let selection = &self.selection;
        if state
            .variants
            .get(&self.name)
            .is_some_and(|known| known.selection == *selection)
        {
            return self.name.to_string();
        }
        let mut words = vec![match &selection.recipe {
            RecipeRef::Builtin(name) => name.clone(),
            RecipeRef::File(path) => path.display().to_string(),
            RecipeRef::Published(_) => self.name.to_string(),
        }];
        for profile in &selection.profiles {
            words.extend(["-p".into(), profile.clone()]);
        }
        for target in &selection.targets {
            words.extend(["--target".into(), target.to_string()]);
        }
        for flag in selection.trial.iter().flat_map(flags_of) {
            let (flag, value) = flag.as_typed();
            words.extend([flag.into(), value]);
        }
        join(words.iter().map(|word| quote_sh(word)), " ")
    }
}
