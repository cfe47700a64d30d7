//! A process and all that descends from it, for a child that cannot have a process group of its own.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, test_kill_process_group};

use crate::host::{entries, field, file_name};

/// Kills a process, its children, and so on. It may be the caller itself.
pub fn kill(root: Pid) {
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
    for member in family.into_iter().rev() {
        let _ = kill_process(member, Signal::KILL);
    }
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
    let stat = std::fs::read_to_string(folder.join("stat")).unwrap_or_default();
    let after_the_name = stat.rsplit(") ").next().unwrap_or_default();
    let fields: Vec<_> = after_the_name.split(' ').collect();
    let [state, _parent, own_group, ..] = fields[..] else {
        return false;
    };
    // The first thread becomes a zombie while the others still hold the memory.
    let has_other_threads = fields.get(17).is_some_and(|count| *count != "1");
    own_group.parse() == Ok(group.as_raw_pid()) && (state != "Z" || has_other_threads)
}

fn with_parent(folder: &Path) -> Option<(Pid, Pid)> {
    let id = Pid::from_raw(file_name(folder).parse().ok()?)?;
    let status = std::fs::read_to_string(folder.join("status")).ok()?;
    let parent = Pid::from_raw(field(&status, "PPid", ':')?.parse().ok()?)?;
    Some((id, parent))
}
