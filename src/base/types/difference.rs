//! How the inputs of two builds differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Inputs, text};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum InputKey {
    Method,
    Toolchain,
    VulkanSdk,
    SourceTree,
    Commit,
    BuildNumber,
    Targets,
    PrecompiledHeaders,
    WebPage,
    RocwmmaHeaders,
    PatchSet,
    Patch(String),
    Submodule(String),
    Host(String),
    CmakeOption(String),
}

impl fmt::Display for InputKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Method => f.write_str("rocbake's method"),
            Self::Toolchain => f.write_str("toolchain"),
            Self::VulkanSdk => f.write_str("Vulkan SDK"),
            Self::SourceTree => f.write_str("source tree"),
            Self::Commit => f.write_str("commit"),
            Self::BuildNumber => f.write_str("build number"),
            Self::Targets => f.write_str("targets"),
            Self::PrecompiledHeaders => f.write_str("precompiled headers"),
            Self::WebPage => f.write_str("web page"),
            Self::RocwmmaHeaders => f.write_str("rocWMMA headers"),
            Self::PatchSet => f.write_str("patch set"),
            Self::Patch(name) => write!(f, "patch {name}"),
            Self::Submodule(path) => write!(f, "submodule {path}"),
            Self::Host(name) => write!(f, "host {name}"),
            Self::CmakeOption(name) => f.write_str(name),
        }
    }
}

/// One input with its two values. A build that lacks the input has `None`.
pub struct Difference {
    pub key: InputKey,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let old = self.old.as_deref().unwrap_or("none");
        let new = self.new.as_deref().unwrap_or("none");
        write!(f, "{}: {old} -> {new}", self.key)
    }
}

impl Inputs {
    /// The inputs in which `other` differs, sorted by their names.
    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let mine = self.by_key();
        let theirs = other.by_key();
        let keys: BTreeSet<_> = mine.keys().chain(theirs.keys()).collect();
        let mut differences = Vec::new();
        for key in keys {
            let old = mine.get(key).cloned();
            let new = theirs.get(key).cloned();
            if old != new {
                let key = key.clone();
                differences.push(Difference { key, old, new });
            }
        }
        differences.sort_by_key(|difference| difference.key.to_string());
        differences
    }

    fn by_key(&self) -> BTreeMap<InputKey, String> {
        let mut values = BTreeMap::from([
            (InputKey::Method, self.version.to_string()),
            (InputKey::SourceTree, self.tree.short().to_owned()),
            (InputKey::Commit, self.commit.short().to_owned()),
            (InputKey::BuildNumber, self.build_number.to_string()),
            (InputKey::Targets, text::join(&self.targets, " ")),
            (
                InputKey::PrecompiledHeaders,
                self.precompiled_headers.to_string(),
            ),
        ]);
        let hashes = [
            (InputKey::Toolchain, self.toolchain),
            (InputKey::VulkanSdk, self.vulkan_sdk),
            (InputKey::WebPage, self.page),
            (InputKey::PatchSet, self.patch_set),
        ];
        for (key, hash) in hashes {
            values.extend(hash.map(|hash| (key, hash.prefix())));
        }
        if let Some(headers) = &self.rocwmma_headers {
            values.insert(InputKey::RocwmmaHeaders, headers.short().to_owned());
        }
        for (name, hash) in &self.patches {
            values.insert(InputKey::Patch(name.clone()), hash.prefix());
        }
        for (path, commit) in &self.submodules {
            values.insert(InputKey::Submodule(path.clone()), commit.short().to_owned());
        }
        for (name, value) in &self.host {
            values.insert(InputKey::Host(name.clone()), value.clone());
        }
        for (name, value) in &self.options {
            values.insert(InputKey::CmakeOption(name.clone()), value.clone());
        }
        values
    }
}
