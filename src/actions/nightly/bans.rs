//! The pairs of a ROCm and a source that a variant's nights do not try again.

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Tools;
use crate::base::store::Rejected;
use crate::base::types::{Pins, Sha256};
use crate::build::recipe::Variant;
use crate::build::runtime;
use crate::judge::measure::CheckSetup;

/// Why a pair is banned.
#[derive(Clone, Copy)]
pub enum Rejection {
    /// The user went back from it. That holds whatever the recipe says.
    RolledBack,
    /// It failed under these conditions. Others earn it another try.
    Failed { under: Sha256 },
}

impl Rejection {
    fn of(stored: &Rejected) -> Self {
        match stored.under {
            Some(under) => Self::Failed { under },
            None => Self::RolledBack,
        }
    }

    fn holds_under(self, conditions: Sha256) -> bool {
        match self {
            Self::RolledBack => true,
            Self::Failed { under } => under == conditions,
        }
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
}

impl<'a> Bans<'a> {
    pub fn new(cx: &'a Context, variant: &'a Variant, setup: &CheckSetup) -> Self {
        let mut versions = None;
        if variant.selection.publisher().is_none() {
            let tools = Tools::find(&cx.host, &variant.recipe.backends());
            versions = tools.ok().map(|tools| tools.versions());
        }
        if let Some(mesa) = runtime::mesa_under(&cx.host, &variant.recipe) {
            versions.get_or_insert_default().insert("mesa".into(), mesa);
        }
        let machine = (versions, cx.host.kernel());
        Self {
            cx,
            variant,
            conditions: Sha256::of_value(&(&variant.recipe, setup, machine)),
        }
    }

    /// The newest ban on these versions that still holds.
    pub fn find(&self, pins: &Pins) -> Result<Option<Ban>> {
        let state = self.cx.store.state()?;
        let Some(known) = state.variants.get(&self.variant.name) else {
            return Ok(None);
        };
        let pair = Rejected::pair(pins);
        for stored in known.rejected.iter().rev() {
            let rejection = Rejection::of(stored);
            if stored.pair == pair && rejection.holds_under(self.conditions) {
                let reason = stored.reason.clone();
                return Ok(Some(Ban { rejection, reason }));
            }
        }
        Ok(None)
    }

    pub fn impose(&self, pins: &Pins, failure: &str) -> Result<()> {
        let pair = Rejected::pair(pins);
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

    pub fn lift(&self, pins: &Pins) -> Result<()> {
        let pair = Rejected::pair(pins);
        self.cx.store.update(|state| {
            let known = self.variant.register(self.cx, state);
            known.rejected.retain(|old| old.pair != pair);
            Ok(())
        })
    }
}
