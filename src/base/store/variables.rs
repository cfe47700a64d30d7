//! The variables that belong to a build with HIP, whether `rocbake run` sets them or a service reads them from a .env
//! file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The variables that tell ROCm which GPUs to use. Vulkan's variable is not listed, since ROCm ignores it.
pub const DEVICE_VARIABLES: [&str; 4] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];

/// Whether the recipe chooses its own GPUs. If so, rocbake hides none.
pub fn recipe_picks_devices(recipe_env: &BTreeMap<String, String>) -> bool {
    DEVICE_VARIABLES
        .iter()
        .any(|name| recipe_env.contains_key(*name))
}

pub struct BuildVariables<'a> {
    /// The build's `rocm` link, by whichever path the build is reached.
    pub rocm: &'a Path,
    pub comgr_cache: Option<PathBuf>,
    /// The numbers of the GPUs to show, where the others are to be hidden.
    pub visible_devices: Option<&'a str>,
    /// The recipe's `[env]`, which has the last word.
    pub recipe_env: &'a BTreeMap<String, String>,
}

impl BuildVariables<'_> {
    pub fn into_map(self) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        variables.insert("ROCM_PATH".into(), self.rocm.display().to_string());
        variables.insert("HIP_PATH".into(), self.rocm.display().to_string());
        if let Some(cache) = self.comgr_cache {
            variables.insert("AMD_COMGR_CACHE_DIR".into(), cache.display().to_string());
        }
        if let Some(list) = self.visible_devices {
            variables.insert("ROCR_VISIBLE_DEVICES".into(), list.to_owned());
        }
        variables.extend(self.recipe_env.clone());
        variables
    }
}
