//! The recipes, profiles and patches that are compiled in.

use super::RecipeError;
use crate::document::Document;
use crate::model::text;

pub struct Shelf {
    pub kind: &'static str,
    pub items: &'static [(&'static str, &'static str)],
}

macro_rules! shelf {
    ($kind:literal, $folder:literal, [$($name:literal),* $(,)?]) => {
        Shelf { kind: $kind, items: &[$(($name, include_str!(concat!("../../", $folder, "/", $name, ".toml")))),*] }
    };
}

/// `auto` takes the first one that covers the GPU.
pub const RECIPES: Shelf = shelf!(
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
pub const PROFILES: Shelf = shelf!(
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
        "debug",
        "no-pch",
    ]
);
pub const PATCHES: Shelf = shelf!(
    "patch",
    "recipes/patches",
    ["fattn-occupancy", "fattn-mma-512", "apu-integrated"]
);

impl Shelf {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.items.iter().map(|(name, _)| *name)
    }

    pub fn get(&self, name: &str) -> Result<Document, RecipeError> {
        let found = self.items.iter().find(|(known, _)| *known == name);
        found
            .map(|(_, text)| Document::new(format!("{} {name}", self.kind), text))
            .ok_or_else(|| RecipeError::Unknown {
                kind: self.kind,
                name: name.to_owned(),
                hint: text::suggest(
                    name,
                    self.names(),
                    "give a file's path, or a name that `rocbake recipes` lists",
                ),
            })
    }
}
