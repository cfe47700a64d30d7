//! What targets.toml knows of each target.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::RocmVersion;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    pub products: Vec<String>,
    pub shown: Option<String>,
    pub with_32_gb: Option<String>,
    pub chips: Vec<String>,
    pub processors: Vec<String>,
    pub generation: Option<String>,
    pub families: Vec<String>,
    pub kind: Kind,
    pub rocwmma: Rocwmma,
    pub only_in_nightlies: bool,
    pub needs_vulkan: bool,
    pub pci: Vec<[u64; 2]>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Card,
    Igpu,
    Apu,
}

/// Whether rocWMMA supports a target.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rocwmma {
    #[default]
    No,
    Yes,
    Unsure,
    Since(RocmVersion),
    Except(RocmVersion),
}

pub static TABLE: LazyLock<BTreeMap<String, Facts>> = LazyLock::new(|| {
    toml::from_str(include_str!("targets.toml")).expect("the embedded table is valid")
});
