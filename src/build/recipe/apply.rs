//! How one layer changes what the layers before it said: values replace, tables merge and lists append.

use super::layer::Layer;
use super::{RecipeError, cmake_option, patches, schema};
use crate::base::context::anchor_check;
use crate::base::document::Short;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::types::{
    GitRef, Location, PatchSetRequest, Recipe, SetFolder, Settings, SourceRequest, ToolchainChoice,
    ToolchainRequest,
};

impl Layer {
    pub fn apply(&self, recipe: &mut Recipe, settings: &mut Settings, host: &Host) -> Result<()> {
        if let Some(targets) = &self.schema.targets {
            recipe.targets = targets.0.iter().flat_map(|list| list.0.clone()).collect();
        }
        self.apply_rocwmma(recipe, host)
            .map_err(|error| self.locate(error, "rocwmma_headers"))?;
        self.apply_patches(recipe, host)
            .map_err(|error| self.locate(error, "patches"))?;
        if let Some(request) = &mut recipe.toolchain {
            self.apply_toolchain(request, host)
                .map_err(|error| self.locate(error, "toolchain"))?;
        }
        self.apply_source(recipe, host)
            .map_err(|error| self.locate(error, "source"))?;
        self.apply_patch_set(recipe, host)
            .map_err(|error| self.locate(error, "source.patch_set"))?;
        self.apply_build(recipe);
        self.apply_cmake(recipe)?;
        self.apply_settings(settings, host)
    }

    pub fn apply_settings(&self, settings: &mut Settings, host: &Host) -> Result<()> {
        self.apply_env(settings)?;
        self.apply_check(settings, host);
        Ok(())
    }

    fn apply_rocwmma(&self, recipe: &mut Recipe, host: &Host) -> Result<()> {
        recipe.rocwmma = self.schema.rocwmma.unwrap_or(recipe.rocwmma);
        let written = match &self.schema.rocwmma_headers {
            Some(Short::Text(path)) => &schema::Source {
                path: Some(path.into()),
                ..Default::default()
            },
            Some(Short::Table(table)) => table,
            None => return Ok(()),
        };
        if written.patch_set.is_some() {
            return Err(conflict(
                "patch_set belongs under [source]",
                "rocwmma_headers",
            ));
        }
        let default = SourceRequest::rocwmma();
        recipe.rocwmma_headers = Some(self.source(written, &default, &default, host)?);
        Ok(())
    }

    fn apply_patches(&self, recipe: &mut Recipe, host: &Host) -> Result<()> {
        let mut all = Vec::new();
        for written in &self.schema.patches.0 {
            all.extend(patches::read(written, &self.base, host)?);
        }
        for patch in all {
            match recipe
                .patches
                .iter_mut()
                .find(|known| known.body == patch.body)
            {
                Some(known) => known.optional &= patch.optional,
                None => recipe.patches.push(patch),
            }
        }
        Ok(())
    }

    fn apply_toolchain(&self, request: &mut ToolchainRequest, host: &Host) -> Result<()> {
        let written = &self.schema.toolchain;
        if let Some(choice) = self.toolchain_choice(host)?
            && choice != request.choice
        {
            request.choice = choice;
            // A hash belongs to the tarball that it was written for.
            request.sha256 = None;
        }
        if let Some(sha256) = written.sha256 {
            request.sha256 = Some(sha256);
        }
        if let Some(family) = &written.family {
            request.family = Some(family.clone());
        }
        if let Some(mirror) = &written.mirror {
            request.mirror = Some(self.anchor(mirror, host));
        }
        if request.sha256.is_some() && matches!(request.choice, ToolchainChoice::Path(_)) {
            return Err(conflict(
                "sha256 pins a tarball, not an installed ROCm",
                "toolchain.sha256",
            ));
        }
        Ok(())
    }

    fn toolchain_choice(&self, host: &Host) -> Result<Option<ToolchainChoice>> {
        let only_one = "[toolchain] takes only one of version, url and path";
        let written = &self.schema.toolchain;
        let choice = match (&written.version, &written.url, &written.path) {
            (None, None, None) => return Ok(None),
            (Some(version), None, None) => ToolchainChoice::Version(version.clone()),
            (None, Some(url), None) => ToolchainChoice::Url(self.anchor(url, host)),
            (None, None, Some(path)) => ToolchainChoice::Path(host.anchor(&self.base, path)),
            (_, Some(_), _) => return Err(conflict(only_one, "toolchain.url")),
            (_, None, _) => return Err(conflict(only_one, "toolchain.path")),
        };
        Ok(Some(choice))
    }

    fn apply_source(&self, recipe: &mut Recipe, host: &Host) -> Result<()> {
        let default = SourceRequest::llama_cpp();
        recipe.source = self.source(&self.schema.source, &recipe.source, &default, host)?;
        Ok(())
    }

    /// What `written` makes of the `old` source. `default` is a git source.
    fn source(
        &self,
        written: &schema::Source,
        old: &SourceRequest,
        default: &SourceRequest,
        host: &Host,
    ) -> Result<SourceRequest> {
        let names_git = written.repo.is_some() || written.reference.is_some();
        if let Some(path) = &written.path {
            if names_git {
                return Err(conflict(
                    "a source is a path, or a repo and a ref",
                    "source.path",
                ));
            }
            return Ok(SourceRequest::Folder {
                path: host.anchor(&self.base, path),
            });
        }
        if !names_git {
            return Ok(old.clone());
        }
        match old {
            SourceRequest::Git { repo, reference } => Ok(SourceRequest::Git {
                repo: self.anchor(written.repo.as_ref().unwrap_or(repo), host),
                reference: written.reference.as_ref().unwrap_or(reference).clone(),
            }),
            // A folder has no repo or ref to keep, so whichever of the two is not written comes from the default.
            SourceRequest::Folder { .. } => self.source(written, default, default, host),
        }
    }

    /// A layer that names a repository starts a new patch set. A layer that names none changes an earlier layer's set.
    fn apply_patch_set(&self, recipe: &mut Recipe, host: &Host) -> Result<()> {
        let written = match &self.schema.source.patch_set {
            Some(Short::Text(repo)) => &schema::PatchSet {
                repo: Some(repo.parse()?),
                ..Default::default()
            },
            Some(Short::Table(table)) => table,
            None => return Ok(()),
        };
        let old = match (&written.repo, recipe.patch_set.take()) {
            (Some(repo), _) => PatchSetRequest {
                repo: self.anchor(repo, host),
                reference: GitRef::fixed("HEAD"),
                folder: SetFolder::default(),
            },
            (None, Some(earlier)) => earlier,
            (None, None) => return Err(conflict("a patch set needs a repo", "source.patch_set")),
        };
        recipe.patch_set = Some(PatchSetRequest {
            repo: old.repo,
            reference: written.reference.clone().unwrap_or(old.reference),
            folder: written.folder.clone().unwrap_or(old.folder),
        });
        Ok(())
    }

    fn apply_build(&self, recipe: &mut Recipe) {
        let written = &self.schema.build;
        recipe.cpu = written.cpu.unwrap_or(recipe.cpu);
        recipe.ui = written.ui.unwrap_or(recipe.ui);
        if let Some(wanted) = written.precompiled_headers {
            recipe.precompiled_headers = wanted;
        }
        for flags in &written.hip_flags.0 {
            recipe.hip_flags.extend_from_slice(&flags.0);
        }
    }

    fn apply_cmake(&self, recipe: &mut Recipe) -> Result<()> {
        for (name, value) in &self.schema.cmake {
            let option = cmake_option(name, &value.for_cmake());
            let (name, value) =
                option.map_err(|error| self.locate(error, &format!("cmake.{name}")))?;
            recipe.cmake.insert(name, value);
        }
        Ok(())
    }

    fn apply_env(&self, settings: &mut Settings) -> Result<()> {
        for (name, value) in &self.schema.env {
            let value = value
                .for_env()
                .map_err(|error| self.locate(error, &format!("env.{}", name.0)))?;
            settings.env.insert(name.0.clone(), value);
        }
        Ok(())
    }

    fn apply_check(&self, settings: &mut Settings, host: &Host) {
        let check = anchor_check(self.schema.check.clone(), &self.base, host);
        settings.check = check.over(std::mem::take(&mut settings.check));
    }

    fn anchor(&self, location: &Location, host: &Host) -> Location {
        host.anchor_location(&self.base, location.clone())
    }
}

fn conflict(message: &'static str, key: &'static str) -> Error {
    RecipeError::Conflict(message, key).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::document::Document;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_replace_tables_merge_and_lists_append(
            layers in prop::collection::vec((any::<Option<bool>>(), 0..3usize, 0..9u8, 0..3usize), 1..6),
        ) {
            let choices = ["", "toolchain.version = '10.1'", "toolchain.path = '/opt/rocm'"];
            let host = Host::read().unwrap();
            let mut recipe = Recipe::default();
            for (rocwmma, key, value, choice) in &layers {
                let rocwmma = rocwmma.map(|on| format!("rocwmma = {on}")).unwrap_or_default();
                let text = format!("{rocwmma}\ncmake.K{key} = {value}\nbuild.hip_flags = '-f{value}'\n{}", choices[*choice]);
                let layer = Layer::embedded(&Document::new("layer", &text)).unwrap();
                layer.apply(&mut recipe, &mut Settings::default(), &host).unwrap();
            }

            prop_assert_eq!(recipe.rocwmma, layers.iter().rev().find_map(|layer| layer.0).unwrap_or(false));
            prop_assert_eq!(recipe.hip_flags, layers.iter().map(|layer| format!("-f{}", layer.2)).collect::<Vec<_>>());
            for key in 0..3 {
                let last = layers.iter().rfind(|layer| layer.1 == key).map(|layer| layer.2.to_string());
                prop_assert_eq!(recipe.cmake.get(&format!("K{key}")), last.as_ref());
            }
            let is_installed = layers.iter().rfind(|layer| layer.3 != 0).is_some_and(|layer| layer.3 == 2);
            prop_assert_eq!(matches!(recipe.toolchain.unwrap().choice, ToolchainChoice::Path(_)), is_installed);
        }
    }
}
