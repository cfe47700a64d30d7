//! Reads a build or run log of any size, a line at a time.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::log_rules::{Rule, any_of, pattern, rules};
use super::{Finding, Level};
use crate::error::Blame;
use crate::host::Distro;
use crate::types::redact;

/// A longer line is read in parts.
const LONGEST_LINE: u64 = 1 << 16;
/// How much of a paragraph that CMake wrapped is kept, to match across its line breaks.
const OVERLAP: usize = 200;
/// Good logs have lines like these, although they sound like errors.
const ROUTINE: [&str; 7] = [
    // CMake's probes
    r"(^|\s)-- ",
    r"\b(0|no) errors?\b",
    // A compiler's warnings, and the source that they quote
    r":\d+: (warning|note|remark): ",
    r"^ *\d+ \| ",
    // llama.cpp's lines for information and for debugging, which some of its programs print without the letter
    r"^\d[\d.]* [ID] ",
    r"ggml_backend_load_best: failed to enumerate|using CPU instead",
    // The cases that test-backend-ops skips
    r"\): not supported \[",
];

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

    /// The line of the log that tells most.
    pub fn culprit(&self) -> Option<&str> {
        let matched = self
            .findings
            .first()
            .and_then(|finding| finding.line.as_deref());
        self.first_error.as_deref().or(matched)
    }

    /// Each finding's cause and fix, ending in a new line.
    pub fn advice(&self) -> String {
        self.findings
            .iter()
            .map(|finding| format!("{}\n", finding.as_warning()))
            .collect()
    }

    /// A mistake at a line of code, or a machine that ran out of something, is not cured by more files.
    pub fn may_be_for_a_missing_file(&self) -> bool {
        let at_a_line = |error: &String| pattern(r":\d+:(\d+:)? error:").is_match(error.as_bytes());
        self.shortages.is_empty() && !self.first_error.as_ref().is_some_and(at_a_line)
    }

    /// Whose fault the log of a build shows it to be.
    pub fn blame(&self) -> Blame {
        if !self.shortages.is_empty() {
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
    /// The first line that only sounds like an error.
    first_complaint: Option<String>,
    complaint: Regex,
    routine: Regex,
    /// Each finding, after the index of its rule.
    found: Vec<(usize, Finding)>,
}

impl<'a> Reader<'a> {
    fn new(distro: &'a Distro) -> Self {
        let compile = |rule: Rule| {
            let patterns = rule.patterns.iter().map(|text| pattern(text)).collect();
            (rule, patterns)
        };
        let rules = rules();
        let any_rule = any_of(&rules);
        Self {
            distro,
            rules: rules.into_iter().map(compile).collect(),
            any_rule,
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
            first_complaint: None,
            complaint: pattern(concat!(
                r"(?i)(^|[\s:(\[*])(error|fail(ed|ure)|fault|segfault|aborted|fatal|panic|killed|denied|exception|",
                r"timed out|core dumped|unable to|cannot|can't|could(n't| not)|not found|no such file|not supported)",
                r"($|[\s:,!)\]*]|\.($|\s))|_ERROR_|hipError[A-Z]|^(\d[\d.]* )?E ",
            )),
            routine: pattern(&ROUTINE.join("|")),
            found: Vec::new(),
        }
    }

    fn read(&mut self, line: &[u8]) {
        self.note_errors(line);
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

    fn note_errors(&mut self, line: &[u8]) {
        if self.awaits_cmake_text
            && let Some(error) = &mut self.first_cmake_error
        {
            self.awaits_cmake_text = line.starts_with(b" ") && error.len() < 400;
            if self.awaits_cmake_text {
                error.push(' ');
                error.push_str(&printable(line));
            }
        }
        if self.first_complaint.is_none()
            && self.complaint.is_match(line)
            && !self.routine.is_match(line)
        {
            self.first_complaint = Some(printable(line));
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
        for (index, (rule, patterns)) in self.rules.iter().enumerate() {
            let is_known = self.found.iter().any(|(_, finding)| finding.id == rule.id);
            if is_known || (rule.in_error && !self.in_error) {
                continue;
            }
            if let Some(captures) = patterns.iter().find_map(|pattern| pattern.captures(line)) {
                self.found
                    .push((index, rule.finding(&captures, printable(line), self.distro)));
            }
        }
    }

    fn finish(self) -> Diagnosis {
        let rule = |index: &usize| &self.rules[*index].0;
        let explained: Vec<_> = self
            .found
            .iter()
            .flat_map(|(index, _)| &rule(index).explains)
            .collect();
        let mut found = self.found;
        found.retain(|(_, finding)| !explained.contains(&&finding.id));
        found.sort_by_key(|(index, finding)| (finding.level != Level::Error, rule(index).symptom));

        // "is not able to compile a simple test program" only wraps the compiler's own error.
        let mut first_error = self.first_error.or(self.first_cmake_error);
        if found.is_empty() {
            first_error = first_error.or(self.first_complaint);
        }
        Diagnosis {
            shortages: found
                .iter()
                .filter_map(|(index, _)| rule(index).shortage)
                .collect(),
            findings: found.into_iter().map(|(_, finding)| finding).collect(),
            first_error,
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
