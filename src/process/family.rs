//! A process and all that descends from it, for a child that cannot have a process group of its own.

use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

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

fn with_parent(folder: &Path) -> Option<(Pid, Pid)> {
    let id = Pid::from_raw(file_name(folder).parse().ok()?)?;
    let status = std::fs::read_to_string(folder.join("status")).ok()?;
    let parent = Pid::from_raw(field(&status, "PPid", ':')?.parse().ok()?)?;
    Some((id, parent))
}
