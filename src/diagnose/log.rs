//! Reads a build or run log of any size, a line at a time.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{Finding, Level};
use crate::error::Blame;
use crate::host::{Distro, Need};
use crate::model::redact;

/// A longer line is read in parts.
const LONGEST_LINE: u64 = 1 << 16;
/// How much of a paragraph that CMake wrapped is kept, to match across its line breaks.
const OVERLAP: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    id: String,
    patterns: Vec<String>,
    cause: String,
    fix: String,
    report: Option<String>,
    #[serde(default)]
    install: Vec<Need>,
    #[serde(default)]
    symptom: bool,
    #[serde(default)]
    in_error: bool,
    shortage: Option<Shortage>,
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "the test of the rules reads them")
    )]
    samples: Vec<String>,
}

fn rules() -> Vec<Rule> {
    #[derive(Deserialize)]
    struct Table {
        rule: Vec<Rule>,
    }
    toml::from_str::<Table>(include_str!("log_rules.toml"))
        .expect("the embedded rules are valid")
        .rule
}

fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text)
        .unicode(false)
        .build()
        .expect("the embedded patterns are valid")
}

#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    /// The root cause first, and each kind once.
    pub findings: Vec<Finding>,
    /// The first error that is more than a report of another.
    pub first_error: Option<String>,
    #[serde(skip)]
    shortages: Vec<Shortage>,
}

/// What the machine ran out of.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shortage {
    Memory,
    GpuMemory,
    Disk,
}

impl Diagnosis {
    pub fn ran_out_of(&self, shortage: Shortage) -> bool {
        self.shortages.contains(&shortage)
    }

    /// Whose fault the log shows it to be, if it shows that.
    pub fn blame(&self) -> Option<Blame> {
        self.shortages.first().map(|_| Blame::Machine)
    }
}

pub fn explain(mut log: impl BufRead, distro: &Distro) -> io::Result<Diagnosis> {
    let mut reader = Reader::new(distro);
    let colours = pattern(r"\x1b\[[0-9;?]*[A-Za-z]");
    let mut line = Vec::new();
    while log
        .by_ref()
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)?
        > 0
    {
        let plain = if line.contains(&0x1b) {
            colours.replace_all(&line, b"")
        } else {
            Cow::from(&line)
        };
        reader.read(plain.trim_ascii_end());
        line.clear();
    }
    Ok(reader.finish())
}

struct Reader<'a> {
    distro: &'a Distro,
    rules: Vec<(Rule, Vec<Regex>)>,
    /// Matches whatever any rule matches, so that most lines cost one search.
    any_rule: Regex,
    severity: Regex,
    wrapper: Regex,
    paragraph: Vec<u8>,
    in_error: bool,
    /// CMake puts an error's words on the lines after its heading.
    awaits_cmake_text: bool,
    first_error: Option<String>,
    first_cmake_error: Option<String>,
    findings: Vec<(bool, Finding)>,
    shortages: Vec<Shortage>,
}

impl<'a> Reader<'a> {
    fn new(distro: &'a Distro) -> Self {
        let compile = |rule: Rule| {
            let patterns = rule.patterns.iter().map(|text| pattern(text)).collect();
            (rule, patterns)
        };
        let rules: Vec<_> = rules().into_iter().map(compile).collect();
        let all = rules
            .iter()
            .flat_map(|(rule, _)| &rule.patterns)
            .map(|text| format!("(?:{text})"));
        let unnamed = pattern(r"\(\?<\w+>")
            .replace_all(all.collect::<Vec<_>>().join("|").as_bytes(), b"(")
            .into_owned();
        Self {
            distro,
            rules,
            any_rule: pattern(&String::from_utf8_lossy(&unnamed)),
            severity: pattern(concat!(
                r"\berror(:| loading model)|\bwarning:|^CMake Error|undefined reference to|GGML_ASSERT.*failed",
                "|Segmentation fault|Illegal instruction|terminate called after",
            )),
            wrapper: pattern(
                r"(ld|linker command|command) (returned|failed with exit code)|^(g?make|ninja)\S*: (\*\*\*|build stopped)",
            ),
            paragraph: Vec::new(),
            in_error: false,
            awaits_cmake_text: false,
            first_error: None,
            first_cmake_error: None,
            findings: Vec::new(),
            shortages: Vec::new(),
        }
    }

    fn read(&mut self, line: &[u8]) {
        self.note_errors(line);
        self.apply_rules(line);
        if !line.starts_with(b"  ") {
            self.paragraph.clear();
            return;
        }
        let continues = !self.paragraph.is_empty();
        self.paragraph
            .drain(..self.paragraph.len().saturating_sub(OVERLAP));
        self.paragraph.push(b' ');
        self.paragraph.extend(line.trim_ascii_start());
        if continues {
            let paragraph = std::mem::take(&mut self.paragraph);
            self.apply_rules(&paragraph);
            self.paragraph = paragraph;
        }
    }

    fn note_errors(&mut self, line: &[u8]) {
        if self.awaits_cmake_text
            && let Some(error) = &mut self.first_cmake_error
        {
            self.awaits_cmake_text = line.starts_with(b" ") && error.len() < 400;
            error.extend(
                self.awaits_cmake_text
                    .then(|| format!(" {}", printable(line))),
            );
        }
        let Some(severity) = self.severity.find(line) else {
            return;
        };
        self.in_error = severity.as_bytes() != b"warning:";
        if severity.as_bytes() == b"CMake Error" {
            self.awaits_cmake_text = self.first_cmake_error.is_none();
            self.first_cmake_error
                .get_or_insert_with(|| printable(line));
        } else if self.in_error && self.first_error.is_none() && !self.wrapper.is_match(line) {
            self.first_error = Some(printable(line));
        }
    }

    fn apply_rules(&mut self, line: &[u8]) {
        if !self.any_rule.is_match(line) {
            return;
        }
        for (rule, patterns) in &self.rules {
            let is_new = !self
                .findings
                .iter()
                .any(|(_, finding)| finding.id == rule.id);
            if is_new
                && (self.in_error || !rule.in_error)
                && let Some(captures) = patterns.iter().find_map(|pattern| pattern.captures(line))
            {
                let fill = |template: &str| {
                    let mut text = Vec::new();
                    captures.expand(template.as_bytes(), &mut text);
                    String::from_utf8_lossy(&text)
                        .replace("{install}", &self.distro.install_advice(&rule.install))
                };
                let finding =
                    Finding::new(&rule.id, Level::Error, fill(&rule.cause), fill(&rule.fix));
                let finding = Finding {
                    line: Some(printable(line)),
                    report: rule.report.clone(),
                    ..finding
                };
                self.findings.push((rule.symptom, finding));
                self.shortages.extend(rule.shortage);
            }
        }
    }

    fn finish(mut self) -> Diagnosis {
        self.findings.sort_by_key(|(is_symptom, _)| *is_symptom);
        Diagnosis {
            findings: self
                .findings
                .into_iter()
                .map(|(_, finding)| finding)
                .collect(),
            // "is not able to compile a simple test program" only wraps the compiler's own error.
            first_error: self.first_error.or(self.first_cmake_error),
            shortages: self.shortages,
        }
    }
}

fn printable(line: &[u8]) -> String {
    let text = String::from_utf8_lossy(line);
    let last_drawn = text.rsplit('\r').next().unwrap_or_default().trim();
    redact(last_drawn)
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .take(500)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Host;

    #[test]
    fn every_sample_gives_its_own_rule_and_no_other() {
        let distro = Distro::of(&Host::read().unwrap());
        for rule in rules() {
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
