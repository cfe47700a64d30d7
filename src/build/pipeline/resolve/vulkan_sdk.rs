//! Pins Vulkan's SDK, where the host's own tools would give a slower build or none.

use super::Resolver;
use crate::base::error::Result;
use crate::base::types::{SdkPin, SourcePin};
use crate::build::toolchain::vulkan_sdk::{self, GAINS, VERSION};

const SCRIPT: &str = "ggml/src/ggml-vulkan/CMakeLists.txt";

impl Resolver<'_> {
    /// A pinned SDK is used on any host, so that a lock gives the same shaders everywhere. It is refreshed along with
    /// ROCm.
    pub(super) fn vulkan_sdk(&self, source: &SourcePin) -> Result<Option<SdkPin>> {
        if !self.recipe.has_vulkan() {
            return Ok(None);
        }
        let mut known = self.versions.known.iter();
        let pinned = known.find_map(|pins| pins.vulkan_sdk.clone());
        if pinned.is_some() && !self.versions.refresh.rocm {
            return Ok(pinned);
        }
        let script = self.tree(source)?.text(SCRIPT)?.unwrap_or_default();
        let mut extensions = GAINS.map(str::to_owned).to_vec();
        extensions.retain(|name| script.contains(name));
        let Some(lack) = self.cx.host.lack_for_shaders(&extensions)? else {
            return Ok(None);
        };
        if let Some(pin) = pinned.filter(|pin| *pin.version == *VERSION) {
            return Ok(Some(pin));
        }
        self.require_unlocked("the Vulkan SDK that this machine needs")?;
        self.cx.progress.note(format!(
            "this machine {lack}, so the shaders are compiled with the Vulkan SDK {VERSION}"
        ));
        vulkan_sdk::pin(self.cx).map(Some)
    }
}
