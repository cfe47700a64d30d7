//! Whether the machine has what compiling takes: the tools, the disk and the memory.

use indicatif::HumanBytes;

use super::{Finding, Level, ok};
use crate::base::host::{Distro, Host, MEMORY_PER_JOB, Need, Tools, Upkeep};
use crate::base::store::{Origin, Store};
use crate::base::types::Backend;

/// A tarball, its unpacked tree, the source and a build.
const ROOM_FOR_A_BUILD: u64 = 12 << 30;
/// A build can do without each of these, at a cost.
const USEFUL: [(Need, &str); 2] = [
    (Need::Ccache, "rebuilds are slower"),
    (Need::Openssl, "llama.cpp cannot download models"),
];

pub fn distro_hip(host: &Host) -> Finding {
    if !host.system("/usr/include/hip").exists() {
        return ok("distro-hip", "There are no HIP headers in /usr/include.");
    }
    let cause = "The distribution's HIP headers in /usr/include/hip can shadow another ROCm's in builds by hand.";
    let fix = "rocbake's builds are safe from this. For your own, remove the package that owns that folder, such as libamdhip64-dev.";
    Finding::new("distro-hip", Level::Warning, cause, fix)
}

pub fn nix_ld(host: &Host, distro: &Distro) -> Option<Finding> {
    if distro.upkeep != Upkeep::NixOs {
        return None;
    }
    if host.var("NIX_LD").is_some() || host.has_file("/run/current-system/sw/share/nix-ld") {
        return Some(ok("nix-ld", "nix-ld is on, so AMD's programs can start."));
    }
    let cause = "NixOS cannot run AMD's prebuilt ROCm without nix-ld.";
    let fix = "Add `programs.nix-ld.enable = true;` to your configuration, and run: sudo nixos-rebuild switch";
    Some(Finding::new("nix-ld", Level::Error, cause, fix))
}

/// A machine that has no use for Vulkan yet gets no finding.
pub fn vulkan(host: &Host, store: &Store) -> Option<Finding> {
    let builds = store.builds();
    let is_built = builds
        .iter()
        .any(|build| build.manifest.recipe.has_vulkan());
    if !is_built && !host.needs_vulkan() {
        return None;
    }
    Some(vulkan_driver(host))
}

pub fn vulkan_driver(host: &Host) -> Finding {
    let missing = host.missing_to_run_vulkan();
    if missing.is_empty() {
        let mesa = host
            .mesa_version()
            .map(|version| format!(", with Mesa {version}"));
        return ok(
            "vulkan",
            format!("Vulkan is installed{}.", mesa.unwrap_or_default()),
        );
    }
    let cause = format!(
        "Without {}, a Vulkan build cannot use the GPU.",
        Need::describe(&missing)
    );
    Finding::new(
        "vulkan",
        Level::Error,
        cause,
        Distro::of(host).install_advice(&missing),
    )
}

pub fn readiness(host: &Host, store: &Store) -> Finding {
    if store
        .find_build(None)
        .is_ok_and(|build| build.origin == Origin::Publisher)
    {
        return ok(
            "tools",
            "This machine takes finished builds, so it needs no build tools.",
        );
    }
    let mut level = Level::Warning;
    let mut causes = Vec::new();
    let mut fixes = Vec::new();

    // Vulkan's loader has a finding of its own.
    let backends: &[_] = if host.needs_vulkan() {
        &[]
    } else {
        &[Backend::Hip]
    };
    let missing = Tools::missing(host, backends);
    if !missing.is_empty() {
        level = Level::Error;
        causes.push(format!("A build needs {}.", Need::describe(&missing)));
    }
    for (need, loss) in USEFUL {
        if !host.has(need) {
            causes.push(format!("Without {}, {loss}.", Need::describe(&[need])));
        }
    }
    if !causes.is_empty() {
        fixes.push(Distro::of(host).install_advice(&Tools::with_useful(host, missing)));
    }

    if let Some(free) = store.free_space()
        && free < ROOM_FOR_A_BUILD
        && !host.needs_vulkan()
    {
        causes.push(format!(
            "The store's disk has {} free, and a new ROCm takes about 12 GiB.",
            HumanBytes(free)
        ));
        fixes.push("Run `rocbake gc`, or set ROCBAKE_HOME to a larger disk.".into());
    }
    if let Some(free) = host.memory("MemAvailable")
        && free < MEMORY_PER_JOB
    {
        causes.push(format!(
            "{} of memory is free, and one compiler can take 1.5 GiB.",
            HumanBytes(free)
        ));
        fixes.push("Close other programs while building.".into());
    }
    if causes.is_empty() {
        return ok(
            "tools",
            "The build tools, the disk and the memory are enough.",
        );
    }
    Finding::new("tools", level, causes.join(" "), fixes.join("\n"))
}
