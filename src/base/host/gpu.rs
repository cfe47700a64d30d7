//! This machine's GPUs, and which of them to build for.

use super::Host;
use crate::base::types::{Backend, GfxTarget, text};

#[derive(Debug, Clone, PartialEq)]
pub struct Gpu {
    pub target: GfxTarget,
    pub identity: Identity,
    /// Its number for `ROCR_VISIBLE_DEVICES`, unless only the PCI bus lists it.
    pub index: Option<usize>,
    pub render_minor: Option<u64>,
    pub memory: Option<u64>,
    /// The system memory that it may map.
    pub gtt: Option<u64>,
    pub mes_firmware: Option<String>,
    /// Whether the kernel reports the size of the wave save area, which came with the fix for gfx1151's hangs.
    pub reports_cwsr_size: bool,
}

/// What identifies a product among the GPUs that share its target.
#[derive(Debug, Clone, PartialEq)]
pub enum Identity {
    Pci { device: u64, revision: Option<u64> },
    Named(String),
    Unknown,
}

pub(super) struct Found {
    pub gpus: Vec<Gpu>,
    /// Whether there is any AMD GPU, even one that is not in `gpus`.
    pub has_any: bool,
}

impl Host {
    pub fn gpus(&self) -> &[Gpu] {
        &self.found().gpus
    }

    /// The memory that a model can use. An integrated GPU has its own memory and a share of the RAM: ROCm uses the
    /// larger of the two, and Vulkan uses both.
    pub fn usable_memory(&self, gpu: &Gpu, backend: Backend) -> Option<u64> {
        let shared = if gpu.target.is_integrated() {
            self.shared_memory(gpu)
        } else {
            None
        };
        let known = gpu.memory.into_iter().chain(shared);
        match backend {
            Backend::Hip => known.max(),
            Backend::Vulkan => known.reduce(u64::saturating_add),
        }
    }

    /// The system memory that a GPU may map: the lower of the driver's limit and the memory manager's.
    pub fn shared_memory(&self, gpu: &Gpu) -> Option<u64> {
        Some(gpu.gtt?.min(self.pages_limit().unwrap_or(u64::MAX)))
    }

    /// `ttm.pages_limit`, in bytes. AMD's own driver package has a module of another name.
    pub fn pages_limit(&self) -> Option<u64> {
        let read =
            |module| self.read_system(format!("/sys/module/{module}/parameters/pages_limit"));
        let pages: u64 = read("amdttm").or_else(|| read("ttm"))?.parse().ok()?;
        (pages > 0).then(|| pages.saturating_mul(4096))
    }

    /// The GPUs worth building for. A small iGPU is left out if there is any other GPU. Among the rest, those that ROCm
    /// serves are preferred.
    pub fn chosen_gpus(&self) -> Vec<&Gpu> {
        let drawbacks = |gpu: &Gpu| (gpu.target.is_small(), gpu.target.needs_vulkan());
        let fewest = self.gpus().iter().map(drawbacks).min();
        let is_chosen = |gpu: &&Gpu| Some(drawbacks(gpu)) == fewest;
        self.gpus().iter().filter(is_chosen).collect()
    }

    /// The back end that the built-in recipe takes here.
    pub fn default_backend(&self) -> Backend {
        if self.needs_vulkan() {
            Backend::Vulkan
        } else {
            Backend::Hip
        }
    }

    /// Whether there is an AMD GPU, even one that KFD does not list, as in a container without the devices or when
    /// amdgpu failed to load.
    pub fn has_amd_gpu(&self) -> bool {
        self.found().has_any
    }

    pub fn has_gpu_for(&self, targets: &[GfxTarget]) -> bool {
        self.gpus().iter().any(|gpu| targets.contains(&gpu.target))
    }

    /// `ROCR_VISIBLE_DEVICES` for a build that leaves out some of this machine's GPUs, but not all.
    pub fn visible_devices(&self, targets: &[GfxTarget]) -> Option<String> {
        let listed: Vec<_> = self
            .gpus()
            .iter()
            .filter(|gpu| gpu.index.is_some())
            .collect();
        let served: Vec<_> = listed
            .iter()
            .filter(|gpu| targets.contains(&gpu.target))
            .filter_map(|gpu| gpu.index)
            .collect();
        // Under WSL2 nothing is hidden, since Windows does not say in which order ROCm counts the GPUs.
        if served.is_empty() || served.len() == listed.len() || self.is_wsl() {
            return None;
        }
        Some(text::join(served, ","))
    }
}
