//! Flattens a variant's layers into one recipe, with the files that somebody else needs to build the same.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml_edit::{Array, InlineTable, Value};

use super::Dropped;
use super::render::Setting;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{
    Invalid, Patch, PatchBody, RecipeRef, SourceRequest, ToolchainChoice, ToolchainRequest,
};
use crate::build::recipe::{self, Lock, Variant, builtin};

pub struct Export {
    pub settings: Vec<Setting>,
    /// Each file to write beside the recipe, with its text.
    pub files: Vec<(PathBuf, String)>,
}

impl Export {
    /// `path` is where the recipe will be.
    pub fn of(cx: &Context, variant: &Variant, path: &Path, takes_the_lock: bool) -> Result<Self> {
        let mut export = Self {
            settings: Vec::new(),
            files: Vec::new(),
        };
        export.copy_single_values(variant)?;
        export.add_choices(variant);
        let recipe = &variant.recipe;
        if !recipe.hip_flags.is_empty() {
            export.set("build.hip_flags", Array::from_iter(&recipe.hip_flags));
        }
        if !recipe.patches.is_empty() {
            let entries: Array = recipe
                .patches
                .iter()
                .map(|patch| export.add_patch(patch, path))
                .collect();
            export.set("patches", entries);
        }
        if takes_the_lock && let Some(pins) = Lock::pins_of(&cx.store, variant)? {
            let lock = Lock::text_of_one(&recipe::name_of_file(path)?, &pins)?;
            export.files.push((path.with_extension("lock"), lock));
        }

        let has_own_paths = variant
            .origins
            .iter()
            .any(|it| it.key.starts_with("rocwmma_headers"));
        if has_own_paths
            && matches!(&variant.selection.recipe, RecipeRef::File(old) if old.parent() != path.parent())
        {
            cx.progress.note("relative paths in `rocwmma_headers` were copied as they are, and now start from the new file");
        }
        if matches!(recipe.source, SourceRequest::Folder { .. }) {
            cx.progress
                .warn("the source is a folder of this machine's, which the recipe only names");
        }
        Ok(export)
    }

    /// Drops `[env]` and `[check]`. An export is for somebody else, and they hold this machine's keys, hooks and
    /// models.
    pub fn drop_what_is_not_built(&mut self) -> Vec<Dropped> {
        let is_for_this_machine = |setting: &mut Setting| {
            setting.key.starts_with("env.") || setting.key.starts_with("check.")
        };
        let keys = BTreeSet::from_iter(
            self.settings
                .extract_if(.., is_for_this_machine)
                .map(|setting| setting.key),
        );
        let why = "that is no part of the build, and may hold a secret";
        keys.into_iter()
            .map(|what| Dropped {
                what,
                why: why.into(),
            })
            .collect()
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.settings.push(Setting::new(key, value));
    }

    /// Copies, as written, the values that a later layer replaces and does not add to. The recipe's name is not copied.
    fn copy_single_values(&mut self, variant: &Variant) -> Result<()> {
        const COMBINED: [&str; 6] = [
            "name",
            "targets",
            "patches",
            "build.hip_flags",
            "toolchain.",
            "source.",
        ];
        for origin in &variant.origins {
            let key = &origin.key;
            if COMBINED.iter().any(|start| key.starts_with(start)) {
                continue;
            }
            let value: Value = origin.value.parse().map_err(|_| {
                Invalid::new(
                    &origin.value,
                    format!("a form that can be copied: write it as `{key} = [...]`"),
                )
            })?;
            self.set(key, value);
        }
        Ok(())
    }

    /// Writes the targets, the toolchain and the source as they were resolved, since several layers may have set them.
    fn add_choices(&mut self, variant: &Variant) {
        let is_set = |start| {
            variant
                .origins
                .iter()
                .any(|origin| origin.key.starts_with(start))
        };
        let recipe = &variant.recipe;
        if let Some(toolchain) = &recipe.toolchain {
            let targets = recipe.targets.iter().map(ToString::to_string);
            self.set("targets", Array::from_iter(targets));
            self.add_toolchain(toolchain, is_set("toolchain."));
        }
        match &recipe.source {
            SourceRequest::Folder { path } => self.set("source.path", path.display().to_string()),
            SourceRequest::Git { repo, reference } => {
                if is_set("source.repo") {
                    self.set("source.repo", repo.to_string());
                }
                let names_a_source = ["source.repo", "source.ref", "source.path"]
                    .into_iter()
                    .any(is_set);
                if names_a_source && !variant.is_a_fork_without_a_ref() {
                    self.set("source.ref", reference.to_string());
                }
            }
        }
        if let Some(set) = &recipe.patch_set {
            let keys = [
                ("repo", set.repo.to_string()),
                ("ref", set.reference.to_string()),
                ("folder", set.folder.to_string()),
            ];
            self.set("source.patch_set", InlineTable::from_iter(keys));
        }
    }

    fn add_toolchain(&mut self, toolchain: &ToolchainRequest, is_set: bool) {
        match &toolchain.choice {
            ToolchainChoice::Version(version) if is_set => {
                self.set("toolchain.version", version.to_string())
            }
            ToolchainChoice::Version(_) => {}
            ToolchainChoice::Url(url) => self.set("toolchain.url", url.to_string()),
            ToolchainChoice::Path(path) => self.set("toolchain.path", path.display().to_string()),
        }
        let details = [
            (
                "toolchain.family",
                toolchain.family.as_ref().map(ToString::to_string),
            ),
            (
                "toolchain.mirror",
                toolchain.mirror.as_ref().map(ToString::to_string),
            ),
            (
                "toolchain.sha256",
                toolchain.sha256.map(|hash| hash.to_string()),
            ),
        ];
        for (key, value) in details {
            if let Some(value) = value {
                self.set(key, value);
            }
        }
    }

    /// Returns the patch's entry for `patches`, and adds its file to the export if it needs one.
    fn add_patch(&mut self, patch: &Patch, recipe: &Path) -> Value {
        let name = &patch.name;
        let place = match &patch.body {
            PatchBody::PullRequest { .. } => name.clone(),
            PatchBody::Unpinned { url } => url.to_string(),
            PatchBody::Remote { url, sha256 } => format!("{url}#sha256={sha256}"),
            PatchBody::Text { text }
                if builtin::PATCHES
                    .get(name)
                    .is_ok_and(|own| own.text == *text) =>
            {
                name.clone()
            }
            PatchBody::Text { text } => {
                // A patch's name is part of the build's id and must not change. So a second patch of that name gets a
                // subfolder.
                let mut place = format!("patches/{name}");
                if recipe.with_file_name(&place).exists()
                    || self.files.iter().any(|(file, _)| file.ends_with(&place))
                {
                    place = format!("patches/{}/{name}", self.files.len() + 1);
                }
                self.files
                    .push((recipe.with_file_name(&place), text.clone()));
                place
            }
        };
        if !patch.optional {
            return place.into();
        }
        InlineTable::from_iter([("name", Value::from(place)), ("optional", true.into())]).into()
    }
}
