//! What takes the store's disk.

use std::path::PathBuf;

use serde::Serialize;

use crate::base::store::{Area, Store, disk_usage};

#[derive(Serialize)]
pub struct Usage {
    pub path: PathBuf,
    pub used: u64,
    pub free: Option<u64>,
    pub parts: Vec<Part>,
    /// The size of the models, which lie outside the store. Only `status` gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<u64>,
}

#[derive(Serialize)]
pub struct Part {
    pub name: &'static str,
    pub size: u64,
    /// Why `gc` keeps it.
    pub reason: &'static str,
}

impl Usage {
    /// What is under `leaving` is counted as gone.
    pub fn of(store: &Store, leaving: &[PathBuf]) -> Self {
        let part = |name, areas: &[Area], reason| {
            let paths = areas.iter().flat_map(|area| store.contents(*area));
            let size = paths
                .filter(|path| !leaving.contains(path))
                .map(|path| disk_usage(&path))
                .sum();
            Part { name, size, reason }
        };
        let mut caches = part(
            "caches",
            &[Area::Work, Area::VulkanSdks, Area::Comgr, Area::Logs],
            "they make the next build fast",
        );
        caches.size += disk_usage(&store.compile_cache_path()) + disk_usage(&store.kernels_path());
        let parts = vec![
            part(
                "builds",
                &[Area::Builds],
                "each variant's newest, and earlier ones to go back to",
            ),
            part(
                "ROCm",
                &[Area::Toolchains],
                "the newest builds and the previous one run on it",
            ),
            part(
                "downloads",
                &[Area::Files, Area::Downloads],
                "to repair a ROCm, and to build without a network",
            ),
            part(
                "sources",
                &[Area::Repositories],
                "so that an update fetches only what is new",
            ),
            caches,
        ];
        Self {
            path: store.root().to_owned(),
            used: parts.iter().map(|part| part.size).sum(),
            free: store.free_space(),
            models: None,
            parts,
        }
    }
}
