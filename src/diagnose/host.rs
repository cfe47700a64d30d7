//! Checks of the machine. They only read, and need no ROCm, no root and no network.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;

use super::{Finding, Level};
use crate::host::{Distro, Gpu, Host, MEMORY_PER_JOB, Need, Tools, entries, file_name};
use crate::model::text::join;
use crate::store::Store;

/// A tarball, its unpacked tree, the source and a build.
const ROOM_FOR_A_BUILD: u64 = 20 << 30;

/// Whether a Strix Halo's kernel has the fix for its hangs.
#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    Fixed,
    Old,
}

fn ok(id: &str, cause: impl Into<String>) -> Finding {
    Finding::new(id, Level::Ok, cause, "")
}

/// What decides whether a finished build runs well here.
pub fn run_time_findings(host: &Host) -> Vec<Finding> {
    let distro = Distro::of(host);
    let checks = [
        kfd_access(host),
        strix_kernel(host, &distro),
        strix_firmware(host, &distro),
        gtt_size(host),
    ];
    checks
        .into_iter()
        .flatten()
        .chain([gfx_override(host)])
        .collect()
}

pub fn all_findings(host: &Host, store: &Store) -> Vec<Finding> {
    let no_gpu = host.gpus.is_empty().then(|| {
        let fix =
            "If it has one, load the driver with `sudo modprobe amdgpu`. To build for another machine, use `--target`.";
        Finding::new("no-device", Level::Warning, "The kernel lists no AMD GPU on this machine.", fix)
    });
    no_gpu
        .into_iter()
        .chain(run_time_findings(host))
        .chain([stale_env(host), distro_hip(host), tools(host, store)])
        .collect()
}

/// Being in the right group proves nothing until the next login, so this opens the devices.
fn kfd_access(host: &Host) -> Option<Finding> {
    if !host.has_amd_gpu() {
        return None;
    }
    let render_nodes = host
        .chosen_gpus()
        .0
        .into_iter()
        .filter_map(|gpu| Some(format!("/dev/dri/renderD{}", gpu.render_minor?)));
    let mut devices = ["/dev/kfd".to_owned()].into_iter().chain(render_nodes);
    let refuses = |device: &String| {
        std::fs::File::options()
            .read(true)
            .write(true)
            .open(host.system(device))
            .is_err()
    };
    let Some(device) = devices.find(refuses) else {
        return Some(ok("kfd-access", "The GPU's devices can be opened."));
    };
    let (cause, fix) = match host.system(&device).metadata() {
        Ok(node) => {
            let groups = host.read_system("/etc/group").unwrap_or_default();
            let mut rows = groups.lines().map(|line| line.split(':').collect::<Vec<_>>());
            let gid = node.gid().to_string();
            let group = rows.find(|row| row.get(2) == Some(&gid.as_str())).map_or(gid.as_str(), |row| row[0]);
            (format!("You may not open {device}."), format!("Run `sudo usermod -aG {group} $USER`, then log in again."))
        }
        Err(_) => (
            format!("{device} does not exist, so programs cannot reach the GPU."),
            "Start a container with `--device /dev/kfd --device /dev/dri`. Elsewhere, run `sudo modprobe amdgpu`."
                .to_owned(),
        ),
    };
    Some(Finding::new("kfd-access", Level::Error, cause, fix))
}

fn strix_halo(host: &Host) -> Option<&Gpu> {
    host.gpus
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

fn strix_kernel(host: &Host, distro: &Distro) -> Option<Finding> {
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
                "The fix is in 6.18.4, in Ubuntu's OEM 6.14.0-1018 and in its HWE 6.17.0-19. It replaced the \
                 \"LR compute workaround\" of 6.17.2 that older guides ask for. Update, then restart:\n{}",
                distro.upgrade_advice()
            ),
        ),
    })
}

fn strix_firmware(host: &Host, distro: &Distro) -> Option<Finding> {
    let version = u32::from_str_radix(
        strix_halo(host)?
            .mes_firmware
            .as_ref()?
            .trim_start_matches("0x"),
        16,
    )
    .ok()?;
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

fn gtt_size(host: &Host) -> Option<Finding> {
    let gpu = host
        .chosen_gpus()
        .0
        .into_iter()
        .find(|gpu| gpu.target.is_integrated())?;
    let (gtt, ram) = (gpu.gtt?, host.memory("MemTotal")?);
    let cause = format!(
        "The GPU may use {} of this machine's {}.",
        HumanBytes(gtt),
        HumanBytes(ram)
    );
    // Where the BIOS has set most of the memory aside for the GPU, its share of the rest matters little.
    if gtt > ram / 10 * 6 || gpu.memory.is_some_and(|own| own >= ram) {
        return Some(ok("gtt-size", cause));
    }
    let gibibytes = (ram - ram / 8) >> 30;
    let fix = format!(
        "For larger models, allow it {gibibytes} GiB: add `ttm.pages_limit={}` to the kernel's command line, and restart.",
        gibibytes * 262_144
    );
    Some(Finding::new("gtt-size", Level::Warning, cause, fix))
}

fn gfx_override(host: &Host) -> Finding {
    match host.var("HSA_OVERRIDE_GFX_VERSION") {
        None => ok("gfx-override", "HSA_OVERRIDE_GFX_VERSION is not set."),
        Some(value) => Finding::new(
            "gfx-override",
            Level::Warning,
            format!(
                "HSA_OVERRIDE_GFX_VERSION={value} makes every GPU pose as another, which breaks a native build."
            ),
            "Run `unset HSA_OVERRIDE_GFX_VERSION`, and remove it from your shell's start-up files and your services.",
        ),
    }
}

/// Whether a folder of `LD_LIBRARY_PATH` is, or was, one of ROCm's.
pub fn is_rocm_folder(folder: &Path) -> bool {
    let is_rocm = |path: &PathBuf| {
        let libraries = [
            "libamdhip64",
            "libhsa-runtime",
            "librocblas",
            "libamd_comgr",
            "librocm_sysdeps",
        ];
        libraries
            .iter()
            .any(|library| file_name(path).starts_with(library))
    };
    let is_named_so = || {
        ["rocm", "therock"]
            .iter()
            .any(|word| folder.to_string_lossy().to_lowercase().contains(word))
    };
    if folder.exists() {
        let is_its_llvm = folder.with_file_name("amdgcn").exists();
        (is_its_llvm || entries(folder).iter().any(is_rocm)) && !folder.join("libc.so.6").exists()
    } else {
        is_named_so()
    }
}

fn stale_env(host: &Host) -> Finding {
    let single = ["ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH", "HIPCXX"].into_iter();
    let single = single
        .filter_map(|name| Some((name, PathBuf::from(host.var(name)?))))
        .filter(|(_, path)| path.is_absolute());
    let libraries = std::env::split_paths(host.var("LD_LIBRARY_PATH").unwrap_or_default())
        .filter(|path| is_rocm_folder(path));
    let named: Vec<_> = single
        .chain(libraries.map(|path| ("LD_LIBRARY_PATH", path)))
        .collect();

    // Two paths belong to one ROCm if they agree up to the first of its usual subfolders.
    let root = |path: &Path| -> PathBuf {
        let inner = ["bin", "lib", "lib64", "llvm", "hip", "amdgcn"];
        let real = path.canonicalize().unwrap_or_default();
        let marked = real
            .ancestors()
            .find(|folder| folder.join(".info/version").exists())
            .map(Path::to_owned);
        marked.unwrap_or_else(|| {
            real.iter()
                .take_while(|step| !inner.iter().any(|name| step == name))
                .collect()
        })
    };
    let missing: Vec<_> = named.iter().filter(|(_, path)| !path.exists()).collect();
    let (stale, what) = match named.first() {
        _ if !missing.is_empty() => (missing, "something that does not exist"),
        Some((_, first)) if named.iter().any(|(_, path)| root(path) != root(first)) => {
            (named.iter().collect(), "different ROCms")
        }
        _ => return ok("stale-env", "No variable names a missing or a second ROCm."),
    };
    let settings = join(
        stale
            .iter()
            .map(|(name, path)| format!("{name}={}", path.display())),
        ", ",
    );
    let names = join(
        stale
            .iter()
            .map(|(name, _)| name)
            .collect::<std::collections::BTreeSet<_>>(),
        " ",
    );
    let cause = format!(
        "The shell names {what}: {settings}. rocbake ignores that, but it breaks builds by hand."
    );
    Finding::new(
        "stale-env",
        Level::Warning,
        cause,
        format!("Run `unset {names}`, and correct your shell's start-up files."),
    )
}

fn distro_hip(host: &Host) -> Finding {
    if !host.system("/usr/include/hip").exists() {
        return ok("distro-hip", "There are no HIP headers in /usr/include.");
    }
    let cause = "The distribution's HIP headers in /usr/include/hip can shadow another ROCm's in builds by hand.";
    let fix = "rocbake's builds are safe from this. For your own, remove the package that owns that folder, such as libamdhip64-dev.";
    Finding::new("distro-hip", Level::Warning, cause, fix)
}

fn tools(host: &Host, store: &Store) -> Finding {
    let required = Tools::missing(host, false);
    let useful = [
        (Need::Ccache, "rebuilds are slower"),
        (Need::Openssl, "llama.cpp cannot download models"),
    ];
    let useful: Vec<_> = useful
        .into_iter()
        .filter(|(need, _)| !host.has(*need))
        .collect();
    let (mut causes, mut fixes) = (Vec::new(), Vec::new());
    if !required.is_empty() {
        causes.push(format!("A build needs {}.", Need::describe(&required)));
    }
    causes.extend(
        useful
            .iter()
            .map(|(need, loss)| format!("Without {}, {loss}.", Need::describe(&[*need]))),
    );
    if !causes.is_empty() {
        fixes.push(Distro::of(host).install_advice(&Tools::with_useful(host, required.clone())));
    }
    if let Some(free) = store.free_space().filter(|free| *free < ROOM_FOR_A_BUILD) {
        causes.push(format!(
            "The store's disk has {} free, and a new ROCm takes about 20 GiB.",
            HumanBytes(free)
        ));
        fixes.push("Run `rocbake gc`, or set ROCBAKE_HOME to a larger disk.".into());
    }
    if let Some(free) = host
        .memory("MemAvailable")
        .filter(|free| *free < MEMORY_PER_JOB)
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
    Finding::new(
        "tools",
        if required.is_empty() {
            Level::Warning
        } else {
            Level::Error
        },
        causes.join(" "),
        fixes.join("\n"),
    )
}
