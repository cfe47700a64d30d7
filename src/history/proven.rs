//! The builds that have served a model, or have passed `answers` with it. A switch to such a build needs no gate.

use crate::base::store::{Store, read_note, write_atomically};
use crate::base::types::{BuildId, Sha256};
use crate::server::workload::Workload;

const MOST_ENTRIES: usize = 500;

pub fn is_proven(store: &Store, build: &BuildId, workload: &Workload) -> bool {
    entries(store).contains(&key(build, workload))
}

pub fn note(store: &Store, build: &BuildId, workload: &Workload) {
    let mut entries = without(store, build, workload);
    entries.push(key(build, workload));
    write(
        store,
        &entries[entries.len().saturating_sub(MOST_ENTRIES)..],
    );
}

pub fn withdraw(store: &Store, build: &BuildId, workload: &Workload) {
    write(store, &without(store, build, workload));
}

fn key(build: &BuildId, workload: &Workload) -> Sha256 {
    Sha256::of_value(&(build, workload.sources()))
}

fn entries(store: &Store) -> Vec<Sha256> {
    read_note(&store.proven_path()).unwrap_or_default()
}

fn without(store: &Store, build: &BuildId, workload: &Workload) -> Vec<Sha256> {
    let key = key(build, workload);
    let mut entries = entries(store);
    entries.retain(|entry| *entry != key);
    entries
}

/// A failed write is ignored. Its only cost is that `answers` runs once more.
fn write(store: &Store, entries: &[Sha256]) {
    if let Ok(json) = serde_json::to_vec(entries) {
        let _ = write_atomically(&store.proven_path(), json);
    }
}
