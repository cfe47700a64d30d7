//! How long ago something in the store was last used.

use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::base::host::entries;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long an unfinished download is kept. After this long, a night wants a newer tarball anyway.
const DAYS_FOR_A_DOWNLOAD: u32 = 7;
const DAYS_FOR_A_TRIAL: u32 = 30;

pub fn is_recent_download(folder: &Path) -> bool {
    let files = entries(folder);
    let mut writes = files
        .iter()
        .filter_map(|file| file.metadata().ok()?.modified().ok());
    writes.any(|time| is_within(time, DAYS_FOR_A_DOWNLOAD))
}

/// rocbake touches a build's folder when it uses the build. A program that was started directly shows only in the
/// access time of its file.
pub fn is_recently_used(build: &Path) -> bool {
    let touched = build.metadata().and_then(|folder| folder.modified());
    let programs = entries(&build.join("bin"));
    let starts = programs
        .iter()
        .filter_map(|file| file.metadata().ok()?.accessed().ok());
    starts
        .chain(touched)
        .any(|time| is_within(time, DAYS_FOR_A_TRIAL))
}

fn is_within(time: SystemTime, days: u32) -> bool {
    time.elapsed().unwrap_or_default() < DAY * days
}
