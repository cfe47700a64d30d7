//! Finds out which files a service needs, so that none of them is removed.

use std::path::{Path, PathBuf};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{file_name, files_below, leads_through};
use crate::deploy::Server;
use crate::server::models::CachedModel;
use crate::server::router::LoadState;

/// The files that one service needs.
pub struct Use {
    pub server: Server,
    pub paths: Vec<PathBuf>,
    /// The preset of a router that does not answer, in lower case. Whatever it mentions counts as in use.
    unread_preset: String,
}

impl Use {
    /// A router offers all that is in the cache. It needs what its folder or its preset names, and what it has loaded.
    pub fn of(cx: &Context, server: Server) -> Result<Self> {
        let mut paths = [server.workload.sources(), server.workload.inputs()].concat();
        let routed_models = server.routed_models()?;
        let mut unread_preset = String::new();
        if routed_models.is_empty()
            && let Some(preset) = server.workload.value("--models-preset")
        {
            unread_preset = std::fs::read_to_string(server.workload.folder.join(preset))
                .unwrap_or_default()
                .to_lowercase();
        }
        for routed in routed_models {
            if !routed.is_only_in_the_cache() || routed.state() != LoadState::Unloaded {
                let workload = routed.workload(cx, &server.workload);
                paths.extend(workload.inputs().into_iter().chain(workload.model));
            }
        }
        let folders = Vec::from_iter(paths.iter().filter(|path| path.is_dir()).cloned());
        paths.extend(folders.iter().flat_map(|folder| files_below(folder)));
        Ok(Self {
            server,
            paths,
            unread_preset,
        })
    }

    pub fn needs(&self, model: &Path) -> bool {
        let is_mentioned = |word: &str| self.unread_preset.contains(&word.to_lowercase());
        let is_in_the_preset = || {
            is_mentioned(file_name(model))
                || CachedModel::at(model).is_some_and(|it| is_mentioned(&it.name.repo))
        };
        self.paths.iter().any(|path| leads_through(path, model))
            || (!self.unread_preset.is_empty() && is_in_the_preset())
    }
}
