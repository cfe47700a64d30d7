//! Chooses the built-in patches that cure known faults of the pinned versions.

use super::Resolver;
use crate::base::error::Result;
use crate::base::types::Pins;
use crate::build::pipeline::Refresh;
use crate::build::pipeline::request::Cures;
use crate::diagnose::{self, versions};

impl Resolver<'_> {
    pub(super) fn with_cures(&self, pins: Pins) -> Result<Pins> {
        let Cures::Chosen { in_the_lock } = &self.versions.cures else {
            return Ok(pins);
        };
        let is_update = self.versions.refresh != Refresh::default();
        let mut cures = match in_the_lock {
            Some(locked) if !is_update && has_same_versions(locked, &pins) => locked.cures.clone(),
            _ => self.cures_for(&pins)?,
        };
        cures.retain(|cure| !self.recipe.declined_cures.contains(cure));
        Ok(Pins { cures, ..pins })
    }

    fn cures_for(&self, pins: &Pins) -> Result<Vec<String>> {
        if pins.toolchain.is_none() {
            return Ok(Vec::new());
        }
        let tree = self.tree(pins.built_source())?;
        Ok(versions::cures(&versions::Case {
            is_wsl: self.cx.host.is_wsl(),
            recipe: self.recipe,
            rocm: pins.rocm_version(),
            kernel: diagnose::host::kernel(&self.cx.host),
            build_number: pins.built_source().build_number,
            source_has: &|file, text| tree.file_holds(file, text),
        }))
    }
}

fn has_same_versions(a: &Pins, b: &Pins) -> bool {
    a.built_source().tree == b.built_source().tree && a.rocm_version() == b.rocm_version()
}
