//! The words that ask for a variant on the command line, so that advice can be a whole command.

use super::Variant;
use crate::store::State;
use crate::types::text::{join, quote_sh};
use crate::types::{RecipeRef, ToolchainChoice, Trial};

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
        }];
        for profile in &selection.profiles {
            words.extend(["-p".into(), profile.clone()]);
        }
        for target in &selection.targets {
            words.extend(["--target".into(), target.to_string()]);
        }
        for (flag, value) in selection.trial.iter().flat_map(flags_of) {
            words.extend([flag.into(), value]);
        }
        join(words.iter().map(|word| quote_sh(word)), " ")
    }
}

fn flags_of(trial: &Trial) -> Vec<(&'static str, String)> {
    let mut flags = Vec::new();
    flags.extend(trial.repo.iter().map(|repo| ("--repo", repo.to_string())));
    flags.extend(
        trial
            .reference
            .iter()
            .map(|name| ("--ref", name.to_string())),
    );
    flags.extend(
        trial
            .source
            .iter()
            .map(|path| ("--source", path.display().to_string())),
    );
    flags.extend(trial.rocm.iter().map(|rocm| ("--rocm", typed(rocm))));
    flags.extend(
        trial
            .patches
            .iter()
            .map(|patch| ("--patch", patch.to_string())),
    );
    flags.extend(
        trial
            .no_patches
            .iter()
            .map(|name| ("--no-patch", name.clone())),
    );
    flags.extend(
        trial
            .defines
            .iter()
            .map(|(name, value)| ("-D", format!("{name}={value}"))),
    );
    flags
}

fn typed(rocm: &ToolchainChoice) -> String {
    match rocm {
        ToolchainChoice::Version(version) => version.to_string(),
        ToolchainChoice::Url(url) => url.to_string(),
        ToolchainChoice::Path(path) => path.display().to_string(),
    }
}
