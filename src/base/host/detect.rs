//! Finds the GPUs that the kernel's compute driver (KFD) lists and the older ones on the PCI bus, or under WSL2 those
//! of Windows. This needs no ROCm.

use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::gpu::{Found, Gpu, Identity};
use super::{Host, entries, field, file_name, wsl};
use crate::base::types::GfxTarget;

impl Host {
    /// Detects the GPUs on first use, since asking Windows takes a second under WSL2.
    pub(super) fn found(&self) -> &Found {
        self.gpus.get_or_init(|| detect(self))
    }
}

fn detect(host: &Host) -> Found {
    if host.is_wsl() {
        return wsl::detect(host);
    }
    let mut gpus = listed_by_kfd(host);
    let mut pci = entries(&host.system("/sys/bus/pci/devices"));
    pci.retain(|device| is_amd_gpu(device));
    let mut older: Vec<_> = pci
        .iter()
        .filter_map(|device| read_older_gpu(device))
        .collect();
    older.retain(|old| gpus.iter().all(|listed| listed.target != old.target));
    gpus.extend(older);
    Found {
        has_any: !gpus.is_empty() || !pci.is_empty(),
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
        index: Some(index),
        render_minor,
        memory: memory.and_then(|bytes| bytes.parse().ok()),
        gtt: device_file("mem_info_gtt_total").and_then(|bytes| bytes.parse().ok()),
        mes_firmware: device_file("fw_version/mes_fw_version"),
        reports_cwsr_size: number("cwsr_size").is_some(),
    })
}

/// Reads a PCI device as a GPU that ROCm does not serve. KFD often has no node for such a GPU.
fn read_older_gpu(folder: &Path) -> Option<Gpu> {
    let read = |file| {
        Some(
            std::fs::read_to_string(folder.join(file))
                .ok()?
                .trim()
                .to_owned(),
        )
    };
    let hex = |file| u64::from_str_radix(read(file)?.trim_start_matches("0x"), 16).ok();
    let device = hex("device")?;
    let nodes = entries(&folder.join("drm"));
    let minor_of = |node: &PathBuf| file_name(node).strip_prefix("renderD")?.parse().ok();
    Some(Gpu {
        target: GfxTarget::from_pci(device)?,
        identity: Identity::Pci {
            device,
            revision: hex("revision"),
        },
        index: None,
        render_minor: nodes.iter().find_map(minor_of),
        memory: read("mem_info_vram_total").and_then(|bytes| bytes.parse().ok()),
        gtt: read("mem_info_gtt_total").and_then(|bytes| bytes.parse().ok()),
        mes_firmware: None,
        reports_cwsr_size: false,
    })
}

fn first_bank_size(node: &Path) -> Option<String> {
    let bank = std::fs::read_to_string(node.join("mem_banks/0/properties")).ok()?;
    field(&bank, "size_in_bytes", ' ').map(str::to_owned)
}

/// Keeps and renumbers the GPUs that ROCm can see. A container sees every GPU of its host in sysfs, but ROCm skips
/// those whose render node the container was not given.
///
/// If the container was given none, all are kept, so that it can still build for them.
fn only_those_that_rocm_counts(host: &Host, all: Vec<Gpu>) -> Vec<Gpu> {
    // Opening a render node wakes its GPU, which is not worth it for a list of one.
    if all.len() < 2 {
        return all;
    }
    let given = all.iter().filter(|gpu| !is_withheld(host, gpu));
    let counted: Vec<_> = given
        .enumerate()
        .map(|(index, gpu)| Gpu {
            index: Some(index),
            ..gpu.clone()
        })
        .collect();
    if counted.is_empty() { all } else { counted }
}

/// Whether the GPU's render node is missing or blocked, as in a container. A user who is not in the node's group gets
/// EACCES instead, and ROCm does not skip a GPU for that.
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
