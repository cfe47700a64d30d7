//! `nightly.jsonl`: one line for each variant's night.

use std::io::Write;
use std::os::unix::fs::FileExt;

use super::{Night, NightOutcome};
use crate::base::error::Result;
use crate::base::migrations;
use crate::base::store::Store;
use crate::base::types::BuildId;

pub fn append(store: &Store, night: &Night) -> Result<()> {
    let mut line = serde_json::to_string(night)? + "\n";
    fs_err::create_dir_all(store.root())?;
    let mut file = fs_err::OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .open(store.nights_path())?;
    // A crash may have cut the last line short. If so, end that line first, so that the new line stays readable.
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.file().read_exact_at(&mut last, offset)?;
    }
    if last != [b'\n'] {
        line.insert(0, '\n');
    }
    Ok(file.write_all(line.as_bytes())?)
}

/// The nights of these variants, or of all if none is named, oldest first.
pub fn read(store: &Store, variants: &[String]) -> Vec<Night> {
    let text = std::fs::read(store.nights_path()).unwrap_or_default();
    // A line that a crash cut short is passed over.
    let mut nights: Vec<Night> = text
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .map(with_its_logs)
        .collect();
    if !variants.is_empty() {
        nights.retain(|night| variants.contains(&night.variant));
    }
    nights
}

/// rocbake 0.1.0 wrote no `logs`, and named a log only at the end of a line of the detail.
fn with_its_logs(mut night: Night) -> Night {
    if night.logs.is_empty() {
        night.logs = migrations::logs_named_by_version_0_1(&night.detail);
    }
    night
}

/// The last night that judged this build, if that night kept it back.
pub fn night_that_held(store: &Store, id: &BuildId) -> Option<Night> {
    let judged = |night: &Night| night.id.as_ref() == Some(id) && !night.gates.is_empty();
    let last = read(store, &[]).into_iter().rfind(judged)?;
    (last.outcome == NightOutcome::Held).then_some(last)
}

/// The build that a variant's next night may take up again, since no verdict on it was reached.
pub fn deferred_build<'a>(nights: &'a [Night], variant: &str) -> Option<&'a BuildId> {
    let last = nights
        .iter()
        .rfind(|night| night.variant == variant && night.id.is_some())?;
    if last.outcome != NightOutcome::Deferred {
        return None;
    }
    last.id.as_ref()
}
