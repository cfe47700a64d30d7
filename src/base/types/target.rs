//! GPUs by their instruction set.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::target_table::{Facts, Kind, Rocwmma, TABLE};
use super::{Invalid, gpu_names};

/// A GPU instruction set, such as `gfx1151`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct GfxTarget(String);

impl GfxTarget {
    /// From the kernel's `gfx_target_version`, whose minor and stepping print as one hex digit each.
    pub fn from_kfd(version: u32) -> Self {
        Self(format!(
            "gfx{}{:x}{:x}",
            version / 10_000,
            version / 100 % 100,
            version % 100
        ))
    }

    /// The target of a PCI device. Only GPUs that need Vulkan are known, since the kernel's compute driver may not list
    /// them.
    pub fn from_pci(device: u64) -> Option<Self> {
        let has_it = |facts: &Facts| {
            facts
                .pci
                .iter()
                .any(|[first, last]| (first..=last).contains(&&device))
        };
        let (name, _) = TABLE.iter().find(|(_, facts)| has_it(facts))?;
        Some(Self(name.clone()))
    }

    /// Reads `gfx1100;gfx1101`, `RX 6700 XT, strix halo`, a family, or a line that a tool has printed.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, Invalid> {
        let mut items: Vec<_> = list
            .split([';', ','])
            .filter(|item| !item.trim().is_empty())
            .collect();
        // In a line that a tool has printed, commas do not separate GPUs.
        if items.is_empty() || list.contains(": ") || list.contains('[') {
            items = vec![list];
        }
        let mut targets = Vec::new();
        for item in items {
            targets.extend(gpu_names::identify(item)?.into_iter().map(Self));
        }
        Ok(targets)
    }

    fn facts(&self) -> Option<&'static Facts> {
        TABLE.get(&self.0)
    }

    pub fn is_known(&self) -> bool {
        self.facts().is_some()
    }

    /// What to call a GPU of this target whose own name is not known.
    pub fn product(&self) -> &str {
        let name = self
            .facts()
            .and_then(|facts| facts.shown.as_ref().or(facts.products.first()));
        name.map_or("AMD GPU", String::as_str)
    }

    /// Like [`Self::product`], for a GPU whose memory is known.
    pub fn product_with(&self, memory: u64) -> &str {
        match self.facts().and_then(|facts| facts.with_32_gb.as_ref()) {
            Some(name) if memory > 28 << 30 => name,
            _ => self.product(),
        }
    }

    pub fn is_only_in_nightlies(&self) -> bool {
        self.facts().is_some_and(|facts| facts.only_in_nightlies)
    }

    /// Whether ROCm's releases do not serve it.
    pub fn needs_vulkan(&self) -> bool {
        self.facts().is_some_and(|facts| facts.needs_vulkan)
    }

    /// Whether it shares the machine's memory.
    pub fn is_integrated(&self) -> bool {
        self.facts().is_some_and(|facts| facts.kind != Kind::Card)
    }

    /// Whether it is the kind of iGPU that only slows a card down.
    pub fn is_small(&self) -> bool {
        self.facts().is_some_and(|facts| facts.kind == Kind::Igpu)
    }

    pub fn rocwmma(&self) -> &'static Rocwmma {
        self.facts()
            .map_or(&Rocwmma::Unsure, |facts| &facts.rocwmma)
    }

    /// The tarball families that hold this target, in the order to try them.
    pub fn families(&self) -> Vec<String> {
        let mut families = self
            .facts()
            .map(|facts| facts.families.clone())
            .unwrap_or_default();
        if !families.contains(&self.0) {
            families.push(self.0.clone());
        }
        families
    }
}

impl FromStr for GfxTarget {
    type Err = Invalid;

    fn from_str(typed: &str) -> Result<Self, Invalid> {
        match &gpu_names::identify(typed)?[..] {
            [only] => Ok(Self(only.clone())),
            _ => Err(Invalid::new(typed, "one GPU")),
        }
    }
}

impl fmt::Display for GfxTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::types::text;

    #[test]
    fn the_kernels_number_ends_in_hex_digits() {
        assert_eq!(
            text::join([90010, 100301, 110501].map(GfxTarget::from_kfd), " "),
            "gfx90a gfx1031 gfx1151"
        );
    }
}
