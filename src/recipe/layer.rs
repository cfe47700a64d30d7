//! How one layer changes what the layers before it said.

use std::path::{Path, PathBuf};

use super::schema::{self, Schema};
use super::{RecipeError, builtin, cmake_option};
use crate::document::{Document, Short, read_text};
use crate::error::{Error, Place, Result};
use crate::host::{Host, file_name};
use crate::model::{
    Check, GitRef, Invalid, Location, Patch, PatchBody, Recipe, Settings, Sha256, SourceRequest,
    ToolchainChoice, ToolchainRequest, Trial, redact,
};

/// A large pull request's diff is about a megabyte.
pub const LARGEST_PATCH: u64 = 16 << 20;

/// Where a value came from.
#[derive(Clone, serde::Serialize)]
pub struct Origin {
    pub key: String,
    pub value: String,
    pub layer: String,
    #[serde(skip)]
    pub place: Option<Place>,
}

pub struct Layer {
    pub schema: Schema,
    pub origins: Vec<Origin>,
    /// What its relative paths start from.
    base: PathBuf,
}

impl Layer {
    pub fn embedded(document: &Document) -> Result<Self> {
        let mut layer = Self::new(document, "/".as_ref())?;
        layer
            .origins
            .iter_mut()
            .for_each(|origin| origin.place = None);
        Ok(layer)
    }

    pub fn file(path: &Path) -> Result<Self> {
        Self::new(&Document::read(path)?, path.parent().unwrap_or(path))
    }

    fn new(document: &Document, base: &Path) -> Result<Self> {
        let origins = document
            .entries()
            .into_iter()
            .map(|(key, place, value)| Origin {
                key,
                value: redact(value).into_owned(),
                layer: document.name.clone(),
                place: Some(place),
            });
        Ok(Self {
            schema: document.parse()?,
            origins: origins.collect(),
            base: base.to_owned(),
        })
    }

    /// The flags of a trial, as the profile that would say the same.
    pub fn trial(trial: &Trial) -> Result<Self> {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let path = |path: &Path| quoted(&path.to_string_lossy());
        let patches = trial
            .patches
            .iter()
            .map(|patch| patch.reveal())
            .collect::<Vec<_>>();
        let lines = [
            trial
                .reference
                .as_ref()
                .map(|reference| format!("source.ref = {}", quoted(reference))),
            trial
                .repo
                .as_ref()
                .map(|repo| format!("source.repo = {}", quoted(repo.reveal()))),
            trial
                .source
                .as_deref()
                .map(|folder| format!("source.path = {}", path(folder))),
            trial.rocm.as_ref().map(|choice| match choice {
                ToolchainChoice::Version(version) => format!("toolchain.version = \"{version}\""),
                ToolchainChoice::Url(url) => format!("toolchain.url = {}", quoted(url.reveal())),
                ToolchainChoice::Path(folder) => format!("toolchain.path = {}", path(folder)),
            }),
            (!patches.is_empty()).then(|| format!("patches = {}", toml::Value::from(patches))),
        ];
        let defines = trial
            .defines
            .iter()
            .map(|(name, value)| format!("cmake.{} = {}", quoted(name), quoted(value)));
        let text = lines
            .into_iter()
            .flatten()
            .chain(defines)
            .collect::<Vec<_>>()
            .join("\n");
        Self::embedded(&Document::new("command line", &text))
    }

    fn blame(&self, error: impl Into<Error>, key: &str) -> Error {
        let error = error.into();
        let key = error.key().unwrap_or_else(|| key.to_owned());
        let origin = self
            .origins
            .iter()
            .find(|origin| origin.key.starts_with(&key));
        error.at(origin.and_then(|origin| origin.place.clone()))
    }

    pub fn apply(&self, recipe: &mut Recipe, settings: &mut Settings, host: &Host) -> Result<()> {
        let Schema {
            targets,
            rocwmma,
            rocwmma_headers,
            patches,
            toolchain,
            source,
            build,
            cmake,
            env,
            check,
            ..
        } = &self.schema;
        if let Some(targets) = targets {
            recipe.targets = targets.0.iter().flat_map(|list| list.0.clone()).collect();
        }
        recipe.rocwmma = rocwmma.unwrap_or(recipe.rocwmma);
        if let Some(headers) = rocwmma_headers {
            let headers = match headers {
                Short::Text(path) => &schema::Source {
                    path: Some(path.into()),
                    ..Default::default()
                },
                Short::Table(table) => table,
            };
            let default = SourceRequest::rocwmma();
            let headers = self.source(headers, &default, default.clone(), host);
            recipe.rocwmma_headers =
                Some(headers.map_err(|error| self.blame(error, "rocwmma_headers"))?);
        }
        for patch in &patches.0 {
            let patch = self
                .patch(patch, host)
                .map_err(|error| self.blame(error, "patches"))?;
            match recipe
                .patches
                .iter_mut()
                .find(|known| known.body == patch.body)
            {
                Some(known) => known.optional &= patch.optional,
                None => recipe.patches.push(patch),
            }
        }
        self.toolchain(toolchain, &mut recipe.toolchain, host)
            .map_err(|error| self.blame(error, "toolchain"))?;
        let source = self.source(source, &recipe.source, SourceRequest::llama_cpp(), host);
        recipe.source = source.map_err(|error| self.blame(error, "source"))?;
        recipe.cpu = build.cpu.unwrap_or(recipe.cpu);
        recipe.ui = build.ui.unwrap_or(recipe.ui);
        recipe.precompiled_headers = build
            .precompiled_headers
            .unwrap_or(recipe.precompiled_headers);
        recipe
            .hip_flags
            .extend(build.hip_flags.0.iter().flat_map(|flags| flags.0.clone()));
        for (name, value) in cmake {
            let option = cmake_option(name, &value.render(["OFF", "ON"], ";"));
            recipe
                .cmake
                .extend([option.map_err(|error| self.blame(error, &format!("cmake.{name}")))?]);
        }
        for (name, value) in env {
            let value = value.render(["0", "1"], ":");
            if value.contains('\0') {
                return Err(self.blame(
                    Invalid::new(&value, "a variable's value"),
                    &format!("env.{}", name.0),
                ));
            }
            settings.env.insert(name.0.clone(), value);
        }
        let anchor =
            |path: &Option<PathBuf>| path.as_ref().map(|path| host.anchor(&self.base, path));
        let check = Check {
            model: anchor(&check.model),
            text: anchor(&check.text),
            ..check.clone()
        };
        settings.check = check.over(std::mem::take(&mut settings.check));
        Ok(())
    }

    fn toolchain(
        &self,
        layer: &schema::Toolchain,
        request: &mut ToolchainRequest,
        host: &Host,
    ) -> Result<()> {
        let anchor = |location: &Location| host.anchor_location(&self.base, location.clone());
        let choice = match (&layer.version, &layer.url, &layer.path) {
            (None, None, None) => None,
            (Some(version), None, None) => Some(ToolchainChoice::Version(version.clone())),
            (None, Some(url), None) => Some(ToolchainChoice::Url(anchor(url))),
            (None, None, Some(path)) => Some(ToolchainChoice::Path(host.anchor(&self.base, path))),
            (_, url, _) => {
                let key = if url.is_some() {
                    "toolchain.url"
                } else {
                    "toolchain.path"
                };
                return Err(RecipeError::Conflict(
                    "[toolchain] takes only one of version, url and path",
                    key,
                )
                .into());
            }
        };
        // A hash belongs to the tarball that it was written for.
        if let Some(choice) = choice.filter(|choice| *choice != request.choice) {
            (request.choice, request.sha256) = (choice, None);
        }
        request.sha256 = layer.sha256.or(request.sha256);
        request.family = layer.family.clone().or(request.family.take());
        request.mirror = layer.mirror.as_ref().map(anchor).or(request.mirror.take());
        if request.sha256.is_some() && matches!(request.choice, ToolchainChoice::Path(_)) {
            return Err(RecipeError::Conflict(
                "sha256 pins a tarball, not an installed ROCm",
                "toolchain.sha256",
            )
            .into());
        }
        Ok(())
    }

    fn source(
        &self,
        layer: &schema::Source,
        old: &SourceRequest,
        default: SourceRequest,
        host: &Host,
    ) -> Result<SourceRequest> {
        let (repo, reference) = (&layer.repo, &layer.reference);
        match (&layer.path, old) {
            (Some(path), _) if repo.is_none() && reference.is_none() => Ok(SourceRequest::Folder {
                path: host.anchor(&self.base, path),
            }),
            (Some(_), _) => Err(RecipeError::Conflict(
                "a source is a path, or a repo and a ref",
                "source.path",
            )
            .into()),
            (None, _) if repo.is_none() && reference.is_none() => Ok(old.clone()),
            (None, SourceRequest::Folder { .. }) => {
                self.source(layer, &default, default.clone(), host)
            }
            (
                None,
                SourceRequest::Git {
                    repo: old_repo,
                    reference: old_reference,
                },
            ) => Ok(SourceRequest::Git {
                repo: host.anchor_location(&self.base, repo.as_ref().unwrap_or(old_repo).clone()),
                reference: GitRef::clone(reference.as_ref().unwrap_or(old_reference)),
            }),
        }
    }

    fn patch(&self, written: &Short<schema::Patch>, host: &Host) -> Result<Patch> {
        let conflict = |message| RecipeError::Conflict(message, "patches");
        let schema::Patch {
            name,
            sha256,
            optional,
        } = match written {
            Short::Text(name) => schema::Patch {
                name: Some(name.parse()?),
                ..Default::default()
            },
            Short::Table(table) => table.clone(),
        };
        let place = name.ok_or_else(|| conflict("a patch needs a name, a path or a url"))?;
        let Some(path) = place.as_path() else {
            // `URL#sha256=HASH` is the form that fits on a command line.
            let (url, sha256) = match place.reveal().split_once("#sha256=") {
                Some((url, hash)) => (url.parse()?, Some(hash.parse()?)),
                None => (place.clone(), sha256),
            };
            let needs_hash = "a patch from a URL needs its hash: { url = \"...\", sha256 = \"...\" }, or URL#sha256=...";
            let sha256 = sha256.ok_or_else(|| conflict(needs_hash))?;
            return Ok(Patch {
                name: url.file_name(),
                optional,
                body: PatchBody::Remote { url, sha256 },
            });
        };
        let file = host.anchor(&self.base, path);
        let text = match builtin::PATCHES.get(place.reveal()) {
            Ok(document) => document.text,
            Err(unknown) if !place.reveal().contains(['/', '.']) && !file.exists() => {
                return Err(unknown.into());
            }
            Err(_) => read_text(&file, LARGEST_PATCH)?,
        };
        if sha256
            .is_some_and(|expected| std::fs::read(&file).map(Sha256::of).ok() != Some(expected))
        {
            return Err(
                conflict("a patch's file does not have the sha256 that is given for it").into(),
            );
        }
        Ok(Patch {
            name: file_name(path).to_owned(),
            optional,
            body: PatchBody::Text { text },
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_replace_tables_merge_and_lists_append(
            layers in prop::collection::vec((any::<Option<bool>>(), 0..3usize, 0..9u8, 0..3usize), 1..6),
        ) {
            let choices = ["", "toolchain.version = '10.1'", "toolchain.path = '/opt/rocm'"];
            let (host, mut recipe) = (Host::read().unwrap(), Recipe::default());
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
            prop_assert_eq!(matches!(recipe.toolchain.choice, ToolchainChoice::Path(_)), is_installed);
        }
    }
}
