//! The record that every build carries, and the inputs that make its id.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BuildId, FinishedPins, GfxTarget, GitId, Name, Recipe, Sha256};

/// All that is needed to make a build again, and to tell whether the result is the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    pub id: BuildId,
    /// The variant that first asked for it.
    pub variant: Name,
    pub created: Option<Timestamp>,
    /// With the text of every patch.
    pub recipe: Recipe,
    pub pins: FinishedPins,
    pub patches: Vec<PatchOutcome>,
    pub inputs: Inputs,
    pub tools: BTreeMap<String, String>,
    /// Each file under `bin/`: its hash, or `-> target` for a link.
    pub files: BTreeMap<String, String>,
    /// Set where the recipe asked for llama-server's web page, and the build has none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_page: bool,
}

impl Manifest {
    pub fn has_page(&self) -> bool {
        // A manifest from before `lacks_page` shows it only in its pins.
        self.recipe.ui
            && !self.lacks_page
            && self
                .pins
                .page
                .as_ref()
                .is_none_or(|page| page.file.is_some())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PatchOutcome {
    pub name: String,
    pub status: PatchStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchStatus {
    Applied,
    Present,
    NotNeeded,
}

impl fmt::Display for PatchOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            PatchStatus::Applied => "applied",
            PatchStatus::Present => "present",
            PatchStatus::NotNeeded => "not-needed",
        };
        write!(f, "{} ({status})", self.name)
    }
}

/// All that decides a build's bytes. Paths in it are symbolic.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inputs {
    /// Raised whenever rocbake's own way of compiling changes the bytes.
    pub version: u32,
    pub toolchain: Sha256,
    pub tree: GitId,
    pub commit: GitId,
    pub build_number: u64,
    pub patches: Vec<(String, Sha256)>,
    pub page: Option<Sha256>,
    pub rocwmma_headers: Option<GitId>,
    pub targets: Vec<GfxTarget>,
    pub precompiled_headers: bool,
    pub options: BTreeMap<String, String>,
    /// The host's compiler, linker and libraries, and its CPU for a native build.
    pub host: BTreeMap<String, String>,
}

impl Inputs {
    pub fn id(&self) -> BuildId {
        Sha256::of_value(self).into()
    }

    /// One line for each input in which `other` differs, as `name: mine -> theirs`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let (mine, theirs) = (self.flatten(), other.flatten());
        let names: std::collections::BTreeSet<_> = mine.keys().chain(theirs.keys()).collect();
        let differing = names
            .into_iter()
            .filter(|name| mine.get(*name) != theirs.get(*name));
        let show = |value: Option<&String>| value.map_or("none", String::as_str).to_owned();
        differing
            .map(|name| {
                format!(
                    "{name}: {} -> {}",
                    show(mine.get(name)),
                    show(theirs.get(name))
                )
            })
            .collect()
    }

    fn flatten(&self) -> BTreeMap<String, String> {
        let plain = [
            ("rocbake's method", Some(self.version.to_string())),
            ("toolchain", Some(self.toolchain.prefix())),
            ("source tree", Some(self.tree.short().to_owned())),
            ("commit", Some(self.commit.short().to_owned())),
            ("build number", Some(self.build_number.to_string())),
            ("web page", self.page.map(|page| page.prefix())),
            (
                "rocWMMA headers",
                self.rocwmma_headers
                    .as_ref()
                    .map(|tree| tree.short().to_owned()),
            ),
            ("targets", Some(super::text::join(&self.targets, " "))),
            (
                "precompiled headers",
                Some(self.precompiled_headers.to_string()),
            ),
        ];
        let plain = plain
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let patches = self
            .patches
            .iter()
            .map(|(name, hash)| (format!("patch {name}"), hash.prefix()));
        let host = self
            .host
            .iter()
            .map(|(name, value)| (format!("host {name}"), value.clone()));
        plain
            .chain(patches)
            .chain(host)
            .chain(self.options.clone())
            .collect()
    }
}
