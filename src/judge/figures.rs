//! Remembers what was measured of good builds, so that the next night need not load the model with them again.

use serde::{Deserialize, Serialize};

use super::{GateSettings, Subject};
use crate::base::context::Context;
use crate::base::host::stamp;
use crate::base::store::{read_note, write_atomically};
use crate::base::types::Sha256;
use crate::build::runtime;
use crate::server::placement::Placement;

const MOST_ENTRIES: usize = 100;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub perplexity: Option<f64>,
    pub placement: Option<Placement>,
}

/// The oldest come first. The file is only a cache, so one that cannot be read or written costs nothing but time.
type Entries = Vec<(Sha256, Figures)>;

impl Figures {
    pub(super) fn recall(cx: &Context, subject: &Subject, settings: &GateSettings) -> Self {
        let key = key(cx, subject, settings);
        let found = entries(cx).into_iter().find(|(known, _)| *known == key);
        found.map(|(_, figures)| figures).unwrap_or_default()
    }

    pub(super) fn remember(&self, cx: &Context, subject: &Subject, settings: &GateSettings) {
        let key = key(cx, subject, settings);
        let mut entries = entries(cx);
        entries.retain(|(known, _)| *known != key);
        entries.push((key, self.clone()));
        let newest = &entries[entries.len().saturating_sub(MOST_ENTRIES)..];
        if let Ok(json) = serde_json::to_vec(newest) {
            let _ = write_atomically(&cx.store.figures_path(), json);
        }
    }
}

/// A figure holds for one build with one model, one text and one list of flags, under one driver.
fn key(cx: &Context, subject: &Subject, settings: &GateSettings) -> Sha256 {
    let Subject {
        build, workload, ..
    } = subject;
    let text = settings.text.as_deref().map(stamp);
    let mesa = runtime::mesa_under(&cx.host, &build.manifest.recipe);
    Sha256::of_value(&(build.id(), workload.fingerprint(), text, mesa))
}

fn entries(cx: &Context) -> Entries {
    read_note(&cx.store.figures_path()).unwrap_or_default()
}
