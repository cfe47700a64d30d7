//! Fits text to the terminal, and never breaks a command, which has to be copied whole.

use console::measure_text_width;

/// A command runs from one of these to the end of its line.
const STARTS_OF_A_COMMAND: [&str; 10] = [
    "rocbake ",
    "sudo ",
    "apt-get ",
    "dnf ",
    "pacman ",
    "zypper ",
    "loginctl ",
    "mkdir ",
    "echo ",
    "distrobox ",
];

/// Prose that goes to a file or a program is not wrapped, so that it can be searched.
pub fn terminal_width() -> usize {
    match console::Term::stderr().size_checked() {
        Some((_, columns)) if console::user_attended() => columns.into(),
        _ => usize::MAX,
    }
}

/// Tables fit 80 columns wherever they go, since people paste them.
pub fn result_width() -> usize {
    match terminal_width() {
        usize::MAX => 80,
        columns => columns,
    }
}

pub fn prose(text: &str) -> String {
    lines(text, terminal_width()).join("\n")
}

/// `label` and `text`, with the further lines of `text` aligned under its first.
pub fn beside(label: &str, text: &str, columns: usize) -> String {
    let indent = " ".repeat(measure_text_width(label) + 1);
    let width = columns.saturating_sub(indent.len()).max(30);
    format!(
        "{label} {}",
        lines(text.trim_end(), width).join(&format!("\n{indent}"))
    )
}

fn lines(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.lines() {
        if measure_text_width(line) <= width || is_command(line.trim_start()) {
            lines.push(line.to_owned());
        } else if let Some((lead, command)) = split_off_command(line) {
            lines.extend(fill(lead, width));
            lines.push(format!("  {command}"));
        } else {
            lines.extend(fill(line, width));
        }
    }
    lines
}

fn is_command(text: &str) -> bool {
    // A sentence may start with the program's name too.
    !text.ends_with('.')
        && STARTS_OF_A_COMMAND
            .iter()
            .any(|start| text.starts_with(start))
}

/// Splits "to do that, run: COMMAND" after its colon.
fn split_off_command(line: &str) -> Option<(&str, &str)> {
    let mut splits = line
        .match_indices(": ")
        .map(|(at, _)| (&line[..=at], &line[at + 2..]));
    splits.find(|(_, rest)| is_command(rest))
}

fn fill(line: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in words(line) {
        match lines.last_mut() {
            Some(last) if measure_text_width(last) + measure_text_width(word) < width => {
                last.push(' ');
                last.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// Whatever stands between backticks counts as one word.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    line.split(move |c| {
        is_code ^= c == '`';
        c == ' ' && !is_code
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_gets_a_line_of_its_own_and_stays_whole() {
        let text = "the build is damaged; to get a sound one, run: rocbake build strix-halo+rocwmma --rebuild";
        assert_eq!(
            super::lines(text, 30),
            [
                "the build is damaged; to get a",
                "sound one, run:",
                "  rocbake build strix-halo+rocwmma --rebuild"
            ]
        );
    }
}
