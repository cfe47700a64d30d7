//! A process and all that descends from it, for a child that cannot have a process group of its own.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, test_kill_process_group};

use crate::base::host::{entries, field, file_name};

/// Kills a process, its children, and so on. It may be the caller itself.
pub fn kill(root: Pid) {
    for member in members(root).into_iter().rev() {
        let _ = kill_process(member, Signal::KILL);
    }
}

fn members(root: Pid) -> Vec<Pid> {
    let processes: Vec<_> = entries(Path::new("/proc"))
        .iter()
        .filter_map(|folder| with_parent(folder))
        .collect();
    let mut family = vec![root];
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        family.extend(
            processes
                .iter()
                .filter(|(_, parent)| *parent == member)
                .map(|(child, _)| *child),
        );
        next += 1;
    }
    family
}

/// The time that the process with this folder in /proc and its children have computed for, in the kernel's ticks.
pub fn ticks_used(process: &Path) -> u64 {
    let root = file_name(process).parse().ok().and_then(Pid::from_raw);
    let mut ticks = 0;
    for member in root.into_iter().flat_map(members) {
        let fields = stat_fields(format!("/proc/{member}").as_ref());
        // These two are the time in the program and the time in the kernel.
        let times = fields.iter().skip(11).take(2);
        ticks += times
            .filter_map(|time| time.parse::<u64>().ok())
            .sum::<u64>();
    }
    ticks
}

/// This tells a process from a later one with the same number.
pub fn start_time(process: &Path) -> Option<String> {
    stat_fields(process).into_iter().nth(19)
}

/// The fields that follow the program's name.
fn stat_fields(process: &Path) -> Vec<String> {
    let stat = std::fs::read_to_string(process.join("stat")).unwrap_or_default();
    let after_the_name = stat.rsplit(") ").next().unwrap_or_default();
    after_the_name.split(' ').map(str::to_owned).collect()
}

/// Returns once no process of a group is left alive, or after `limit`.
pub fn wait_for_the_end_of(group: Pid, limit: Duration) {
    let start = Instant::now();
    // A zombie still counts as a member, and in a container nobody may ever collect it.
    let has_living_member = || {
        test_kill_process_group(group).is_ok()
            && entries(Path::new("/proc"))
                .iter()
                .any(|folder| lives_in(folder, group))
    };
    while has_living_member() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn lives_in(folder: &Path, group: Pid) -> bool {
    let fields = stat_fields(folder);
    let [state, _parent, own_group, ..] = &fields[..] else {
        return false;
    };
    // The first thread becomes a zombie while the others still hold the memory.
    let has_other_threads = fields.get(17).is_some_and(|count| count != "1");
    own_group.parse() == Ok(group.as_raw_pid()) && (state != "Z" || has_other_threads)
}

fn with_parent(folder: &Path) -> Option<(Pid, Pid)> {
    let id = Pid::from_raw(file_name(folder).parse().ok()?)?;
    let status = std::fs::read_to_string(folder.join("status")).ok()?;
    let parent = Pid::from_raw(field(&status, "PPid", ':')?.parse().ok()?)?;
    Some((id, parent))
}
