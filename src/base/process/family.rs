//! A process and all that descends from it, for a child that cannot have a process group of its own.

use std::path::Path;
use std::time::{Duration, Instant};

use procfs::process::{Process, Stat, all_processes};
use rustix::process::{Pid, Signal, kill_process, test_kill_process_group};
use rustix::time::{ClockId, clock_gettime};

use crate::base::host::file_name;

/// Kills a process, its children, and so on. It may be the caller itself.
pub fn kill(root: Pid) {
    for member in members(root.as_raw_pid()).iter().rev() {
        if let Some(pid) = Pid::from_raw(member.pid) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
    // Kill the root directly too, in case /proc could not be read.
    let _ = kill_process(root, Signal::KILL);
}

/// The root and its descendants, each parent before its children.
fn members(root: i32) -> Vec<Stat> {
    let (mut family, mut others): (Vec<_>, Vec<_>) = processes().partition(|it| it.pid == root);
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|member| member.pid) {
        family.extend(others.extract_if(.., |it| it.ppid == parent));
        next += 1;
    }
    family
}

/// A process that ends meanwhile is left out.
fn processes() -> impl Iterator<Item = Stat> {
    let all = all_processes().into_iter().flatten();
    all.filter_map(|process| process.ok()?.stat().ok())
}

/// The time that the process with this folder in /proc and its children have computed for, in the kernel's ticks.
pub fn ticks_used(process: &Path) -> u64 {
    let family = file_name(process).parse().map(members).unwrap_or_default();
    family.iter().map(|it| it.utime + it.stime).sum()
}

/// A server writes nothing but its log, so this number moves when it logs. What it sends to clients does not count.
pub fn bytes_written(process: &Path) -> Option<u64> {
    let process = Process::new_with_root(process.to_owned()).ok()?;
    Some(process.io().ok()?.wchar)
}

/// For how long the process with this folder in /proc has run.
pub fn age(process: &Path) -> Option<Duration> {
    let ticks = Process::new_with_root(process.to_owned())
        .ok()?
        .stat()
        .ok()?
        .starttime;
    let since_boot = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    Some(since_boot.saturating_sub(Duration::from_secs(ticks / procfs::ticks_per_second())))
}

/// When the process started. This distinguishes it from a later process with the same id.
pub fn start_time(process: &Path) -> Option<String> {
    let process = Process::new_with_root(process.to_owned()).ok()?;
    Some(process.stat().ok()?.starttime.to_string())
}

/// Returns once no process of a group is left alive, or after `limit`.
pub fn wait_for_the_end_of(group: Pid, limit: Duration) {
    let start = Instant::now();
    let is_living_member = |it: Stat| it.pgrp == group.as_raw_pid() && is_alive(&it);
    while test_kill_process_group(group).is_ok()
        && processes().any(is_living_member)
        && start.elapsed() < limit
    {
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A zombie still counts as a member of its group, and in a container nobody may ever collect it.
fn is_alive(process: &Stat) -> bool {
    // The first thread becomes a zombie while the others still hold the memory.
    process.state != 'Z' || process.num_threads > 1
}
