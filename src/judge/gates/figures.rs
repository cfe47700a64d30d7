//! Remembers what was measured of good builds, so that the next night need not load the model with them again.

use serde::{Deserialize, Serialize};

use super::GateRunner;
use crate::base::host::stamp;
use crate::base::store::{Build, write_atomically};
use crate::base::types::Sha256;
use crate::build::runtime;
use crate::server::placement::Placement;

const MOST_ENTRIES: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Figures {
    pub perplexity: Option<f64>,
    pub placement: Option<Placement>,
}

/// The oldest come first. The file is only a cache, so one that cannot be read or written costs nothing but time.
type Entries = Vec<(Sha256, Figures)>;

impl GateRunner<'_> {
    pub(super) fn stored_figures(&self, build: &Build) -> Figures {
        let key = self.key(build);
        let found = self.entries().into_iter().find(|(known, _)| *known == key);
        found.map(|(_, figures)| figures).unwrap_or_default()
    }

    pub(super) fn remember_placement(&self, build: &Build, placement: Option<Placement>) {
        let figures = self.stored_figures(build);
        self.remember(
            build,
            Figures {
                placement,
                ..figures
            },
        );
    }

    pub(super) fn remember_perplexity(&self, build: &Build, perplexity: f64) {
        let mut figures = self.stored_figures(build);
        figures.perplexity = Some(perplexity);
        self.remember(build, figures);
    }

    fn remember(&self, build: &Build, figures: Figures) {
        let key = self.key(build);
        let mut entries = self.entries();
        entries.retain(|(known, _)| *known != key);
        entries.push((key, figures));
        let newest = &entries[entries.len().saturating_sub(MOST_ENTRIES)..];
        if let Ok(json) = serde_json::to_vec(newest) {
            let _ = write_atomically(&self.cx.store.figures_path(), json);
        }
    }

    /// A figure holds for one build with one model, one text and one list of flags, under one driver.
    fn key(&self, build: &Build) -> Sha256 {
        let text = self.setup.check.text.as_deref().map(stamp);
        let mesa = runtime::mesa_under(&self.cx.host, &build.manifest.recipe);
        Sha256::of_value(&(build.id(), self.setup.workload.fingerprint(), text, mesa))
    }

    fn entries(&self) -> Entries {
        let json = std::fs::read(self.cx.store.figures_path()).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }
}
