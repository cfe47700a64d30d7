//! GPUs by their instruction set, and what targets.toml knows of each.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::{fmt, str::FromStr};

use serde::Deserialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Invalid, RocmVersion, text};

/// A GPU instruction set, such as `gfx1151`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct GfxTarget(String);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Facts {
    products: Vec<String>,
    families: Vec<String>,
    kind: Kind,
    rocwmma: Rocwmma,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Card,
    Igpu,
    Apu,
}

/// Whether rocWMMA supports a target.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rocwmma {
    #[default]
    No,
    Yes,
    Unsure,
    Since(RocmVersion),
    Except(RocmVersion),
}

static TABLE: LazyLock<BTreeMap<String, Facts>> = LazyLock::new(|| {
    toml::from_str(include_str!("targets.toml")).expect("the embedded table is valid")
});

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

    /// Reads `gfx1100;gfx1101`, `gfx1100 gfx1101` or `RX 6700 XT, strix halo`.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, Invalid> {
        let mut targets = Vec::new();
        for item in list.split([';', ',']) {
            // Spaces separate targets, or else the words of one product's name.
            let words = item.split_whitespace().map(str::parse);
            match words.collect::<Result<Vec<Self>, _>>() {
                Ok(several) => targets.extend(several),
                Err(_) => targets.push(item.parse()?),
            }
        }
        if targets.is_empty() {
            // This gives the error for a list that names nothing.
            targets.push(list.parse()?);
        }
        Ok(targets)
    }

    fn facts(&self) -> Option<&'static Facts> {
        TABLE.get(&self.0)
    }

    pub fn is_known(&self) -> bool {
        self.facts().is_some()
    }

    pub fn product(&self) -> &str {
        self.facts()
            .and_then(|facts| facts.products.first())
            .map_or("AMD GPU", String::as_str)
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

/// What is left of a product's name without the words that do not tell one chip from another.
fn model(name: &str) -> String {
    const NOISE: [&str; 6] = ["amd", "radeon", "instinct", "graphics", "ai", "pro"];
    let name = name.to_lowercase();
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !NOISE.contains(word));
    let model: String = words.collect();
    let model = ["xtx", "xt", "gre"]
        .iter()
        .find_map(|suffix| model.strip_suffix(suffix))
        .unwrap_or(&model);
    model.trim_start_matches("rx").to_owned()
}

impl FromStr for GfxTarget {
    type Err = Invalid;

    fn from_str(typed: &str) -> Result<Self, Invalid> {
        let lower = typed.trim().to_lowercase();
        let digits = lower.strip_prefix("gfx").unwrap_or_default();
        if matches!(digits.len(), 3 | 4) && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(lower));
        }
        let wanted = model(typed);
        let mut names = Vec::new();
        for (target, facts) in TABLE.iter() {
            if facts.products.iter().any(|name| model(name) == wanted) {
                return Ok(Self(target.clone()));
            }
            names.extend(facts.products.iter().map(String::as_str));
            names.push(target);
        }
        let hint = text::suggest(typed, names, "use a name like gfx1151 or \"RX 6700 XT\"");
        Err(Invalid::new(
            typed,
            format!("a GPU that rocbake knows; {hint}"),
        ))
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

    #[test]
    fn targets_are_read_as_people_type_them() {
        for (typed, expected) in [
            (" GFX1151 ", "gfx1151"),
            ("strix halo", "gfx1151"),
            ("AMD Radeon RX 6700 XT", "gfx1031"),
            ("7900xtx", "gfx1100"),
            ("Radeon AI PRO R9700", "gfx1201"),
            (
                "gfx1100;gfx1101 gfx90a, MI300X",
                "gfx1100 gfx1101 gfx90a gfx942",
            ),
        ] {
            assert_eq!(
                text::join(GfxTarget::parse_list(typed).unwrap(), " "),
                expected
            );
        }
        // The laptop chip of that number is another target, so no guess is made.
        assert!(GfxTarget::parse_list("RX 6800M").is_err());
        assert!(GfxTarget::parse_list(" ").is_err());
    }

    #[test]
    fn the_kernels_number_ends_in_hex_digits() {
        assert_eq!(
            text::join([90010, 100301, 110501].map(GfxTarget::from_kfd), " "),
            "gfx90a gfx1031 gfx1151"
        );
    }
}
