//! Reads a build or run log of any size, a line at a time.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};

use bstr::ByteSlice;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::first_error::{ErrorLines, printable};
use super::log_rules::{Rule, Rules, pattern};
use super::{Finding, Level};
use crate::base::error::Blame;
use crate::base::host::Distro;

pub const TRY_TROUBLESHOOT: &str = "To find what helps by trying, run: rocbake troubleshoot";
pub const TRY_OTHER_VERSIONS: &str =
    "An older llama.cpp or another ROCm may compile. To try, run one of these:
  rocbake build --ref OLDER_RELEASE
  rocbake build --rocm OTHER_VERSION
To find the change that broke it, run: rocbake bisect --good GOOD --bad BAD";
/// Only a build's log has such a line.
const SIGN_OF_A_BUILD: &str = concat!(
    r"^(CMake |ninja: |FAILED: |g?make\[|-- (Configuring|Detecting|The \w+ compiler))",
    r"|(:\d+|clang\S*|lld): (fatal )?error: ",
);
/// A server says this when it has loaded its model.
const SIGN_OF_A_LOAD: &str = "listening on http";

/// A longer line is read in parts.
const LONGEST_LINE: u64 = 1 << 16;
/// How much of a paragraph that CMake wrapped is kept, to match across its line breaks.
const OVERLAP: usize = 200;

#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    /// The root cause first, and each kind once.
    pub findings: Vec<Finding>,
    /// The first error that is more than a report of another.
    pub first_error: Option<String>,
    /// Why the program failed, with the finding's id. Lines from before a server's last successful load do not count.
    #[serde(skip)]
    pub cause_of_failure: Option<String>,
    /// How many of the findings could be why the program failed. These come first, and the program survived the rest.
    #[serde(skip)]
    possible_causes: usize,
    #[serde(skip)]
    shortages: Vec<Shortage>,
    #[serde(skip)]
    has_an_outside_cause: bool,
    /// Whether the log is a compiler's or CMake's, and not a server's.
    #[serde(skip)]
    is_of_a_build: bool,
    /// Whether its first finding only names a symptom, which has several causes.
    #[serde(skip)]
    is_a_guess: bool,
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

    /// The findings that could be why the program failed.
    pub fn causes(&self) -> &[Finding] {
        &self.findings[..self.possible_causes]
    }

    /// The line of the log that tells most about a failure.
    pub fn culprit(&self) -> Option<&str> {
        let matched = self
            .causes()
            .first()
            .and_then(|finding| finding.line.as_deref());
        self.first_error.as_deref().or(matched)
    }

    /// What to try next, unless the log shows one sure cause.
    pub fn next_step(&self) -> Option<&'static str> {
        let is_sure = self.causes().len() == 1 && !self.is_a_guess;
        let has_survived = !self.findings.is_empty() && self.culprit().is_none();
        match (is_sure || has_survived, self.is_of_a_build) {
            (true, _) => None,
            (false, true) => Some(TRY_OTHER_VERSIONS),
            (false, false) => Some(TRY_TROUBLESHOOT),
        }
    }

    /// Each possible cause with its fix, ending in a new line.
    pub fn advice(&self) -> String {
        self.causes()
            .iter()
            .map(|finding| format!("{}\n", finding.as_warning()))
            .collect()
    }

    /// Whether a missing file could be the cause. It is not if the error is at a line of code, or the machine ran out
    /// of something.
    pub fn may_be_for_a_missing_file(&self) -> bool {
        let at_a_line = |error: &String| pattern(r":\d+:(\d+:)? error:").is_match(error.as_bytes());
        self.shortages.is_empty() && !self.first_error.as_ref().is_some_and(at_a_line)
    }

    /// Whose fault the log of a build shows it to be.
    pub fn blame(&self) -> Blame {
        if !self.shortages.is_empty() || self.has_an_outside_cause {
            return Blame::Machine;
        }
        // Most of the known failures can come from the host's packages.
        if self
            .findings
            .iter()
            .any(|finding| finding.level == Level::Error)
        {
            return Blame::Unclear;
        }
        // A "fatal error" is left out, since it is about a file that could not be read or written.
        let in_the_code = pattern(r":\d+:(\d+:)? error:|undefined reference to");
        match &self.first_error {
            Some(error) if in_the_code.is_match(error.as_bytes()) => Blame::Versions,
            _ => Blame::Unclear,
        }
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
        // A log that was copied from a web page has no-break spaces in place of some spaces.
        if !line.is_ascii() {
            line = line.replace("\u{a0}", " ");
        }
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
    /// A clue leaves this list once it is seen.
    unseen_clues: Vec<(String, Regex)>,
    /// Matches whatever any rule or clue matches, so that most lines cost one search.
    any_rule: Regex,
    /// Matches the lines after which a program goes on, however much they sound like errors.
    survived: Regex,
    sign_of_a_build: Regex,
    line_number: usize,
    line_of_the_last_load: usize,
    is_of_a_build: bool,
    paragraph: Vec<u8>,
    errors: ErrorLines,
    /// The first match of each rule, in the log's order.
    matches: Vec<Match>,
}

struct Match {
    rule: usize,
    line_number: usize,
    /// Where the rule has matched last.
    last_line_number: usize,
    finding: Finding,
}

impl<'a> Reader<'a> {
    fn new(distro: &'a Distro) -> Self {
        let compile = |rule: Rule| {
            let patterns = rule.patterns.iter().map(|text| pattern(text)).collect();
            (rule, patterns)
        };
        let all = Rules::all();
        Self {
            distro,
            any_rule: all.any(),
            survived: all.any_survived(),
            sign_of_a_build: pattern(SIGN_OF_A_BUILD),
            rules: all.rules.into_iter().map(compile).collect(),
            unseen_clues: all
                .clues
                .into_iter()
                .map(|(name, text)| (name, pattern(&text)))
                .collect(),
            line_number: 0,
            line_of_the_last_load: 0,
            is_of_a_build: false,
            paragraph: Vec::new(),
            errors: ErrorLines::new(),
            matches: Vec::new(),
        }
    }

    fn read(&mut self, line: &[u8]) {
        self.line_number += 1;
        self.is_of_a_build = self.is_of_a_build || self.sign_of_a_build.is_match(line);
        if line.contains_str(SIGN_OF_A_LOAD) {
            self.line_of_the_last_load = self.line_number;
        }
        if !self.survived.is_match(line) {
            self.errors.read(self.line_number, line);
        }
        self.apply_rules(line);
        self.follow_paragraph(line);
    }

    /// CMake wraps its messages into indented lines, so those are also matched as one text.
    fn follow_paragraph(&mut self, line: &[u8]) {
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

    fn apply_rules(&mut self, line: &[u8]) {
        if !self.any_rule.is_match(line) {
            return;
        }
        self.unseen_clues.retain(|(_, clue)| !clue.is_match(line));
        for (index, (rule, patterns)) in self.rules.iter().enumerate() {
            if rule.in_error && !self.errors.in_error {
                continue;
            }
            let earlier = self.matches.iter_mut().find(|found| found.rule == index);
            if let Some(earlier) = earlier {
                let is_from_the_load = earlier.last_line_number < self.line_of_the_last_load;
                if is_from_the_load && patterns.iter().any(|pattern| pattern.is_match(line)) {
                    earlier.last_line_number = self.line_number;
                }
            } else if let Some(captures) = patterns.iter().find_map(|it| it.captures(line)) {
                self.matches.push(Match {
                    rule: index,
                    line_number: self.line_number,
                    last_line_number: self.line_number,
                    finding: rule.finding(&captures, printable(line), self.distro),
                });
            }
        }
    }

    fn finish(self) -> Diagnosis {
        let rule = |found: &Match| &self.rules[found.rule].0;
        let mut matches = self.matches;
        matches.retain(|found| {
            self.unseen_clues
                .iter()
                .all(|(name, _)| !rule(found).given.contains(name))
        });
        // A finding that the program survived, such as a missing GPU, is a cause only if it explains a fatal one, such
        // as an unknown `--device`.
        let fatal = matches.iter().filter(|found| !rule(found).is_survived());
        let fatal_ids: Vec<_> = fatal.map(|found| &rule(found).id).collect();
        let may_be_the_cause = |found: &Match| {
            let rule = rule(found);
            !rule.is_survived() || rule.explains.iter().any(|id| fatal_ids.contains(&id))
        };
        // Of several rules with the same id, prefer a rule that requires clues, since it is more specific.
        matches.sort_by_key(|found| rule(found).given.is_empty());
        let mut ids = BTreeSet::new();
        matches.retain(|found| ids.insert(&rule(found).id));
        let explained: Vec<_> = matches
            .iter()
            .flat_map(|found| &rule(found).explains)
            .collect();
        matches.retain(|found| !explained.contains(&&found.finding.id));
        let is_telling = |found: &Match| may_be_the_cause(found) && !rule(found).last_resort;
        if matches.iter().any(is_telling) {
            matches.retain(|found| !rule(found).last_resort);
        }
        matches.sort_by_key(|found| {
            (
                !may_be_the_cause(found),
                rule(found).symptom,
                found.line_number,
            )
        });
        let causes = &matches[..matches.partition_point(may_be_the_cause)];

        let best = causes.first().filter(|found| !rule(found).symptom);
        let known_line =
            best.and_then(|found| Some((found.line_number, found.finding.line.clone()?)));
        Diagnosis {
            first_error: self.errors.first(known_line, !causes.is_empty()),
            possible_causes: causes.len(),
            cause_of_failure: causes
                .iter()
                .find(|found| found.last_line_number > self.line_of_the_last_load)
                .map(|found| format!("{} [{}]", found.finding.cause, found.finding.id)),
            is_of_a_build: self.is_of_a_build,
            is_a_guess: causes
                .first()
                .is_none_or(|found| rule(found).symptom || rule(found).last_resort),
            has_an_outside_cause: matches.iter().any(|found| rule(found).outside),
            shortages: matches
                .iter()
                .filter_map(|found| rule(found).shortage)
                .collect(),
            findings: matches.into_iter().map(|found| found.finding).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::host::Host;

    const NO_VULKAN: &str = "ggml_vulkan: No devices found.";
    const LOADED: &str = "main: server is listening on http://127.0.0.1:8080";
    const FAULT: &str = "Memory access fault by GPU node-1";

    fn cause(lines: &[&str]) -> Option<String> {
        let distro = Distro::of(&Host::read().unwrap());
        let diagnosis = explain(lines.join("\n").as_bytes(), &distro).unwrap();
        diagnosis.cause_of_failure
    }

    #[test]
    fn what_a_server_said_before_a_good_load_is_not_why_it_failed() {
        assert!(cause(&[FAULT]).is_some());
        assert_eq!(cause(&[FAULT, LOADED]), None);
        assert_eq!(cause(&[FAULT, LOADED, FAULT]), cause(&[FAULT]));
    }

    #[test]
    fn a_missing_gpu_is_the_cause_only_of_what_follows_from_it() {
        let unknown_device = r#"error while handling argument "--device": invalid device: Vulkan0"#;
        assert_eq!(cause(&[NO_VULKAN]), None);
        assert_eq!(cause(&[NO_VULKAN, FAULT]), cause(&[FAULT]));
        assert!(
            cause(&[NO_VULKAN, unknown_device])
                .unwrap()
                .ends_with("[vulkan-driver]")
        );
    }
}
