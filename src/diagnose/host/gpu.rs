//! How much memory the GPU may use, and what is known to go wrong with GPUs like these.

use indicatif::HumanBytes;

use super::{Finding, Level};
use crate::base::host::{Gpu, Host, entries};
use crate::base::types::{Advice, Backend};

const PAGES_PER_GIBIBYTE: u64 = 262_144;

/// How much of the machine's memory an integrated GPU can use.
struct Share<'a> {
    gpu: &'a Gpu,
    usable: u64,
    /// What the BIOS has set aside for the GPU, which Linux does not count as RAM.
    set_aside: u64,
    total: u64,
}

impl<'a> Share<'a> {
    fn of(host: &'a Host, backend: Backend) -> Option<Self> {
        let gpu = host
            .chosen_gpus()
            .into_iter()
            .find(|gpu| gpu.target.is_integrated())?;
        host.shared_memory(gpu)?;
        let set_aside = gpu.memory.unwrap_or_default();
        Some(Self {
            gpu,
            usable: host.usable_memory(gpu, backend)?,
            set_aside,
            total: host.memory("MemTotal")?.saturating_add(set_aside),
        })
    }

    /// An eighth is left to the system.
    fn gibibytes_to_allow(&self) -> u64 {
        (self.total - self.total / 8) >> 30
    }

    fn how_to_raise(&self, host: &Host) -> Option<String> {
        let gibibytes = self.gibibytes_to_allow();
        if self.usable.saturating_add(self.total / 16) >= gibibytes << 30 {
            return None;
        }
        let module = if host.has_file("/sys/module/amdttm") {
            "amdttm"
        } else {
            "ttm"
        };
        let mut settings = format!("{module}.pages_limit={}", gibibytes * PAGES_PER_GIBIBYTE);
        // If `amdgpu.gttsize` is set, the driver obeys it, so it must be raised too.
        let command_line = host.read_system("/proc/cmdline").unwrap_or_default();
        if command_line.contains("amdgpu.gttsize=") && self.gpu.gtt < Some(gibibytes << 30) {
            settings += &format!(" amdgpu.gttsize={}", gibibytes << 10);
        }
        let mut fix = format!(
            "For larger models, allow it {gibibytes} GiB with this, and then restart:\n{}",
            host.how_to_set(&settings)
        );
        if self.set_aside > self.total / 16 {
            fix += "\nAs it restarts, enter the BIOS and set the GPU's memory (\"UMA frame buffer\") to the least.";
        }
        Some(fix)
    }
}

pub fn gtt_size(host: &Host, backend: Backend) -> Option<Finding> {
    let share = Share::of(host, backend)?;
    let mut cause = format!(
        "The GPU can use {} of this machine's {}.",
        HumanBytes(share.usable),
        HumanBytes(share.total)
    );
    if share.usable == share.set_aside {
        cause += " The BIOS sets that aside, and ROCm uses no more.";
    } else if share.gpu.gtt
        > host
            .shared_memory(share.gpu)
            .map(|shared| shared.saturating_add(1 << 30))
    {
        cause += " The driver would allow more, but `ttm.pages_limit` does not.";
    }
    let level = if share.usable > share.total / 10 * 6 {
        Level::Ok
    } else {
        Level::Warning
    };
    Some(Finding::new(
        "gtt-size",
        level,
        cause,
        share.how_to_raise(host).unwrap_or_default(),
    ))
}

/// The setting that would let an integrated GPU hold a larger model, unless that has been made.
pub fn how_to_give_the_gpu_more(host: &Host, backend: Backend) -> Option<String> {
    Share::of(host, backend)?.how_to_raise(host)
}

/// Reports the short limit that Linux 7 puts on a GPU job. ROCm's own queues have no such limit, so this is a warning
/// only if Vulkan is used.
pub fn job_timeout(host: &Host, uses_vulkan: bool) -> Option<Finding> {
    let major: u32 = host.kernel()?.split('.').next()?.parse().ok()?;
    let in_the_module = host.read_system("/sys/module/amdgpu/parameters/lockup_timeout");
    let is_set = in_the_module.is_some_and(|value| !value.is_empty())
        || host
            .read_system("/proc/cmdline")
            .is_some_and(|line| line.contains("amdgpu.lockup_timeout="));
    if major < 7 || is_set || host.is_wsl() || !host.has_amd_gpu() {
        return None;
    }
    let level = if uses_vulkan {
        Level::Warning
    } else {
        Level::Ok
    };
    let cause = "Linux 7 resets the GPU when one job takes over 2 s. With Vulkan at a long context, that ends the server.";
    let fix = format!(
        "To allow a minute, run this, and then restart:\n{}",
        host.how_to_set("amdgpu.lockup_timeout=60000")
    );
    Some(Finding::new("job-timeout", level, cause, fix))
}

/// Mentions `-p no-peer-copy` on a machine with several GPUs. Wrong output leaves nothing in any log, so no log rule
/// could suggest it.
pub fn several_cards(host: &Host) -> Option<Finding> {
    let count = host.chosen_gpus().len();
    if count < 2 {
        return None;
    }
    let cause = format!(
        "There are {count} GPUs. On some boards, copying between them turns the output into gibberish."
    );
    let fix = Advice::build_with("If you see that", "-p no-peer-copy");
    Some(Finding::new("peer-copy", Level::Ok, cause, fix))
}

pub fn hangs_of_the_780m(host: &Host) -> Option<Finding> {
    const CURE: &str = "amdgpu.cwsr_enable=0";
    let chosen = host.chosen_gpus();
    let has_one = chosen.iter().any(|gpu| gpu.target.to_string() == "gfx1103");
    if !has_one
        || host.is_wsl()
        || host
            .read_system("/proc/cmdline")
            .is_some_and(|line| line.contains(CURE))
    {
        return None;
    }
    let cause = "The Radeon 780M and its kin can hang under ROCm, with \"MES failed to respond\" in the kernel's log.";
    let fix = format!(
        "If yours does, this cured it for one user. Restart afterwards.\n{}",
        host.how_to_set(CURE)
    );
    Some(Finding::new("780m-hang", Level::Ok, cause, fix))
}

/// Linux powers down an idle card that has no screen, and a server that has its model there may hang when it wakes.
pub fn card_that_powers_down(host: &Host) -> Option<Finding> {
    let is_forbidden = host
        .read_system("/sys/module/amdgpu/parameters/runpm")
        .is_some_and(|it| it == "0");
    let gpus = host.chosen_gpus().into_iter();
    let mut cards = gpus.filter(|gpu| !gpu.target.is_integrated());
    if is_forbidden || !cards.any(|gpu| powers_down(host, gpu)) {
        return None;
    }
    let cause = "The Radeon has no screen, so Linux powers it down when it is idle. The server can then hang or lose the GPU at its next request.";
    let fix = r#"To keep it on, which takes some watts more, run this, and then restart:
  echo 'ACTION=="bind", DRIVER=="amdgpu", ATTR{power/control}="on"' | sudo tee /etc/udev/rules.d/90-amdgpu-on.rules"#;
    Some(Finding::new("power-down", Level::Warning, cause, fix))
}

fn powers_down(host: &Host, gpu: &Gpu) -> bool {
    let Some(minor) = gpu.render_minor else {
        return false;
    };
    let device = format!("/sys/class/drm/renderD{minor}/device");
    let nodes = entries(&host.system(format!("{device}/drm")));
    let mut connectors = nodes.iter().flat_map(|node| entries(node));
    let has_a_screen = connectors.any(|connector| {
        std::fs::read_to_string(connector.join("status")).is_ok_and(|it| it.trim() == "connected")
    });
    !has_a_screen
        && host
            .read_system(format!("{device}/power/control"))
            .is_some_and(|it| it == "auto")
}
