//! Finds the line of a log that gives the cause, among those that only report its effects.

use regex::bytes::Regex;

use super::log_rules::pattern;
use crate::base::types::redact;

/// Good logs have lines like these, although they sound like errors.
const ROUTINE: [&str; 8] = [
    // CMake's probes
    r"(^|\s)-- ",
    r"\b(0|no) errors?\b",
    // A compiler's warnings, and the source that they quote
    r":\d+: (warning|note|remark): ",
    r"^ *\d+ \| ",
    // llama.cpp's lines for information and for debugging, which some of its programs print without the letter
    r"(^|\] )\d[\d.]* [ID] ",
    r"ggml_backend_load_best: failed to enumerate|using CPU instead",
    r"this (warning )?is normal during memory fitting",
    // The cases that test-backend-ops skips
    r"\): not supported \[",
];
/// Lines that only report the effect of another error, and say less than that error does.
const EFFECTS: [&str; 5] = [
    r"(ld|linker command|command) (returned|failed with exit code)|^(g?make|ninja)\S*: (\*\*\*|build stopped)",
    r"failed to (load|create) (\w+ )?(model|context)( from| with|,| '|$)|failed to read tensor info",
    r"exiting due to|encountered an error while trying to fit|: (ROCm|CUDA) error$",
    r"Segmentation fault|Illegal instruction\s*(\(|$)|Aborted",
    r"terminate called|status=\d+/FAILURE|Failed with result '",
];

/// A line's number and its text.
pub type Line = (usize, String);

pub struct ErrorLines {
    severity: Regex,
    /// llama.cpp marks its errors with one letter.
    marked: Regex,
    warning: Regex,
    complaint: Regex,
    routine: Regex,
    effect: Regex,
    /// Whether the last line with a severity was an error, and not a warning.
    pub in_error: bool,
    /// CMake puts an error's words on the lines after its heading.
    awaits_cmake_text: bool,
    first_error: Option<Line>,
    first_cmake_error: Option<Line>,
    /// The first line that only sounds like an error.
    first_complaint: Option<Line>,
    first_effect: Option<Line>,
}

impl ErrorLines {
    pub fn new() -> Self {
        Self {
            severity: pattern(
                r"\berror(:| loading model)|\bwarning:|^CMake Error|undefined reference to|GGML_ASSERT.*failed|what\(\):|compute_forward: \w+ failed",
            ),
            marked: pattern(r"(^|\d\.\d{3} )E \S"),
            warning: pattern(r"(^|\d\.\d{3} )W \S|^\W*(?i:warn(ing)?)\b|: warning: "),
            complaint: pattern(concat!(
                r"(?i)(^|[\s:(\[*])(error|fail(ed|ure)|fault|segfault|aborted|fatal|panic|killed|denied|exception|",
                r"timed out|core dumped|unable to|cannot|can't|could(n't| not)|not found|no such file|not supported)",
                r"($|[\s:,!)\]*]|\.($|\s))|_ERROR_|hipError[A-Z]",
            )),
            routine: pattern(&ROUTINE.join("|")),
            effect: pattern(&EFFECTS.join("|")),
            in_error: false,
            awaits_cmake_text: false,
            first_error: None,
            first_cmake_error: None,
            first_complaint: None,
            first_effect: None,
        }
    }

    pub fn read(&mut self, number: usize, line: &[u8]) {
        if self.awaits_cmake_text
            && let Some((_, error)) = &mut self.first_cmake_error
        {
            self.awaits_cmake_text = line.starts_with(b" ") && error.len() < 400;
            if self.awaits_cmake_text {
                error.push(' ');
                error.push_str(&printable(line));
            }
        }
        let severity = self.severity.find(line).map(|found| found.as_bytes());
        if let Some(severity) = severity {
            self.in_error = severity != b"warning:";
        }
        let first = match severity {
            Some(b"CMake Error") => {
                self.awaits_cmake_text = self.first_cmake_error.is_none();
                &mut self.first_cmake_error
            }
            _ if self.first_error.is_some() || self.warning.is_match(line) => return,
            _ if self.effect.is_match(line) => &mut self.first_effect,
            Some(_) if self.in_error => &mut self.first_error,
            _ if self.marked.is_match(line) && !self.routine.is_match(line) => {
                &mut self.first_error
            }
            _ if self.complaint.is_match(line) && !self.routine.is_match(line) => {
                &mut self.first_complaint
            }
            _ => return,
        };
        first.get_or_insert_with(|| (number, printable(line)));
    }

    /// `known_cause` is the line of the best finding, unless that only names a symptom.
    /// `has_findings` says whether any finding could be the cause, symptoms included.
    pub fn first(self, known_cause: Option<Line>, has_findings: bool) -> Option<String> {
        let first = match (self.first_error, self.first_cmake_error) {
            (Some(error), _) => known_cause
                .filter(|known| known.0 < error.0)
                .or(Some(error)),
            // "is not able to compile a simple test program" only wraps the compiler's own error.
            (None, Some(of_cmake)) => Some(of_cmake),
            (None, None) if has_findings => known_cause,
            (None, None) => self.first_complaint.or(self.first_effect),
        };
        first.map(|(_, line)| line)
    }
}

pub fn printable(line: &[u8]) -> String {
    let text = String::from_utf8_lossy(line);
    let last_drawn = text.rsplit('\r').next().unwrap_or_default().trim();
    redact(last_drawn)
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .take(500)
        .collect()
}
