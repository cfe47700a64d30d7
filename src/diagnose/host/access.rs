//! Whether programs can reach the GPU.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;

use super::{Finding, Level, ok};
use crate::base::host::Host;

const PASS_DEVICES: &str = "Start the container with `--device /dev/kfd --device /dev/dri`.";
/// The group id that a container shows for a group of the host that is not mapped into it.
const UNMAPPED: u32 = 65534;

pub fn absence(host: &Host) -> Option<Finding> {
    if !host.gpus().is_empty() {
        return None;
    }
    if host.is_wsl() {
        let cause = "This is WSL2, and Windows named no GPU that rocbake knows.";
        let fix = "Look up its name in Windows's Task Manager, and with that name run: rocbake build --target \"RX 7900 XTX\"";
        return Some(Finding::new("no-device", Level::Warning, cause, fix));
    }
    let cause = "The kernel lists no AMD GPU on this machine.";
    let driver = if host.is_container() {
        "If it has one, the amdgpu driver must be loaded on the host."
    } else {
        "If it has one, load the driver with `sudo modprobe amdgpu`."
    };
    let fix = format!("{driver} To build for another machine, use `--target`.");
    Some(Finding::new("no-device", Level::Warning, cause, fix))
}

/// Opens the GPU's devices to test access, since a new group membership takes effect only at the next login.
pub fn access(host: &Host) -> Option<Finding> {
    if host.is_wsl() {
        return Some(through_windows(host));
    }
    if !host.has_amd_gpu() {
        return None;
    }
    for device in devices(host) {
        if let Err(error) = File::options()
            .read(true)
            .write(true)
            .open(host.system(&device))
        {
            let (cause, fix) = explain(host, &device, &error);
            return Some(Finding::new("kfd-access", Level::Error, cause, fix));
        }
    }
    Some(ok("kfd-access", "The GPU's devices can be opened."))
}

fn through_windows(host: &Host) -> Finding {
    let parts = ["/dev/dxg", "/usr/lib/wsl/lib/libdxcore.so"];
    let Some(missing) = parts.into_iter().find(|part| !host.has_file(part)) else {
        return ok("wsl", "This is WSL2, and Windows shares its GPU with it.");
    };
    let fix = if host.is_container() {
        "Start the container with `--device /dev/dxg -v /usr/lib/wsl:/usr/lib/wsl`."
    } else {
        "In Windows, install AMD's newest driver, and run `wsl --update`. `wsl --list --verbose` must show version 2."
    };
    Finding::new(
        "wsl",
        Level::Error,
        format!("This is WSL, and without {missing} it cannot reach the GPU."),
        fix,
    )
}

fn devices(host: &Host) -> Vec<String> {
    let chosen = host.chosen_gpus();
    let mut devices = Vec::new();
    if !host.needs_vulkan() {
        devices.push("/dev/kfd".to_owned());
    }
    for minor in chosen.iter().filter_map(|gpu| gpu.render_minor) {
        devices.push(format!("/dev/dri/renderD{minor}"));
    }
    devices
}

/// Why a device could not be opened, and what to do.
fn explain(host: &Host, device: &str, error: &io::Error) -> (String, String) {
    match Errno::from_io_error(error) {
        Some(Errno::NOENT) => {
            let fix = if host.is_container() {
                PASS_DEVICES
            } else {
                "Run `sudo modprobe amdgpu`. A container needs `--device /dev/kfd --device /dev/dri`."
            };
            (
                format!("{device} does not exist, so programs cannot reach the GPU."),
                fix.into(),
            )
        }
        Some(Errno::ACCESS) => (
            format!("You may not open {device}."),
            how_to_get_permission(host, device),
        ),
        Some(Errno::PERM) => (
            format!("A container or a service's settings forbid opening {device}."),
            PASS_DEVICES.into(),
        ),
        _ => (
            format!("{device} cannot be opened: {error}. That is not a lack of permission."),
            "The kernel's log may say why. To read it, run: sudo dmesg | grep -iE 'amdgpu|kfd'"
                .into(),
        ),
    }
}

fn how_to_get_permission(host: &Host, device: &str) -> String {
    let gid = host.system(device).metadata().map_or(0, |node| node.gid());
    if gid == UNMAPPED {
        return "Its group on the host is not mapped into this container. Join that group on the host, \
                and start the container with `--group-add keep-groups`."
            .into();
    }
    if host.is_container() {
        return format!("Start the container with `--group-add {gid}`.");
    }
    let name = group_name(host, "/etc/group", gid);
    if gid == 0 && name.as_deref().is_none_or(|name| name == "root") {
        let rule = r#"SUBSYSTEM=="kfd|drm", KERNEL=="kfd|renderD*", GROUP="render", MODE="0660""#;
        return format!(
            "It belongs to root alone. Run these, then restart:\n  \
             echo '{rule}' | sudo tee /etc/udev/rules.d/70-amdgpu.rules\n  sudo usermod -aG render $USER"
        );
    }
    let join =
        |group: &str| format!("Run `sudo usermod -aG {group} $USER`, then restart the machine.");
    if let Some(group) = name {
        return join(&group);
    }
    // An image-based system keeps its own groups where usermod does not look.
    match group_name(host, "/usr/lib/group", gid) {
        Some(group) => format!(
            "First run `grep ^{group}: /usr/lib/group | sudo tee -a /etc/group`. {}",
            join(&group)
        ),
        None => join(&gid.to_string()),
    }
}

fn group_name(host: &Host, file: &str, gid: u32) -> Option<String> {
    host.read_system(file)?
        .lines()
        .find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, id, ..] if id.parse() == Ok(gid) => Some(name.to_owned()),
            _ => None,
        })
}
