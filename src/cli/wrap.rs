//! Fits text to the terminal, and never breaks a command, which has to be copied whole.
//!
//! A message marks a command in one of three ways:
//! - it follows [`BEFORE_A_COMMAND`], and runs to the end of the line;
//! - it has a line of its own, which starts with [`INDENT`];
//! - it stands between backticks.

use console::measure_text_width;

const BEFORE_A_COMMAND: &str = "run: ";
const INDENT: &str = "  ";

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
        if measure_text_width(line) <= width || line.starts_with(INDENT) {
            lines.push(line.to_owned());
        } else if let Some((lead, command)) = split_off_command(line) {
            lines.extend(fill(lead, width));
            lines.push(format!("{INDENT}{command}"));
        } else {
            lines.extend(fill(line, width));
        }
    }
    lines
}

/// Splits "to do that, run: COMMAND" after its colon.
fn split_off_command(line: &str) -> Option<(&str, &str)> {
    let start = line.find(BEFORE_A_COMMAND)? + BEFORE_A_COMMAND.len();
    let (lead, command) = line.split_at(start);
    Some((lead.trim_end(), command))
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
    fn an_indented_command_stays_whole_whatever_its_program() {
        let text = "  grubby --update-kernel=ALL --args=ttm.pages_limit=1";
        assert_eq!(super::lines(text, 30), [text]);
    }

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
