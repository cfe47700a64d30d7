//! The record that every build carries, and the inputs that make its id.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BuildId, FinishedPins, GfxTarget, GitId, Name, Patch, Recipe, Sha256};

/// All that is needed to make a build again, and to tell whether the result is the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    pub id: BuildId,
    /// The variant that first asked for it.
    pub variant: Name,
    pub created: Option<Timestamp>,
    /// It holds the text of every patch.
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
    /// The first part that does not agree with the id, if someone has edited one.
    pub fn contradiction(&self) -> Option<&'static str> {
        let Self {
            inputs,
            pins,
            recipe,
            ..
        } = self;
        let source = pins.built_source();
        let patches: Vec<_> = recipe.patches.iter().map(Patch::identity).collect();
        let page = pins.page.as_ref().and_then(|page| page.file.as_ref());
        let headers = pins.rocwmma_headers.as_ref().map(|headers| &headers.tree);
        let sdk = pins.vulkan_sdk.as_ref().and_then(|sdk| sdk.sha256);
        let agreements = [
            ("inputs", inputs.id() == self.id),
            (
                "source",
                source.commit == inputs.commit && source.tree == inputs.tree,
            ),
            (
                "ROCm",
                pins.toolchain.is_some() == inputs.toolchain.is_some()
                    && recipe.has_hip() == inputs.toolchain.is_some()
                    && pins
                        .tarball()
                        .is_none_or(|tarball| Some(tarball) == inputs.toolchain),
            ),
            ("Vulkan SDK", sdk == inputs.vulkan_sdk),
            (
                "patch set",
                pins.patch_set.as_ref().map(|set| set.patches) == inputs.patch_set,
            ),
            ("patches", patches == inputs.patches),
            ("targets", recipe.targets == inputs.targets),
            ("web page", page.map(|file| file.sha256) == inputs.page),
            (
                "rocWMMA headers",
                headers == inputs.rocwmma_headers.as_ref(),
            ),
        ];
        let (part, _) = agreements.into_iter().find(|(_, agrees)| !agrees)?;
        Some(part)
    }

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
    /// The method's version. It is raised whenever rocbake's own way of compiling changes the bytes.
    pub version: u32,
    pub toolchain: Option<Sha256>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vulkan_sdk: Option<Sha256>,
    pub tree: GitId,
    pub commit: GitId,
    pub build_number: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_set: Option<Sha256>,
    pub patches: Vec<(String, Sha256)>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub submodules: BTreeMap<String, GitId>,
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
}
