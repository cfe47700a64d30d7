//! `nightly.jsonl`: one line for each variant's night.

use std::io::Write;
use std::path::PathBuf;

use super::Night;
use crate::error::Result;
use crate::store::Store;

pub fn path(store: &Store) -> PathBuf {
    store.root().join("nightly.jsonl")
}

pub fn append(store: &Store, night: &Night) -> Result<()> {
    let mut file = fs_err::OpenOptions::new()
        .append(true)
        .create(true)
        .open(path(store))?;
    Ok(file.write_all((serde_json::to_string(night)? + "\n").as_bytes())?)
}

/// Oldest first. A line that a crash cut short is passed over.
pub fn read(store: &Store) -> Vec<Night> {
    let text = std::fs::read(path(store)).unwrap_or_default();
    text.split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}
