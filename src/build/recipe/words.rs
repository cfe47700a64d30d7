//! The words that ask for a variant on the command line, so that advice can be a whole command.

use super::Variant;
use super::trial::flags_of;
use crate::base::store::State;
use crate::base::types::RecipeRef;
use crate::base::types::text::{join, quote_sh};

impl Variant {
    /// Its name where the store knows it, and otherwise its recipe with every flag.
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
