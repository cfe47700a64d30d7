//! GPUs as the kernel's compute driver (KFD) lists them. This needs no ROCm.

use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::{Host, entries, field, file_name, wsl};
use crate::types::{GfxTarget, text};

#[derive(Debug, Clone)]
pub struct Gpu {
    pub target: GfxTarget,
    pub identity: Identity,
    /// Its number for `ROCR_VISIBLE_DEVICES`.
    pub index: usize,
    pub render_minor: Option<u64>,
    pub memory: Option<u64>,
    /// The system memory that it may map.
    pub gtt: Option<u64>,
    pub mes_firmware: Option<String>,
    /// Whether the kernel reports the size of the wave save area, which came with the fix for gfx1151's hangs.
    pub reports_cwsr_size: bool,
}

/// What tells one product from the others of its target.
#[derive(Debug, Clone)]
pub enum Identity {
    Pci { device: u64, revision: Option<u64> },
    Named(String),
    Unknown,
}

pub(super) struct Found {
    pub gpus: Vec<Gpu>,
    /// Whether there is an AMD GPU, even one that is not among them.
    pub has_any: bool,
}

fn detect(host: &Host) -> Found {
    if host.is_wsl() {
        return wsl::detect(host);
    }
    let gpus = listed_by_kfd(host);
    let pci = entries(&host.system("/sys/bus/pci/devices"));
    Found {
        has_any: !gpus.is_empty() || pci.iter().any(|device| is_amd_gpu(device)),
        gpus,
    }
}

fn listed_by_kfd(host: &Host) -> Vec<Gpu> {
    let mut nodes = entries(&host.system("/sys/class/kfd/kfd/topology/nodes"));
    nodes.sort_by_key(|node| file_name(node).parse::<u32>().ok());
    let mut gpus = Vec::new();
    for node in nodes {
        if let Some(gpu) = read_node(host, &node, gpus.len()) {
            gpus.push(gpu);
        }
    }
    only_those_that_rocm_counts(host, gpus)
}

/// The GPU at one of KFD's nodes. The CPUs are nodes too, with no SIMDs and no target.
fn read_node(host: &Host, node: &Path, index: usize) -> Option<Gpu> {
    let properties = std::fs::read_to_string(node.join("properties")).ok()?;
    let number = |key| field(&properties, key, ' ')?.parse::<u64>().ok();
    let version = u32::try_from(number("gfx_target_version")?).ok()?;
    if version == 0 || number("simd_count")? == 0 {
        return None;
    }
    let render_minor = number("drm_render_minor");
    let device_file = |file| {
        let minor = render_minor?;
        host.read_system(format!("/sys/class/drm/renderD{minor}/device/{file}"))
    };
    let memory = device_file("mem_info_vram_total").or_else(|| first_bank_size(node));
    let hex = |file| u64::from_str_radix(device_file(file)?.trim_start_matches("0x"), 16).ok();
    let identity = match hex("device").or_else(|| number("device_id")) {
        Some(device) => Identity::Pci {
            device,
            revision: hex("revision"),
        },
        None => Identity::Unknown,
    };
    Some(Gpu {
        target: GfxTarget::from_kfd(version),
        identity,
        index,
        render_minor,
        memory: memory.and_then(|bytes| bytes.parse().ok()),
        gtt: device_file("mem_info_gtt_total").and_then(|bytes| bytes.parse().ok()),
        mes_firmware: device_file("fw_version/mes_fw_version"),
        reports_cwsr_size: number("cwsr_size").is_some(),
    })
}

fn first_bank_size(node: &Path) -> Option<String> {
    let bank = std::fs::read_to_string(node.join("mem_banks/0/properties")).ok()?;
    field(&bank, "size_in_bytes", ' ').map(str::to_owned)
}

/// A container sees every GPU of its host in sysfs, but ROCm skips those whose render node it was not given.
///
/// One that was given none may still build for them all.
fn only_those_that_rocm_counts(host: &Host, all: Vec<Gpu>) -> Vec<Gpu> {
    // Opening a render node wakes its GPU, which is not worth it for a list of one.
    if all.len() < 2 {
        return all;
    }
    let given = all.iter().filter(|gpu| !is_withheld(host, gpu));
    let counted: Vec<_> = given
        .enumerate()
        .map(|(index, gpu)| Gpu {
            index,
            ..gpu.clone()
        })
        .collect();
    if counted.is_empty() { all } else { counted }
}

/// A user who is not in the node's group gets EACCES instead, and ROCm does not skip a GPU for that.
fn is_withheld(host: &Host, gpu: &Gpu) -> bool {
    let Some(minor) = gpu.render_minor else {
        return false;
    };
    let node = host.system(format!("/dev/dri/renderD{minor}"));
    let opened = rustix::fs::open(node, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
    matches!(opened, Err(Errno::NOENT | Errno::PERM))
}

/// Whether a PCI device is one of AMD's display controllers, or an accelerator such as the Instinct cards.
fn is_amd_gpu(device: &Path) -> bool {
    let read = |file| std::fs::read_to_string(device.join(file)).unwrap_or_default();
    let class = read("class");
    read("vendor").starts_with("0x1002") && (class.starts_with("0x03") || class.starts_with("0x12"))
}

impl Host {
    pub fn gpus(&self) -> &[Gpu] {
        &self.found().gpus
    }

    /// Asking Windows takes a second, so this waits until somebody needs it.
    fn found(&self) -> &Found {
        self.gpus.get_or_init(|| detect(self))
    }

    /// What a model can take: a card's own memory, and for an integrated GPU its share of the machine's besides.
    pub fn usable_memory(&self, gpu: &Gpu) -> Option<u64> {
        let shared = if gpu.target.is_integrated() {
            self.shared_memory(gpu)
        } else {
            None
        };
        Some(gpu.memory?.saturating_add(shared.unwrap_or(0)))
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

    /// The GPUs worth building for, and the small iGPUs that are left out because there is a better one.
    pub fn chosen_gpus(&self) -> (Vec<&Gpu>, Vec<&Gpu>) {
        let has_better = self.gpus().iter().any(|gpu| !gpu.target.is_small());
        self.gpus()
            .iter()
            .partition(|gpu| !(has_better && gpu.target.is_small()))
    }

    /// Also true where KFD does not list it, as in a container without the devices, or when amdgpu failed to load.
    pub fn has_amd_gpu(&self) -> bool {
        self.found().has_any
    }

    pub fn has_gpu_for(&self, targets: &[GfxTarget]) -> bool {
        self.gpus().iter().any(|gpu| targets.contains(&gpu.target))
    }

    /// `ROCR_VISIBLE_DEVICES` for a build that leaves out some of this machine's GPUs, but not all.
    pub fn visible_devices(&self, targets: &[GfxTarget]) -> Option<String> {
        let served: Vec<_> = self
            .gpus()
            .iter()
            .filter(|gpu| targets.contains(&gpu.target))
            .map(|gpu| gpu.index)
            .collect();
        // Windows does not say in which order ROCm counts them.
        if served.is_empty() || served.len() == self.gpus().len() || self.is_wsl() {
            return None;
        }
        Some(text::join(served, ","))
    }
}
