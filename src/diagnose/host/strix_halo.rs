//! The kernels and the firmware with which a Strix Halo hangs or faults.

use super::{Finding, Level, ok};
use crate::base::host::{Distro, Gpu, Host};

/// Whether a Strix Halo's kernel has the fix for its hangs.
#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    Fixed,
    Old,
}

fn strix_halo(host: &Host) -> Option<&Gpu> {
    // Under WSL the driver is Windows's, so the version of Linux does not matter.
    if host.is_wsl() {
        return None;
    }
    host.gpus()
        .iter()
        .find(|gpu| gpu.target.to_string() == "gfx1151")
}

/// `None` without a Strix Halo, or where the kernel cannot be told.
pub fn kernel(host: &Host) -> Option<Kernel> {
    if strix_halo(host)?.reports_cwsr_size {
        return Some(Kernel::Fixed);
    }
    let release = host.kernel()?;
    let numbers: Vec<u32> = release
        .split(|c: char| !c.is_ascii_digit())
        .map_while(|part| part.parse().ok())
        .collect();
    let is_fixed = match numbers[..] {
        // Ubuntu took the fix into two older series.
        [6, 14, 0, build, ..] if release.ends_with("-oem") => build >= 1018,
        [6, 17, 0, build, ..] if release.ends_with("-generic") => (19..1000).contains(&build),
        _ => numbers[..] >= [6, 18, 4][..],
    };
    Some(if is_fixed { Kernel::Fixed } else { Kernel::Old })
}

pub fn kernel_fix(host: &Host, distro: &Distro) -> Option<Finding> {
    let release = host.kernel().unwrap_or_default();
    Some(match kernel(host)? {
        Kernel::Fixed => ok(
            "strix-kernel",
            format!("Kernel {release} has the fix for Strix Halo's hangs."),
        ),
        Kernel::Old => Finding::new(
            "strix-kernel",
            Level::Warning,
            format!("With kernel {release}, Strix Halo hangs at long context."),
            format!(
                "Update the kernel, then restart:\n{}\n\
                 `uname -r` should then show 6.18.4 or later; on Ubuntu, 6.17.0-19-generic or 6.14.0-1018-oem will do. \
                 If it does not, you need a newer release of the distribution. \
                 The \"LR compute workaround\" of 6.17.2 that older guides ask for is not needed.",
                distro.upgrade_advice()
            ),
        ),
    })
}

pub fn firmware(host: &Host, distro: &Distro) -> Option<Finding> {
    let text = strix_halo(host)?.mes_firmware.as_ref()?;
    let version = u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()?;
    if version != 0x83 {
        return Some(ok(
            "strix-firmware",
            format!("The MES firmware, {version:#x}, is not the faulty one."),
        ));
    }
    let cause = "MES firmware 0x83, from linux-firmware 20251125, makes Strix Halo fault.";
    let fix = format!(
        "Get a newer linux-firmware, then restart:\n{}",
        distro.upgrade_advice()
    );
    Some(Finding::new("strix-firmware", Level::Error, cause, fix))
}
