//! The stable paths, `current` and `variants/NAME`, and the .env file beside each. They are derived from the state.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::{
    Build, BuildVariables, State, Store, VariantState, remove, replace_link, write_atomically,
    write_privately,
};
use crate::base::types::{BuildId, Name, text};

impl Store {
    pub fn env_file(link: &Path) -> PathBuf {
        link.with_added_extension("env")
    }

    /// Writes each .env file before its link, so that whoever follows a new link finds its variables.
    pub(super) fn write_links(&self, state: &State) -> io::Result<()> {
        for (name, variant) in &state.variants {
            if let Some(head) = variant.head() {
                let link = self.variant_path(name);
                self.write_env_file(&link, &head.id, variant, &state.settings(name).env)?;
                replace_link(&link, &Path::new("../builds").join(&*head.id))?;
            }
        }
        if let Some(current) = &state.current {
            let link = self.current_path();
            if let Some(variant) = state.variants.get(&current.variant) {
                self.write_env_file(
                    &link,
                    &current.id,
                    variant,
                    &state.settings(&current.variant).env,
                )?;
            }
            replace_link(&link, &Path::new("builds").join(&*current.id))?;
        }
        Ok(())
    }

    pub fn remove_link(&self, name: &Name) -> io::Result<()> {
        let link = self.variant_path(name);
        remove(&Self::env_file(&link))?;
        remove(&link)
    }

    fn write_env_file(
        &self,
        link: &Path,
        id: &BuildId,
        variant: &VariantState,
        env: &BTreeMap<String, String>,
    ) -> io::Result<()> {
        // A build that is gone or damaged must not stop the others from being linked.
        let build = Build::open(&self.build_path(id)).ok().flatten();
        let mut variables = env.clone();
        if build.as_ref().is_none_or(|build| build.rocm().is_some()) {
            let with_rocm = BuildVariables {
                rocm: &link.join("rocm"),
                comgr_cache: build.and_then(|build| self.comgr_cache_path(&build)),
                visible_devices: variant
                    .visible_devices
                    .as_deref()
                    .filter(|_| !super::recipe_picks_devices(env)),
                recipe_env: env,
            };
            variables = with_rocm.into_map();
        }
        let lines = text::env_file(&variables);
        if env.is_empty() {
            return write_atomically(&Self::env_file(link), lines);
        }
        write_privately(&Self::env_file(link), lines)
    }
}
