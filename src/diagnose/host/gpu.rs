//! Whether programs can reach the GPU, and how much memory it may use.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use super::{Finding, Level, ok};
use crate::host::Host;
use crate::model::text::size;

const PAGES_PER_GIBIBYTE: u64 = 262_144;

pub fn absence(host: &Host) -> Option<Finding> {
    if !host.gpus.is_empty() {
        return None;
    }
    let cause = "The kernel lists no AMD GPU on this machine.";
    let fix = "If it has one, load the driver with `sudo modprobe amdgpu`. To build for another machine, use `--target`.";
    Some(Finding::new("no-device", Level::Warning, cause, fix))
}

/// Being in the right group proves nothing until the next login, so this opens the devices.
pub fn access(host: &Host) -> Option<Finding> {
    if !host.has_amd_gpu() {
        return None;
    }
    for device in devices(host) {
        let opened = File::options()
            .read(true)
            .write(true)
            .open(host.system(&device));
        if opened.is_err() {
            return Some(refusal(host, &device));
        }
    }
    Some(ok("kfd-access", "The GPU's devices can be opened."))
}

fn devices(host: &Host) -> Vec<String> {
    let (chosen, _) = host.chosen_gpus();
    let mut devices = vec!["/dev/kfd".to_owned()];
    for minor in chosen.iter().filter_map(|gpu| gpu.render_minor) {
        devices.push(format!("/dev/dri/renderD{minor}"));
    }
    devices
}

/// Says why a device could not be opened.
fn refusal(host: &Host, device: &str) -> Finding {
    let Ok(node) = host.system(device).metadata() else {
        let cause = format!("{device} does not exist, so programs cannot reach the GPU.");
        let fix = "Start a container with `--device /dev/kfd --device /dev/dri`. Elsewhere, run `sudo modprobe amdgpu`.";
        return Finding::new("kfd-access", Level::Error, cause, fix);
    };
    let group = group_name(host, node.gid());
    let cause = format!("You may not open {device}.");
    let fix = format!("Run `sudo usermod -aG {group} $USER`, then log in again.");
    Finding::new("kfd-access", Level::Error, cause, fix)
}

/// A group that has no name goes by its number.
fn group_name(host: &Host, gid: u32) -> String {
    let number = gid.to_string();
    let groups = host.read_system("/etc/group").unwrap_or_default();
    for line in groups.lines() {
        let columns: Vec<_> = line.split(':').collect();
        if let [name, _, id, ..] = columns[..]
            && id == number
        {
            return name.to_owned();
        }
    }
    number
}

pub fn gtt_size(host: &Host) -> Option<Finding> {
    let (chosen, _) = host.chosen_gpus();
    let gpu = chosen.iter().find(|gpu| gpu.target.is_integrated())?;
    let gtt = gpu.gtt?;
    let ram = host.memory("MemTotal")?;
    let cause = format!(
        "The GPU may use {} of this machine's {}.",
        size(gtt),
        size(ram)
    );
    // Where the BIOS has set most of the memory aside for the GPU, its share of the rest matters little.
    if gtt > ram / 10 * 6 || gpu.memory.is_some_and(|own| own >= ram) {
        return Some(ok("gtt-size", cause));
    }
    let gibibytes = (ram - ram / 8) >> 30;
    let fix = format!(
        "For larger models, allow it {gibibytes} GiB: add `ttm.pages_limit={}` to the kernel's command line, and restart.",
        gibibytes * PAGES_PER_GIBIBYTE
    );
    Some(Finding::new("gtt-size", Level::Warning, cause, fix))
}
