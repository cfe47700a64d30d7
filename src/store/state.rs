//! `state.json`: the variants and what is current. The links and the .env files are derived from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Area, Build, Format, Store, read_versioned, remove, replace_link, write_atomically};
use crate::error::Result;
use crate::model::{BuildId, FORMAT, FinishedPins, Name, Pins, Selection, Settings, Sha256, text};

/// Older entries than this are of no use to `rollback`, and would slow every command.
const LONGEST_HISTORY: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    version: u32,
    pub current: Option<Activation>,
    /// What was current before, oldest first.
    pub previous: Vec<Activation>,
    pub variants: BTreeMap<Name, VariantState>,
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
    /// The recipe and gates that it failed under. A change to those earns it another try.
    pub under: Option<Sha256>,
    pub reason: String,
}

impl Rejected {
    pub fn pair(pins: &Pins) -> Sha256 {
        let source = pins.built_source();
        Sha256::of_value(&(
            pins.toolchain.url.file_name(),
            pins.toolchain.size,
            &source.commit,
            &source.tree,
        ))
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
    pub fn make_current(&mut self, next: Activation) {
        let id = next.id.clone();
        if let Some(old) = self.current.replace(next).filter(|old| old.id != id) {
            push_bounded(&mut self.previous, old);
        }
    }

    pub fn is_current(&self, id: &BuildId) -> bool {
        self.current
            .as_ref()
            .is_some_and(|current| current.id == *id)
    }

    pub fn is_current_variant(&self, name: &Name) -> bool {
        self.current
            .as_ref()
            .is_some_and(|current| current.variant == *name)
    }

    pub fn variant(&self, name: &str) -> Option<(&Name, &VariantState)> {
        self.variants.iter().find(|(known, _)| &***known == name)
    }

    pub fn settings(&self, name: &Name) -> Settings {
        self.variants
            .get(name)
            .map(|variant| variant.settings.clone())
            .unwrap_or_default()
    }
}

impl Store {
    fn state_path(&self) -> PathBuf {
        self.root.join("state.json")
    }

    pub fn state(&self) -> Result<State> {
        let empty = || State {
            version: FORMAT,
            current: None,
            previous: Vec::new(),
            variants: BTreeMap::new(),
        };
        Ok(read_versioned(&self.state_path(), Format::Json)?.unwrap_or_else(empty))
    }

    /// Changes the state under its lock, then brings the links into line with it.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let _reservation = self.reserve_state()?;
        let mut state = self.state()?;
        let result = change(&mut state)?;
        write_atomically(
            &self.state_path(),
            serde_json::to_string_pretty(&state)? + "\n",
        )?;

        for (name, variant) in &state.variants {
            if let Some(head) = variant.head() {
                self.expose(
                    &self.variant_path(name),
                    &Path::new("../builds").join(&*head.id),
                    variant,
                )?;
            }
        }
        if let Some(current) = &state.current {
            let (link, target) = (self.current_path(), Path::new("builds").join(&*current.id));
            match state.variants.get(&current.variant) {
                Some(variant) => self.expose(&link, &target, variant)?,
                None => replace_link(&link, &target)?,
            }
        }
        Ok(result)
    }

    /// Drops a variant from the state, with its stable path, so that nothing keeps its builds any longer.
    pub fn forget(&self, state: &mut State, name: &Name) -> Result<()> {
        state.variants.remove(name);
        state.previous.retain(|earlier| earlier.variant != *name);
        let link = self.variant_path(name);
        Ok(remove(&link.with_added_extension("env")).and_then(|()| remove(&link))?)
    }

    /// Writes a stable path and the .env file beside it.
    fn expose(&self, link: &Path, target: &Path, variant: &VariantState) -> Result<()> {
        let rocm = link.join("rocm").to_string_lossy().into_owned();
        let mut env = BTreeMap::from([("ROCM_PATH", &rocm), ("HIP_PATH", &rocm)]);
        let build = Build::open(
            &self
                .area(Area::Builds)
                .join(target.file_name().unwrap_or_default()),
        )
        .ok()
        .flatten();
        let cache = build.map(|build| {
            self.comgr_cache_path(&build.manifest.inputs.toolchain)
                .display()
                .to_string()
        });
        env.extend(cache.iter().map(|cache| ("AMD_COMGR_CACHE_DIR", cache)));
        let own = &variant.settings.env;
        let picks_devices = own.keys().any(|name| name.ends_with("_VISIBLE_DEVICES"));
        env.extend(
            variant
                .visible_devices
                .iter()
                .filter(|_| !picks_devices)
                .map(|list| ("ROCR_VISIBLE_DEVICES", list)),
        );
        env.extend(own.iter().map(|(name, value)| (name.as_str(), value)));
        let lines = env
            .iter()
            .map(|(name, value)| format!("{name}={}\n", text::quote_env_file(value)));
        write_atomically(&link.with_added_extension("env"), lines.collect::<String>())?;
        Ok(replace_link(link, target)?)
    }
}
