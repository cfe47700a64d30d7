//! The commands of a page of the manual, and the output that it shows for each.

use regex::Regex;

pub enum PageStep {
    /// Something that happens between two commands. The page says it in a comment, as in `<!-- test: WORDS -->`.
    Event(String),
    Command {
        line: String,
        shown: String,
    },
}

pub fn steps_of(page: &str) -> Vec<PageStep> {
    let mut steps = Vec::new();
    let mut is_in_a_console = false;
    for line in page.replace("\\\n", "").lines() {
        if line.starts_with("```") {
            is_in_a_console = line == "```console";
        } else if let Some(event) = line.strip_prefix("<!-- test: ") {
            steps.push(PageStep::Event(event.trim_end_matches(" -->").to_owned()));
        } else if is_in_a_console && let Some(command) = line.strip_prefix("$ ") {
            steps.push(PageStep::Command {
                line: command.to_owned(),
                shown: String::new(),
            });
        } else if is_in_a_console && let Some(PageStep::Command { shown, .. }) = steps.last_mut() {
            *shown += &format!("{line}\n");
        }
    }
    steps
}

impl PageStep {
    /// Whether this is the output that the page shows. Numbers, keys and line breaks may differ, and `...` stands for any lines.
    pub fn shows(shown: &str, output: &str) -> bool {
        let parts = Regex::new(r"(?m)^ *\.\.\.$").unwrap();
        let parts: Vec<_> = parts
            .split(shown)
            .map(|part| regex::escape(&without_what_varies(part)))
            .collect();
        let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
        pattern.is_match(&without_what_varies(output))
    }
}

fn without_what_varies(text: &str) -> String {
    const VARYING: [&str; 5] = [
        // A key, and a hash.
        r"[A-Za-z0-9+/=]{32,}",
        r"\b[0-9a-f]{8,}\b",
        // A size, a time, and any other number.
        r"[\d.]+\s+(B|KiB|MiB|GiB)\b",
        r"(\d+m )?[\d.]+s\b|\d+ (second|minute)s?",
        r"[+-]?\d+(\.\d+)*",
    ];
    let varying = Regex::new(&VARYING.join("|")).unwrap();
    let text = text.replace("\\\n", "");
    varying.replace_all(&text, "#").split_whitespace().collect()
}

#[test]
fn only_numbers_and_left_out_lines_may_differ() {
    assert!(PageStep::shows(
        "took 1.5s\n...\ndone",
        "took 2m 03s\nmore\ndone"
    ));
    assert!(!PageStep::shows("took 1.5s\ndone", "took 1.5s\nmore\ndone"));
    assert!(!PageStep::shows("...\npassed", "failed"));
}
