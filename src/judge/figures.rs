//! Remembers what was measured of good builds, so that the next night need not load the model with them again.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::drift::{self, Lineage};
use super::observe::Observation;
use super::speeds::medians;
use super::{GateSettings, Subject};
use crate::base::context::Context;
use crate::base::host::stamp;
use crate::base::store::{read_note, write_atomically};
use crate::base::types::{Gate, Sha256};
use crate::build::runtime;
use crate::server::placement::Placement;

const MOST_ENTRIES: usize = 100;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub perplexity: Option<f64>,
    pub placement: Option<Placement>,
    /// The perplexities of the builds that this build has replaced, each with the time when it was replaced.
    #[serde(default)]
    pub earlier_perplexities: Vec<(Timestamp, f64)>,
    #[serde(default)]
    pub speeds: Lineage,
}

/// Oldest first. The file is only a cache, so a failure to read or write it costs nothing but time.
type Entries = Vec<(Sha256, Figures)>;

impl Figures {
    /// Records what a gate has measured of a build that did not fail that gate.
    pub(super) fn learn(
        &mut self,
        gate: Gate,
        new: &Observation,
        old: Option<&Observation>,
        now: Timestamp,
    ) {
        let seen = new.figures();
        match (gate, old) {
            (Gate::Answers, _) => self.placement = seen.placement.or(self.placement.take()),
            (Gate::Perplexity, None) => self.perplexity = seen.perplexity.or(self.perplexity),
            (Gate::Perplexity, Some(old)) => {
                self.perplexity = seen.perplexity.or(self.perplexity);
                self.earlier_perplexities = old.remembered.recent_perplexities(now).collect();
                let replaced = old.figures().perplexity.or(old.remembered.perplexity);
                self.earlier_perplexities
                    .extend(replaced.map(|figure| (now, figure)));
            }
            (Gate::Speed, Some(old)) => {
                self.speeds = old.remembered.speeds.continued(
                    &medians(old.runs()),
                    &medians(new.runs()),
                    now,
                );
            }
            _ => {}
        }
    }

    pub fn recent_perplexities(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, f64)> {
        let earlier = self.earlier_perplexities.iter().copied();
        earlier.filter(move |(time, _)| drift::is_recent(*time, now))
    }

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
    Sha256::of_value(&(
        build.id(),
        workload.fingerprint(),
        text,
        mesa,
        cx.host.kernel(),
    ))
}

fn entries(cx: &Context) -> Entries {
    read_note(&cx.store.figures_path()).unwrap_or_default()
}
