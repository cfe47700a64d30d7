//! The ways in which llama.cpp can reach a GPU. Every build can also run on the CPU.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Hip,
    Vulkan,
}

impl Backend {
    /// The cmake option that turns Vulkan on.
    pub const VULKAN_OPTION: &str = "GGML_VULKAN";
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hip => "HIP",
            Self::Vulkan => "Vulkan",
        })
    }
}
