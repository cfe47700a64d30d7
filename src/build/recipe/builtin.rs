//! The recipes, profiles and patches that are compiled in.

use super::RecipeError;
use crate::base::document::Document;
use crate::base::error::Result;
use crate::base::types::text;

pub struct Builtins {
    pub kind: &'static str,
    pub items: &'static [(&'static str, &'static str)],
}

macro_rules! builtins {
    ($kind:literal, $folder:literal, [$($name:literal),* $(,)?]) => {
        Builtins { kind: $kind, items: &[$(($name, include_str!(concat!("../../../", $folder, "/", $name, ".toml")))),*] }
    };
}

/// `auto` takes the first one that covers the GPU.
pub const RECIPES: Builtins = builtins!(
    "recipe",
    "recipes",
    [
        "auto",
        "strix-halo",
        "rx6700xt",
        "radeon-7000",
        "radeon-9000",
        "instinct-mi300",
        "strix-halo-2025-10",
        "rx6700xt-2026-08",
    ]
);
pub const PROFILES: Builtins = builtins!(
    "profile",
    "profiles",
    [
        "hip",
        "rocwmma",
        "nightly",
        "portable",
        "all-quants",
        "rpc",
        "vulkan",
        "vulkan-only",
        "cpu-only",
        "debug",
        "no-pch",
        "no-peer-copy",
    ]
);
pub const PATCHES: Builtins = builtins!(
    "patch",
    "recipes/patches",
    ["fattn-occupancy", "fattn-mma-512", "apu-integrated"]
);

impl Builtins {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.items.iter().map(|(name, _)| *name)
    }

    pub fn get(&self, name: &str) -> Result<Document, RecipeError> {
        if let Some((_, text)) = self.items.iter().find(|(known, _)| *known == name) {
            return Ok(Document::new(format!("{} {name}", self.kind), text));
        }
        let general = "give a file's path, or a name that `rocbake recipes` lists";
        Err(RecipeError::Unknown {
            kind: self.kind,
            name: name.to_owned(),
            hint: text::suggest(name, self.names(), general),
        })
    }

    pub fn list(&self) -> Result<Vec<Listed>> {
        let mut list = Vec::new();
        for name in self.names() {
            let described: Listed = self.get(name)?.parse()?;
            list.push(Listed { name, ..described });
        }
        Ok(list)
    }
}

/// What `rocbake recipes` says of one item.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Listed {
    pub description: String,
    #[serde(skip_deserializing)]
    pub name: &'static str,
}
