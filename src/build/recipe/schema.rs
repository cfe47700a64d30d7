//! One recipe or profile as it is written. Every key is optional.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::values::{Flags, Targets};
use crate::base::document::{OneOrMany, Short};
use crate::base::types::{
    Backend, Check, Cpu, GitRef, Location, Name, SetFolder, Sha256, Value, VariableName,
    VersionRequest, Word,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schema {
    pub name: Option<Name>,
    pub description: Option<String>,
    pub backends: Option<OneOrMany<Backend>>,
    pub targets: Option<OneOrMany<Targets>>,
    pub rocwmma: Option<bool>,
    pub rocwmma_headers: Option<Short<Source>>,
    pub patches: OneOrMany<Short<Patch>>,
    pub toolchain: Toolchain,
    pub source: Source,
    pub build: Build,
    pub cmake: BTreeMap<String, Value>,
    pub env: BTreeMap<VariableName, Value>,
    pub check: Check,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [toolchain] table")]
pub struct Toolchain {
    pub version: Option<VersionRequest>,
    pub url: Option<Location>,
    pub path: Option<PathBuf>,
    pub family: Option<Word>,
    pub mirror: Option<Location>,
    pub sha256: Option<Sha256>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [source] table")]
pub struct Source {
    pub repo: Option<Location>,
    #[serde(rename = "ref")]
    pub reference: Option<GitRef>,
    pub path: Option<PathBuf>,
    pub patch_set: Option<Short<PatchSet>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PatchSet {
    pub repo: Option<Location>,
    #[serde(rename = "ref")]
    pub reference: Option<GitRef>,
    pub folder: Option<SetFolder>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [build] table")]
pub struct Build {
    pub cpu: Option<Cpu>,
    pub ui: Option<bool>,
    pub precompiled_headers: Option<bool>,
    pub hip_flags: OneOrMany<Flags>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patch {
    /// A built-in patch, a file or a URL.
    #[serde(alias = "url")]
    pub name: Option<Location>,
    pub sha256: Option<Sha256>,
    pub optional: bool,
}
