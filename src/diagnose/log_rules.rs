//! The known failures in log_rules.toml and model_rules.toml, and what each says of a line that matches it.

use std::collections::BTreeMap;

use regex::bytes::{Captures, Regex, RegexBuilder};
use serde::Deserialize;

use super::{Finding, Level, Shortage};
use crate::base::flags::removed::{self, RemovedFlag};
use crate::base::host::{Distro, Need};
use crate::base::types::Advice;
use crate::base::types::text::join;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    pub patterns: Vec<String>,
    #[serde(default)]
    pub given: Vec<String>,
    cause: String,
    fix: String,
    build_with: Option<String>,
    report: Option<String>,
    #[serde(default)]
    install: Vec<Need>,
    #[serde(default)]
    pub symptom: bool,
    #[serde(default)]
    pub last_resort: bool,
    #[serde(default)]
    pub in_error: bool,
    #[serde(default)]
    pub explains: Vec<String>,
    #[serde(default)]
    harmless: bool,
    #[serde(default)]
    goes_on: bool,
    pub shortage: Option<Shortage>,
    #[serde(default)]
    pub outside: bool,
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "the test of the rules reads them")
    )]
    samples: Vec<String>,
}

#[derive(Deserialize)]
pub struct Rules {
    /// Named patterns that are not failures themselves, but distinguish one cause of a failure from another.
    #[serde(default)]
    pub clues: BTreeMap<String, String>,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
}

impl Rules {
    pub fn all() -> Self {
        let parse = |text| toml::from_str::<Self>(text).expect("the embedded rules are valid");
        let mut all = parse(include_str!("log_rules.toml"));
        all.rules
            .extend(removed::all().iter().map(Rule::for_removed_flag));
        all.rules
            .extend(removed::all().iter().map(Rule::for_removed_key));
        all.rules
            .extend(parse(include_str!("model_rules.toml")).rules);
        all
    }

    /// One pattern that matches whatever any rule or clue matches.
    pub fn any(&self) -> Regex {
        let patterns = self.rules.iter().flat_map(|rule| &rule.patterns);
        any_of(patterns.chain(self.clues.values()))
    }

    /// One pattern for the lines that a program survives.
    pub fn any_survived(&self) -> Regex {
        let rules = self.rules.iter().filter(|rule| rule.is_survived());
        any_of(rules.flat_map(|rule| &rule.patterns))
    }
}

fn any_of<'a>(patterns: impl Iterator<Item = &'a String>) -> Regex {
    let all = join(patterns.map(|text| format!("(?:{text})")), "|");
    // Several rules give their groups the same name, which one pattern may not do.
    let unnamed = pattern(r"\(\?<\w+>").replace_all(all.as_bytes(), b"(");
    pattern(&String::from_utf8_lossy(&unnamed))
}

pub fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text)
        .unicode(false)
        .build()
        .expect("the embedded patterns are valid")
}

impl Rule {
    /// Whether the program goes on after such a line, so that a later failure has another cause.
    pub fn is_survived(&self) -> bool {
        self.harmless || self.goes_on
    }

    fn for_removed_flag(flag: &RemovedFlag) -> Self {
        let names = flag.names.join("|");
        Self {
            id: "removed-flag".into(),
            patterns: vec![
                format!(r"invalid (parameter for )?argument: (?<flag>{names})(\s|$)"),
                format!(r#"argument "(?<flag>{names})": the argument has been removed"#),
            ],
            explains: vec!["bad-flag".into()],
            cause: "This llama.cpp no longer takes $flag.".into(),
            fix: flag.advice(),
            samples: vec![format!("error: invalid argument: {}", flag.names[0])],
            ..Self::default()
        }
    }

    fn for_removed_key(flag: &RemovedFlag) -> Self {
        let keys = Vec::from_iter(flag.keys());
        let line = |key: &str| format!("option '{key}' not recognized in preset");
        Self {
            patterns: vec![line(&format!("(?<key>{})", keys.join("|")))],
            cause: "This llama.cpp no longer takes the key `$key` in a preset.".into(),
            fix: flag.advice_for_a_preset(),
            samples: vec![line(keys[0])],
            ..Self::for_removed_flag(flag)
        }
    }

    /// The cause and the fix, filled in with what a pattern has captured.
    pub fn finding(&self, captures: &Captures<'_>, line: String, distro: &Distro) -> Finding {
        let install = distro.install_advice(&self.install);
        let fill = |template: &str| {
            let mut text = Vec::new();
            captures.expand(template.as_bytes(), &mut text);
            String::from_utf8_lossy(&text).replace("{install}", &install)
        };
        let level = if self.harmless {
            Level::Warning
        } else {
            Level::Error
        };
        let fix = match &self.build_with {
            Some(flags) => Advice::build_with(fill(&self.fix), fill(flags)),
            None => fill(&self.fix).into(),
        };
        Finding {
            line: Some(line),
            report: self.report.clone(),
            ..Finding::new(&self.id, level, fill(&self.cause), fix)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::host::Host;
    use crate::diagnose::explain;

    #[test]
    fn every_sample_gives_its_own_rule_and_no_other() {
        let distro = Distro::of(&Host::read().unwrap());
        for rule in Rules::all().rules {
            assert!(!rule.samples.is_empty(), "{} has no sample", rule.id);
            for sample in &rule.samples {
                let findings = explain(sample.as_bytes(), &distro).unwrap().findings;
                assert_eq!(
                    findings
                        .iter()
                        .map(|finding| &finding.id)
                        .collect::<Vec<_>>(),
                    [&rule.id],
                    "{sample}"
                );
                let mut fixed_words = rule.cause.split(' ').filter(|word| !word.contains('$'));
                assert!(
                    fixed_words.all(|word| findings[0].cause.contains(word)),
                    "{sample}: {}",
                    findings[0].cause
                );
            }
        }
    }
}
