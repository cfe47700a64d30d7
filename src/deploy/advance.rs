//! Makes a new build its variant's newest, and perhaps the current one.

use super::Draft;
use crate::base::error::Result;
use crate::base::store::{Activation, Entry, State, Store};
use crate::base::types::{BuildId, FinishedPins, Name, Progress};
use crate::build::pipeline::Built;
use crate::build::recipe::{Lock, Variant};

/// Whether a variant's new build becomes `current`.
#[derive(Clone, Copy)]
pub enum Switch {
    Always,
    Never,
    /// The build becomes current only if its variant is current, or nothing is.
    /// Nights and trials use this, since they must not take another variant's place.
    IfVariantIsCurrent,
}

impl Switch {
    pub fn applies(self, state: &State, variant: &Name) -> bool {
        match self {
            Self::Always => true,
            Self::Never => false,

            Self::IfVariantIsCurrent => {
                state.current.is_none() || state.is_current_variant(variant)
            }
        }
    }
}

/// The state when a long piece of work began. Whatever the user changes during that work is left alone.
pub struct Snapshot {
    pins: Option<FinishedPins>,
    head: Option<BuildId>,
    current: Option<Activation>,
}

impl Snapshot {
    pub fn of(store: &Store, variant: &Variant) -> Result<Self> {
        Self::from(store, &store.state()?, variant)
    }

    fn from(store: &Store, state: &State, variant: &Variant) -> Result<Self> {
        Ok(Self {
            pins: Lock::pins_of(store, variant)?,
            head: state.head_of(&variant.name).map(|head| head.id.clone()),
            current: state.current.clone(),
        })
    }
}

/// How far a new build has come.
#[derive(Clone, Copy, PartialEq)]
pub enum SwitchResult {
    Current,
    /// The build is its variant's newest, but is not current.
    Newest,
    /// The build is in the store, and its variant stays on another build.
    SetAside,
}

/// What an advance did, and what it left alone because the user had moved it.
pub struct Advanced {
    pub result: SwitchResult,
    has_left_the_lock: bool,
    has_left_current: bool,
}

impl Advanced {
    pub fn mention_what_was_left(&self, progress: &(dyn Progress + 'static), name: &Name) {
        if self.result == SwitchResult::SetAside {
            progress.warn(format!(
                "{name} was moved to another build meanwhile, and stays there"
            ));
        }
        if self.has_left_the_lock {
            progress.note(format!(
                "{name} was updated meanwhile; to build that, run: rocbake build {name}"
            ));
        }
        if self.has_left_current {
            progress.warn("another build was made current meanwhile, and stays so");
        }
    }
}

impl Draft<'_> {
    /// Makes the build its variant's newest. Leaves alone whatever the user has changed since the snapshot.
    pub fn advance(
        &mut self,
        variant: &Variant,
        built: &Built,
        switch: Switch,
        before: &Snapshot,
    ) -> Result<Advanced> {
        let id = built.build.id();
        let name = &variant.name;
        let now = Snapshot::from(&self.cx.store, &self.state, variant)?;
        let mut advanced = Advanced {
            result: SwitchResult::SetAside,
            has_left_the_lock: false,
            has_left_current: false,
        };
        if now.head != before.head && now.head.as_ref() != Some(id) {
            return Ok(advanced);
        }

        variant.renew(self.cx, &mut self.state).advance(Entry {
            id: id.clone(),
            pins: built.pins.clone(),
        });
        if now.pins == before.pins || now.pins.as_ref() == Some(&built.pins) {
            self.pin(name, &built.pins);
        } else {
            advanced.has_left_the_lock = true;
        }

        let was_switched = before.current.is_some() && now.current != before.current;
        if switch.applies(&self.state, name) {
            if was_switched && !self.state.is_current(id) {
                advanced.has_left_current = true;
            } else {
                self.state.make_current(Activation {
                    variant: name.clone(),
                    id: id.clone(),
                });
            }
        }
        if !built.reused {
            self.touch_services_on(id);
        }
        advanced.result = if self.state.is_current(id) {
            SwitchResult::Current
        } else {
            SwitchResult::Newest
        };
        Ok(advanced)
    }

    /// Marks the services on this build as changed.
    /// A rebuilt build keeps its id, so the state does not show that their files were replaced.
    fn touch_services_on(&mut self, id: &BuildId) {
        for (name, service) in &self.state.services {
            if self.state.build_of(service) == Some(id) {
                self.touched.insert(name.clone());
            }
        }
    }
}
