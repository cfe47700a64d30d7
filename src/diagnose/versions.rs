//! Knows the versions that build well and then misbehave, and the built-in patches that cure some of them.

use std::sync::LazyLock;

use jiff::civil::Date;
use serde::Deserialize;

use super::host::Kernel;
use super::{Finding, Level};
use crate::base::types::{Advice, GfxTarget, Recipe, RocmVersion, VersionRequest};

/// What is about to be built.
pub struct Case<'a> {
    pub recipe: &'a Recipe,
    pub rocm: Option<&'a RocmVersion>,
    pub kernel: Option<Kernel>,
    pub is_wsl: bool,
    pub build_number: u64,
    /// Whether a file of the patched source holds a text.
    pub source_has: &'a dyn Fn(&str, &str) -> bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    id: String,
    cause: String,
    fix: String,
    build_with: Option<String>,
    report: Option<String>,
    targets: Vec<GfxTarget>,
    integrated: bool,
    rocwmma: bool,
    wsl: bool,
    avoid: bool,
    rocm: Vec<VersionRequest>,
    nightlies_before: Option<Date>,
    kernel: Option<Kernel>,
    source: Option<SourceText>,
    patch: Option<String>,
    cure: Option<String>,
    unless_flag: Option<String>,
    hits: Vec<String>,
    misses: Vec<String>,
}

#[derive(Deserialize)]
struct SourceText {
    file: String,
    text: String,
    below: u64,
}

fn rules() -> &'static [Rule] {
    #[derive(Deserialize)]
    struct Table {
        rule: Vec<Rule>,
    }
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        toml::from_str(include_str!("version_rules.toml")).expect("the embedded rules are valid")
    });
    &TABLE.rule
}

impl Rule {
    fn finding(&self) -> Finding {
        let fix = match &self.build_with {
            Some(flags) => Advice::build_with(&self.fix, flags),
            None => self.fix.as_str().into(),
        };
        Finding {
            report: self.report.clone(),
            ..Finding::new(&self.id, Level::Warning, &self.cause, fix)
        }
    }

    fn applies(&self, case: &Case<'_>) -> bool {
        self.fits(case) && !self.is_cured_by(case.recipe)
    }

    fn fits(&self, case: &Case<'_>) -> bool {
        self.fits_targets(&case.recipe.targets)
            && self.fits_recipe(case.recipe)
            && self.fits_rocm(case.rocm)
            && self.kernel.is_none_or(|kernel| case.kernel == Some(kernel))
            && (case.is_wsl || !self.wsl)
            && self.fits_source(case)
    }

    fn fits_targets(&self, targets: &[GfxTarget]) -> bool {
        targets.iter().any(|target| {
            let is_named = self.targets.is_empty() || self.targets.contains(target);
            is_named && (!self.integrated || target.is_integrated())
        })
    }

    fn fits_recipe(&self, recipe: &Recipe) -> bool {
        if self.rocwmma && !recipe.rocwmma {
            return false;
        }
        self.patch
            .as_ref()
            .is_none_or(|name| recipe.has_patch(name))
    }

    fn fits_rocm(&self, version: Option<&RocmVersion>) -> bool {
        if self.rocm.is_empty() {
            return true;
        }
        let Some(version) = version else {
            return false;
        };
        if let Some(date) = version.date()
            && let Some(first_good) = self.nightlies_before
        {
            return date < first_good;
        }
        self.rocm.iter().any(|bad| bad.accepts(version))
    }

    fn fits_source(&self, case: &Case<'_>) -> bool {
        let Some(source) = &self.source else {
            return true;
        };
        case.build_number < source.below && (case.source_has)(&source.file, &source.text)
    }

    fn is_cured_by(&self, recipe: &Recipe) -> bool {
        let has_flag = |cure: &str| recipe.hip_flags.iter().any(|flag| flag.contains(cure));
        self.cure
            .as_ref()
            .is_some_and(|name| recipe.has_patch(name))
            || self.unless_flag.as_deref().is_some_and(has_flag)
    }
}

/// The built-in patches that this case needs, whether or not its recipe has them.
pub fn cures(case: &Case<'_>) -> Vec<String> {
    let needed = rules()
        .iter()
        .filter(|rule| rule.cure.is_some() && rule.fits(case));
    needed.filter_map(|rule| rule.cure.clone()).collect()
}

/// The fault that a built-in patch cures. `None` unless rocbake adds that patch by itself.
pub fn fault_cured_by(patch: &str) -> Option<&'static str> {
    let mut rules = rules().iter();
    let rule = rules.find(|rule| rule.cure.as_deref() == Some(patch))?;
    Some(&rule.cause)
}

/// Why `stable` should skip this ROCm for these GPUs, if it should.
pub fn reason_to_avoid(
    rocm: &RocmVersion,
    targets: &[GfxTarget],
    is_wsl: bool,
) -> Option<&'static str> {
    let mut rules = rules()
        .iter()
        .filter(|rule| rule.avoid && (is_wsl || !rule.wsl));
    let rule = rules.find(|rule| rule.fits_targets(targets) && rule.fits_rocm(Some(rocm)))?;
    Some(&rule.cause)
}

pub fn findings(case: &Case<'_>) -> Vec<Finding> {
    let mut rules: Vec<_> = rules().iter().filter(|rule| rule.applies(case)).collect();
    rules.dedup_by(|later, first| later.id == first.id);
    rules.into_iter().map(Rule::finding).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::types::{Patch, PatchBody};

    fn applies(rule: &Rule, case: &str) -> bool {
        let words: Vec<_> = case.split(' ').collect();
        let patch = |name: &&str| Patch {
            name: name.to_string(),
            optional: false,
            body: PatchBody::Text {
                text: String::new(),
            },
        };
        let recipe = Recipe {
            targets: vec![words[0].parse().unwrap()],
            rocwmma: words.contains(&"rocwmma"),
            patches: words[2..].iter().map(patch).collect(),
            hip_flags: words[2..].iter().map(|word| word.to_string()).collect(),
            ..Recipe::default()
        };
        rule.applies(&Case {
            recipe: &recipe,
            rocm: Some(&words[1].parse().unwrap()),
            kernel: words
                .contains(&"fixed")
                .then_some(Kernel::Fixed)
                .or(words.contains(&"old").then_some(Kernel::Old)),
            is_wsl: words.contains(&"wsl"),
            build_number: 10043,
            source_has: &|_, _| words.contains(&"source"),
        })
    }

    #[test]
    fn every_rule_applies_to_its_hits_and_not_to_its_misses() {
        for rule in rules() {
            assert!(
                !rule.hits.is_empty() && !rule.misses.is_empty(),
                "{} lacks cases",
                rule.id
            );
            for case in &rule.hits {
                assert!(applies(rule, case), "{}: {case}", rule.id);
            }
            for case in &rule.misses {
                assert!(!applies(rule, case), "{}: {case}", rule.id);
            }
        }
    }
}
