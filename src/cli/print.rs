//! Lines, tables and errors.

use std::fmt::{Arguments, Display};
use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str, style};

use crate::error::Error;

/// `println!` that does not panic when the reader has gone.
macro_rules! out {
    () => { out!("") };
    ($($argument:tt)*) => { $crate::cli::print::line(format_args!($($argument)*)) };
}

pub fn line(text: Arguments<'_>) {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            aside(format!("error: could not print the result: {error}"));
            std::process::exit(1)
        }
        _ => {}
    }
}

/// A line on standard error.
pub fn aside(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// `label` and `text`, with the further lines of `text` aligned under its first.
pub fn labelled(label: impl Display, text: &str) -> String {
    let label = label.to_string();
    let indent = " ".repeat(measure_text_width(&label) + 1);
    let width = columns().saturating_sub(indent.len()).max(30);
    let lines: Vec<_> = text
        .trim_end()
        .lines()
        .flat_map(|line| wrap(line, width))
        .collect();
    format!("{label} {}", lines.join(&format!("\n{indent}")))
}

/// Output that goes to a file or a program is never wrapped.
fn columns() -> usize {
    match console::Term::stderr().size_checked() {
        Some((_, columns)) if console::user_attended() => columns.into(),
        _ => usize::MAX,
    }
}

/// Breaks prose at spaces, but never a command, which has to be copied whole.
fn wrap(line: &str, width: usize) -> Vec<String> {
    const SIGNS_OF_A_COMMAND: [&str; 4] = [" -y ", "pacman -", "&&", ": rocbake "];
    if SIGNS_OF_A_COMMAND.iter().any(|sign| line.contains(sign)) {
        return vec![line.to_owned()];
    }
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

pub fn error(error: &Error) {
    aside(labelled(
        style("error:").for_stderr().red().bold(),
        &error.to_string(),
    ));
    if let Some(place) = error.place() {
        let margin = " ".repeat(place.line.to_string().len() + 1);
        let marker = style("^".repeat(place.width.min(100)))
            .for_stderr()
            .red()
            .bold();
        aside(format!(
            "{margin}--> {}:{}:{}\n{margin} |",
            place.file, place.line, place.column
        ));
        aside(format!(
            " {} | {:.200}",
            place.line,
            place.text.replace(char::is_control, " ")
        ));
        aside(format!(
            "{margin} | {}{marker}",
            " ".repeat((place.column - 1).min(200))
        ));
    }
    if let Some(hint) = error.hint() {
        aside(labelled(style("hint:").for_stderr().cyan().bold(), &hint));
    }
}

/// Columns as wide as their widest cell. An empty `heading` prints none.
pub fn table<const N: usize>(heading: &[&str], rows: impl IntoIterator<Item = [String; N]>) {
    let mut all = Vec::new();
    if !heading.is_empty() {
        all.push(std::array::from_fn(|column| {
            style(heading[column]).bold().to_string()
        }));
    }
    all.extend(rows);

    let mut widths = [0; N];
    for row in &all {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = measure_text_width(cell).max(*width);
        }
    }
    for row in &all {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        out!("{}", crate::model::text::join(cells, "  ").trim_end());
    }
}

/// Indented lines of a name and a value. Those without a value are left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) {
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    table(
        &[],
        facts.map(|(name, value)| [format!("  {}", style(name).dim()), value]),
    );
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    if seconds < 60.0 {
        format!("{seconds:.1}s")
    } else {
        format!("{}m {:02}s", whole / 60, whole % 60)
    }
}

pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}
