//! How much memory the GPU may use, and what is known to go wrong with GPUs like these.

use indicatif::HumanBytes;

use super::{Finding, Level, ok};
use crate::host::Host;
use crate::types::Advice;

const PAGES_PER_GIBIBYTE: u64 = 262_144;

pub fn gtt_size(host: &Host) -> Option<Finding> {
    let chosen = host.chosen_gpus();
    let gpu = chosen.iter().find(|gpu| gpu.target.is_integrated())?;
    let shared = host.shared_memory(gpu)?;
    let ram = host.memory("MemTotal")?;
    let mut cause = format!(
        "The GPU may use {} of this machine's {}.",
        HumanBytes(shared),
        HumanBytes(ram)
    );
    // Where the BIOS has set most of the memory aside for the GPU, its share of the rest matters little.
    if shared > ram / 10 * 6 || gpu.memory.is_some_and(|own| own >= ram) {
        return Some(ok("gtt-size", cause));
    }
    if gpu.gtt.is_some_and(|gtt| gtt > shared + (1 << 30)) {
        cause += " The driver would allow more, but `ttm.pages_limit` does not.";
    }

    let gibibytes = (ram - ram / 8) >> 30;
    let module = if host.has_file("/sys/module/amdttm") {
        "amdttm"
    } else {
        "ttm"
    };
    let mut settings = format!("{module}.pages_limit={}", gibibytes * PAGES_PER_GIBIBYTE);
    // Where this one is set, the driver goes by it.
    let command_line = host.read_system("/proc/cmdline").unwrap_or_default();
    if command_line.contains("amdgpu.gttsize=") && gpu.gtt < Some(gibibytes << 30) {
        settings += &format!(" amdgpu.gttsize={}", gibibytes << 10);
    }
    let fix = format!(
        "For larger models, allow it {gibibytes} GiB with this, and then restart:\n{}",
        host.how_to_set(&settings)
    );
    Some(Finding::new("gtt-size", Level::Warning, cause, fix))
}

/// The setting that would let an integrated GPU hold a larger model, unless that has been made.
pub fn how_to_give_the_gpu_more(host: &Host) -> Option<String> {
    let finding = gtt_size(host).filter(|finding| finding.level == Level::Warning)?;
    Some(finding.fix.to_string())
}

/// Wrong output leaves nothing in any log, so this is the only place to find the cure.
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
