//! The pairs of a ROCm and a source that a variant's nights do not try again.

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Tools;
use crate::base::store::{Entry, Rejected, Store};
use crate::base::types::{BuildId, Check, Pins, Sha256};
use crate::build::recipe::Variant;
use crate::build::runtime;
use crate::server::workload::Workload;

/// Why a pair is banned.
#[derive(Clone, Copy, PartialEq)]
pub enum Rejection {
    /// The user or the watch rolled back from the pair. This ban holds even if the recipe changes.
    RolledBack,
    /// The pair failed under the present conditions. It is tried again if they change.
    Failed,
}

/// What a night could take next.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub pins: &'a Pins,
    /// The build's id, if it comes prebuilt from a publisher.
    pub published: Option<&'a BuildId>,
}

impl<'a> Offer<'a> {
    pub fn to_compile(pins: &'a Pins) -> Self {
        Self {
            pins,
            published: None,
        }
    }

    pub fn is(self, entry: &Entry) -> bool {
        match self.published {
            Some(id) => *id == entry.id,
            None => Rejected::pair(self.pins) == Rejected::pair(&entry.pins),
        }
    }

    fn key(self) -> Sha256 {
        self.published
            .map_or_else(|| Rejected::pair(self.pins), Rejected::published)
    }
}

pub struct Ban {
    pub rejection: Rejection,
    pub reason: String,
}

pub struct Bans<'a> {
    cx: &'a Context,
    variant: &'a Variant,
    /// What a verdict depends on besides the versions: the recipe, the gates, the tools, the kernel and Mesa.
    conditions: Sha256,
    /// The same hash as format 1 computed it, which included the hooks.
    conditions_of_format_1: Sha256,
}

#[derive(serde::Serialize)]
struct Trial<'a> {
    check: &'a Check,
    workload: &'a Workload,
}

impl<'a> Bans<'a> {
    pub fn new(cx: &'a Context, variant: &'a Variant, check: &Check, workload: &Workload) -> Self {
        let mut versions = None;
        if variant.selection.publisher().is_none() {
            let tools = Tools::find(&cx.host, &variant.recipe.backends());
            versions = tools.ok().map(|tools| tools.versions());
        }
        if let Some(mesa) = runtime::mesa_under(&cx.host, &variant.recipe) {
            versions.get_or_insert_default().insert("mesa".into(), mesa);
        }
        let machine = (versions, cx.host.kernel());
        let hash = |check: &Check| {
            Sha256::of_value(&(&variant.recipe, Trial { check, workload }, &machine))
        };
        Self {
            cx,
            variant,
            conditions: hash(&check.without_hooks()),
            conditions_of_format_1: hash(check),
        }
    }

    /// The newest ban on these versions that still holds.
    pub fn find(&self, offer: Offer<'_>) -> Result<Option<Ban>> {
        let state = self.cx.store.state()?;
        let Some(known) = state.variants.get(&self.variant.name) else {
            return Ok(None);
        };
        // Format 1 banned a publisher's build by its versions.
        let keys = [offer.key(), Rejected::pair(offer.pins)];
        for stored in known.rejected.iter().rev() {
            let rejection = match stored.under {
                None => Rejection::RolledBack,
                Some(under) if [self.conditions, self.conditions_of_format_1].contains(&under) => {
                    Rejection::Failed
                }
                Some(_) => continue,
            };
            if keys.contains(&stored.pair) {
                let reason = stored.reason.clone();
                return Ok(Some(Ban { rejection, reason }));
            }
        }
        Ok(None)
    }

    pub fn impose(&self, offer: Offer<'_>, failure: &str) -> Result<()> {
        let pair = offer.key();
        self.cx.store.update(|state| {
            let known = self.variant.register(self.cx, state);
            known.rejected.retain(|old| old.pair != pair);
            known.reject(Rejected {
                pair,
                under: Some(self.conditions),
                reason: format!("on {} {failure}", self.cx.host.today),
            });
            Ok(())
        })
    }

    pub fn lift(&self, offer: Offer<'_>) -> Result<()> {
        let pair = offer.key();
        self.cx.store.update(|state| {
            let known = self.variant.register(self.cx, state);
            known.rejected.retain(|old| old.pair != pair);
            Ok(())
        })
    }
}

/// Lifts the ban that a rollback has put on a pair, in every variant.
pub fn lift_everywhere(store: &Store, pair: Sha256) -> Result<()> {
    store.update(|state| {
        for variant in state.variants.values_mut() {
            variant
                .rejected
                .retain(|old| old.pair != pair || old.under.is_some());
        }
        Ok(())
    })
}
