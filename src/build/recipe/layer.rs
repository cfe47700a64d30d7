//! One recipe, one profile or the flags of a trial, with a record of where each value stands.

use std::path::{Path, PathBuf};

use super::schema::Schema;
use super::trial::{TrialFlag, flags_of};
use crate::base::document::{Document, Short};
use crate::base::error::{Error, Place, Result};
use crate::base::types::{
    Check, GitRef, Location, ToolchainChoice, Trial, Value, holds_a_secret, redact, redact_urls,
    shown_line,
};

/// The name of the layer that flags make.
pub const COMMAND_LINE: &str = "command line";

/// Where a value came from.
#[derive(Clone, serde::Serialize)]
pub struct Origin {
    pub key: String,
    pub value: String,
    pub layer: String,
    #[serde(skip)]
    pub place: Option<Place>,
}

impl Origin {
    /// The form to show.
    pub fn without_secrets(&self) -> Self {
        let value = match self.key.split_once('.') {
            Some(("env", name)) if holds_a_secret(name, &self.value) => r#""""#.to_owned(),
            Some(("check", key)) if Check::SHELL_LINES.contains(&key) => {
                shown_line(self.value.trim_matches(['"', '\'']))
            }
            _ => redact(&self.value).into_owned(),
        };
        Self {
            value,
            ..self.clone()
        }
    }
}

pub struct Layer {
    pub schema: Schema,
    pub origins: Vec<Origin>,
    /// What its relative paths start from.
    pub base: PathBuf,
}

impl Layer {
    /// A built-in layer. Errors do not point into it, since the user cannot edit it.
    pub fn embedded(document: &Document) -> Result<Self> {
        let mut layer = Self::new(document, "/".as_ref())?;
        for origin in &mut layer.origins {
            origin.place = None;
        }
        Ok(layer)
    }

    pub fn file(path: &Path) -> Result<Self> {
        Self::new(&Document::read(path)?, path.parent().unwrap_or(path))
    }

    fn new(document: &Document, base: &Path) -> Result<Self> {
        let origins = document.entries().into_iter().map(|entry| Origin {
            key: entry.key,
            value: redact_urls(entry.value).into_owned(),
            layer: document.name.clone(),
            place: Some(entry.place),
        });
        Ok(Self {
            schema: document.parse()?,
            origins: origins.collect(),
            base: base.to_owned(),
        })
    }

    /// The flags of a trial, as the profile that would say the same.
    pub fn trial(trial: &Trial) -> Self {
        let mut layer = Self {
            schema: Schema::default(),
            origins: Vec::new(),
            base: "/".into(),
        };
        for flag in flags_of(trial) {
            layer.set_flag(&flag);
        }
        // The recipe's ref belongs to the recipe's repository, so `--repo` does not inherit it.
        if trial.repo.is_some() && trial.reference.is_none() {
            layer.set_flag(&TrialFlag::Ref(&GitRef::fixed("HEAD")));
        }
        // A recipe has one key for all of its patches.
        if !trial.patches.is_empty() {
            let names: Vec<_> = trial.patches.iter().map(Location::reveal).collect();
            layer.note_flag("patches", names);
        }
        // Sort by key, which is also the order of a file's origins.
        layer.origins.sort_by(|a, b| a.key.cmp(&b.key));
        layer
    }

    fn set_flag(&mut self, flag: &TrialFlag<'_>) {
        match *flag {
            TrialFlag::Repo(repo) => {
                self.schema.source.repo = Some(repo.clone());
                self.note_flag("source.repo", repo.reveal());
            }
            TrialFlag::Ref(reference) => {
                self.schema.source.reference = Some(reference.clone());
                self.note_flag("source.ref", reference.to_string());
            }
            TrialFlag::Source(folder) => {
                self.schema.source.path = Some(folder.to_owned());
                self.note_flag("source.path", folder.display().to_string());
            }
            TrialFlag::Rocm(ToolchainChoice::Version(version)) => {
                self.schema.toolchain.version = Some(version.clone());
                self.note_flag("toolchain.version", version.to_string());
            }
            TrialFlag::Rocm(ToolchainChoice::Url(url)) => {
                self.schema.toolchain.url = Some(url.clone());
                self.note_flag("toolchain.url", url.reveal());
            }
            TrialFlag::Rocm(ToolchainChoice::Path(folder)) => {
                self.schema.toolchain.path = Some(folder.clone());
                self.note_flag("toolchain.path", folder.display().to_string());
            }
            TrialFlag::PatchSet(repo) => {
                self.schema.source.patch_set = Some(Short::Text(repo.reveal().to_owned()));
                self.note_flag("source.patch_set", repo.reveal());
            }
            TrialFlag::Patch(patch) => {
                let name = patch.reveal().to_owned();
                self.schema.patches.0.push(Short::Text(name));
            }
            // A layer can only add patches, so `load` takes this one out.
            TrialFlag::NoPatch(_) => {}
            TrialFlag::Define { name, value } => {
                let text = Value::Text(value.to_owned());
                self.schema.cmake.insert(name.to_owned(), text);
                self.note_flag(&format!("cmake.{name}"), value);
            }
        }
    }

    /// Records a flag's value the way that a recipe would spell it.
    fn note_flag(&mut self, key: &str, value: impl Into<toml::Value>) {
        self.origins.push(Origin {
            key: key.to_owned(),
            value: redact(&value.into().to_string()).into_owned(),
            layer: COMMAND_LINE.to_owned(),
            place: None,
        });
    }

    /// Points an error at the line of its own key, or else at that of `key`.
    pub fn locate(&self, error: impl Into<Error>, key: &str) -> Error {
        let error = error.into();
        let key = error.key().unwrap_or_else(|| key.to_owned());
        let origin = self
            .origins
            .iter()
            .find(|origin| origin.key.starts_with(&key));
        error.at(origin.and_then(|origin| origin.place.clone()))
    }
}
