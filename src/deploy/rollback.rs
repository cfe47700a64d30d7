//! Goes back to the build that was in use before, and to its versions.

use super::Draft;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::{Activation, Build, Rejected, StoreError};
use crate::base::types::{BuildId, Name, Sha256};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0} has no earlier build to go back to")]
#[diagnostic(help("`rocbake list` shows the builds, and `rocbake use` switches to any of them"))]
struct NothingEarlier(String);

impl Problem for NothingEarlier {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub struct WayBack {
    pub left: Activation,
    pub earlier: Activation,
    /// The key of the versions that were banned, if any. Nothing is banned if both builds have the same versions.
    pub ban: Option<Sha256>,
}

impl Draft<'_> {
    /// With a `variant`, this goes back among that variant's builds, and moves `current` only if it is on that variant.
    pub fn roll_back(&mut self, variant: Option<&Name>) -> Result<Activation> {
        Ok(self.go_back(variant, "you rolled back from it")?.earlier)
    }

    /// `reason` is stored with the ban. A night shows it when it skips the banned versions.
    pub fn go_back(&mut self, variant: Option<&Name>, reason: &str) -> Result<WayBack> {
        let nothing_earlier = || NothingEarlier(variant.map_or("the store", |name| name).into());
        let left = match variant {
            Some(name) if !self.state.is_current_variant(name) => Activation {
                variant: name.clone(),
                id: self
                    .state
                    .head_of(name)
                    .ok_or_else(nothing_earlier)?
                    .id
                    .clone(),
            },
            _ => self.state.current.clone().ok_or(StoreError::NoCurrent)?,
        };
        let earlier = self
            .build_before(&left, variant)
            .ok_or_else(nothing_earlier)?;

        // Without a ban, the next night would bring back the versions that the user has just left.
        let mut ban = None;
        if earlier.variant == left.variant && self.has_been_in_use(&left) {
            ban = self.ban(&left, &earlier.id, reason);
        }
        if self.state.current.as_ref() == Some(&left) {
            self.forget_all_since(&earlier, variant);
            self.state.current = Some(earlier.clone());
        }
        self.take_variant_back_to(&earlier);
        Ok(WayBack { left, earlier, ban })
    }

    fn build_before(&self, left: &Activation, variant: Option<&Name>) -> Option<Activation> {
        let will_do = |id: &BuildId| *id != left.id && self.cx.store.build_path(id).exists();
        let mut used = self
            .state
            .previous
            .iter()
            .rev()
            .filter(|it| will_do(&it.id));
        let Some(name) = variant else {
            return used.next().cloned();
        };
        let history = &self.state.variants.get(name)?.history;
        // A variant's own link can lead only to a build in its history.
        let can_be_linked = |id: &BuildId| {
            self.state.is_current_variant(name) || history.iter().any(|entry| entry.id == *id)
        };
        let is_served = self.is_served(name) && !self.state.is_current_variant(name);
        if !is_served
            && let Some(earlier) = used.find(|it| it.variant == *name && can_be_linked(&it.id))
        {
            return Some(earlier.clone());
        }
        let place = history.iter().position(|entry| entry.id == left.id);
        let older = &history[..place.unwrap_or(history.len())];
        Some(Activation {
            variant: name.clone(),
            id: older.iter().rfind(|entry| will_do(&entry.id))?.id.clone(),
        })
    }

    /// Whether a service follows the variant's own link, and so has run each build of its history.
    fn is_served(&self, name: &Name) -> bool {
        let mut services = self.state.services.values();
        services.any(|service| service.variant.as_ref() == Some(name))
    }

    fn has_been_in_use(&self, build: &Activation) -> bool {
        let mut used = self.state.previous.iter().chain(&self.state.current);
        used.any(|it| it.id == build.id) || self.is_served(&build.variant)
    }

    fn ban(&mut self, left: &Activation, earlier: &BuildId, reason: &str) -> Option<Sha256> {
        let pair = self.pair_of(&left.variant, &left.id)?;
        if self.pair_of(&left.variant, earlier) == Some(pair) {
            return None;
        }
        self.state
            .variants
            .get_mut(&left.variant)?
            .reject(Rejected {
                pair,
                under: None,
                reason: reason.to_owned(),
            });
        Some(pair)
    }

    /// The key by which a build is banned.
    /// A build that a night held back is in no history, so its versions come from its manifest.
    fn pair_of(&self, name: &Name, id: &BuildId) -> Option<Sha256> {
        let variant = self.state.variants.get(name)?;
        if variant.selection.publisher().is_some() {
            return Some(Rejected::published(id));
        }
        let history = &variant.history;
        if let Some(entry) = history.iter().find(|entry| entry.id == *id) {
            return Some(Rejected::pair(&entry.pins));
        }
        let build = Build::open(&self.cx.store.build_path(id)).ok()??;
        Some(Rejected::pair(&build.manifest.pins))
    }

    /// Drops `earlier` and later builds from `previous`, so that a second rollback goes further back, not forward.
    fn forget_all_since(&mut self, earlier: &Activation, variant: Option<&Name>) {
        let previous = &mut self.state.previous;
        let Some(place) = previous.iter().rposition(|it| it == earlier) else {
            return;
        };
        let mut since = previous.split_off(place);
        since.retain(|it| variant.is_some_and(|name| it.variant != *name));
        previous.extend(since);
    }

    /// Moves the variant's history and lock back too. Otherwise the lock would bring back a later build.
    fn take_variant_back_to(&mut self, earlier: &Activation) {
        let Some(variant) = self.state.variants.get_mut(&earlier.variant) else {
            return;
        };
        let history = &mut variant.history;
        if let Some(place) = history.iter().position(|entry| entry.id == earlier.id)
            && place + 1 < history.len()
        {
            history.truncate(place + 1);
            let pins = history[place].pins.clone();
            self.pin(&earlier.variant, &pins);
        }
    }
}
