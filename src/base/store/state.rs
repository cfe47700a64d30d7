//! `state.json`: the variants and what is current. The links and the .env files are derived from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Format, Pending, Store, read_versioned, write_atomically, write_privately};
use crate::base::error::Result;
use crate::base::types::{
    BuildId, FORMAT, FinishedPins, Name, Pins, Selection, Service, Settings, Sha256,
};

/// How many entries a history keeps. Older ones are of no use to `rollback`, and would slow every command.
const LONGEST_HISTORY: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    version: u32,
    pub current: Option<Activation>,
    /// What was current before, oldest first.
    pub previous: Vec<Activation>,
    pub variants: BTreeMap<Name, VariantState>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<Name, Service>,
    /// config.toml's `[env]` and `[check]`, as they were at the last change.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    pub machine: Settings,
    /// The pause of the servers, or the change to them, that is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Pending>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activation {
    pub variant: Name,
    pub id: BuildId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VariantState {
    /// The recipe's name.
    pub recipe: Name,
    pub selection: Selection,
    pub settings: Settings,
    /// `ROCR_VISIBLE_DEVICES`, where the variant leaves out one of the machine's GPUs.
    pub visible_devices: Option<String>,
    /// Oldest first. The variant's link points at the last.
    pub history: Vec<Entry>,
    pub rejected: Vec<Rejected>,
    /// The pins that its lock last held. `gc` uses them while the lock is missing, as on a disk that is not mounted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pinned: Option<FinishedPins>,
    /// The time of the newest index that has been seen from its publisher.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_published: Option<jiff::Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: BuildId,
    pub pins: FinishedPins,
}

/// A toolchain and a source that `nightly` is not to try together again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub pair: Sha256,
    /// The hash of the recipe, gates and tools that the pair failed with. If those change, the pair is tried again.
    pub under: Option<Sha256>,
    pub reason: String,
}

impl Rejected {
    /// The key of a follower's ban. It is made of the build's id, since a publisher may fix a build without a new
    /// version.
    pub fn published(id: &BuildId) -> Sha256 {
        Sha256::of_value(&("published", id))
    }

    pub fn pair(pins: &Pins) -> Sha256 {
        let source = pins.built_source();
        let rocm = pins.toolchain.as_ref();
        let mut pair = Sha256::of_value(&(
            rocm.map(|pin| pin.url.file_name()),
            rocm.and_then(|pin| pin.size),
            &source.commit,
            &source.tree,
        ));
        if let Some(set) = &pins.patch_set {
            pair = Sha256::of_value(&(pair, set.patches, &set.result));
        }
        if pins.pull_requests.is_empty() && pins.patch_files.is_empty() {
            return pair;
        }
        // The patches are part of the key, since a patch that has changed may have been fixed.
        Sha256::of_value(&(pair, &pins.pull_requests, &pins.patches))
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    list.push(item);
    list.drain(..list.len().saturating_sub(LONGEST_HISTORY));
}

impl VariantState {
    pub fn head(&self) -> Option<&Entry> {
        self.history.last()
    }

    pub fn advance(&mut self, entry: Entry) {
        self.history.retain(|old| old.id != entry.id);
        push_bounded(&mut self.history, entry);
    }

    pub fn reject(&mut self, rejected: Rejected) {
        push_bounded(&mut self.rejected, rejected);
    }
}

impl State {
    fn empty() -> Self {
        Self {
            version: FORMAT,
            current: None,
            previous: Vec::new(),
            variants: BTreeMap::new(),
            services: BTreeMap::new(),
            machine: Settings::default(),
            pending: None,
        }
    }

    /// Whether the state file must be private. Otherwise it stays readable, so that other users can run the store's
    /// builds.
    fn may_hold_secrets(&self) -> bool {
        let may_hold_one = |variant: &VariantState| {
            let publisher = variant.selection.publisher();
            !variant.settings.is_empty() || publisher.is_some_and(|it| it.folder.has_credentials())
        };
        !self.services.is_empty()
            || self.pending.is_some()
            || !self.machine.is_empty()
            || self.variants.values().any(may_hold_one)
    }

    /// The variant whose builds a service runs just now.
    pub fn followed_by<'a>(&'a self, service: &'a Service) -> Option<&'a Name> {
        let current = self.current.as_ref().map(|current| &current.variant);
        service.variant.as_ref().or(current)
    }

    /// The build that a service's stable path leads to.
    pub fn build_of(&self, service: &Service) -> Option<&BuildId> {
        match &service.variant {
            Some(variant) => Some(&self.head_of(variant)?.id),
            None => Some(&self.current.as_ref()?.id),
        }
    }

    pub fn make_current(&mut self, next: Activation) {
        if let Some(old) = self.current.take()
            && old.id != next.id
        {
            push_bounded(&mut self.previous, old);
        }
        self.current = Some(next);
    }

    pub fn is_current(&self, id: &BuildId) -> bool {
        self.current
            .as_ref()
            .is_some_and(|current| current.id == *id)
    }

    /// Whether `rollback` would come to this build, if it is typed often enough.
    pub fn can_go_back_to(&self, id: &BuildId) -> bool {
        let mut entries = self.variants.values().flat_map(|variant| &variant.history);
        self.previous.iter().any(|earlier| earlier.id == *id)
            || entries.any(|entry| entry.id == *id)
    }

    pub fn is_current_variant(&self, name: &Name) -> bool {
        self.current
            .as_ref()
            .is_some_and(|current| current.variant == *name)
    }

    /// Whether a variant is the current one, or a service follows it.
    pub fn is_in_use(&self, name: &Name) -> bool {
        let is_followed = |service: &Service| service.variant.as_ref() == Some(name);
        self.is_current_variant(name) || self.services.values().any(is_followed)
    }

    pub fn variant(&self, name: &str) -> Option<(&Name, &VariantState)> {
        self.variants.iter().find(|(known, _)| &***known == name)
    }

    pub fn head_of(&self, name: &Name) -> Option<&Entry> {
        self.variants.get(name)?.head()
    }

    /// A variant's settings at its last build, on top of the machine's.
    pub fn settings(&self, name: &Name) -> Settings {
        let own = self
            .variants
            .get(name)
            .map(|variant| variant.settings.clone());
        own.unwrap_or_default().over(&self.machine)
    }
}

impl Store {
    pub fn state(&self) -> Result<State> {
        let stored = read_versioned(&self.state_path(), Format::Json)?;
        Ok(stored.unwrap_or_else(State::empty))
    }

    /// Looks at the state while nobody can change it. This writes nothing, so it works on a full disk.
    pub fn hold<T>(&self, look: impl FnOnce(&State) -> Result<T>) -> Result<T> {
        let _reservation = self.reserve_state()?;
        look(&self.state()?)
    }

    /// Changes the state while nobody else can, then brings the links into line with it.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let _reservation = self.reserve_state()?;
        let mut state = self.state()?;
        let result = change(&mut state)?;
        let json = serde_json::to_string_pretty(&state)? + "\n";
        if state.may_hold_secrets() {
            write_privately(&self.state_path(), json)?;
        } else {
            write_atomically(&self.state_path(), json)?;
        }
        self.write_links(&state)?;
        Ok(result)
    }

    /// Drops a variant from the state, with its stable path, so that nothing keeps its builds any longer.
    pub fn forget(&self, state: &mut State, name: &Name) -> Result<()> {
        state.variants.remove(name);
        state.previous.retain(|earlier| earlier.variant != *name);
        Ok(self.remove_link(name)?)
    }
}
