//! Lines, tables and errors.

use std::fmt::{Arguments, Display};
use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use console::{Alignment, measure_text_width, pad_str, style};

use super::wrap;
use crate::base::error::{Error, Place};
use crate::judge::statistics::Comparison;

/// The room between two columns.
const GAP: usize = 2;

/// `println!` that does not panic when the reader has gone.
macro_rules! out {
    () => { out!("") };
    ($($argument:tt)*) => { $crate::cli::print::line(format_args!($($argument)*)) };
}

/// The same for prose, which is wrapped on a terminal.
macro_rules! say {
    ($($argument:tt)*) => { out!("{}", $crate::cli::wrap::prose(&format!($($argument)*))) };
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
    wrap::beside(&label.to_string(), text, wrap::terminal_width())
}

pub fn error(error: &Error) {
    aside(labelled(
        style("error:").for_stderr().red().bold(),
        &error.to_string(),
    ));
    if let Some(place) = error.place() {
        aside(drawn(place));
    }
    if let Some(hint) = error.hint() {
        aside(labelled(style("hint:").for_stderr().cyan().bold(), &hint));
    }
}

/// The line of the file, with the place underlined.
fn drawn(place: &Place) -> String {
    let snippet = Snippet::source(&place.text)
        .path(&place.file)
        .line_start(place.line)
        .annotation(AnnotationKind::Primary.span(place.span.clone()));
    let renderer = if console::colors_enabled_stderr() {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    renderer.render(&[Group::with_level(Level::ERROR).element(snippet)])
}

/// Columns as wide as their widest cell. An empty `heading` prints none.
///
/// Where that is too wide, a cell that sticks out pushes the rest of its row onto the next line, as `df` does.
pub fn table<const N: usize>(heading: &[&str], rows: impl IntoIterator<Item = [String; N]>) {
    let mut all = Vec::new();
    if !heading.is_empty() {
        all.push(std::array::from_fn(|column| {
            style(heading[column]).bold().to_string()
        }));
    }
    all.extend(rows);

    let widths = column_widths(&all);
    for row in &all {
        let mut line = String::new();
        let mut start = 0;
        for (cell, width) in row.iter().zip(widths) {
            if measure_text_width(&line) + GAP > start && start > 0 {
                out!("{line}");
                line.clear();
            }
            line = pad_str(&line, start, Alignment::Left, None).into_owned() + cell;
            start += width + GAP;
        }
        out!("{}", line.trim_end());
    }
}

/// Narrows the widest column, never below its first cell, until all fit.
fn column_widths<const N: usize>(rows: &[[String; N]]) -> [usize; N] {
    let cells = |column: usize| rows.iter().map(move |row| measure_text_width(&row[column]));
    let mut widths: [usize; N] = std::array::from_fn(|column| cells(column).max().unwrap_or(0));
    let total = widths.iter().sum::<usize>() + GAP * (N - 1);
    let excess = total.saturating_sub(wrap::result_width());
    // The last column is never narrowed, since it has no later cells to push onto the next line.
    if let Some(widest) = (0..N - 1).max_by_key(|column| widths[*column]) {
        let narrowest = cells(widest).next().unwrap_or(0).min(widths[widest] / 2);
        widths[widest] = widths[widest].saturating_sub(excess).max(narrowest);
    }
    widths
}

/// Indented lines of a name and a value. Those without a value are left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) {
    let facts: Vec<_> = facts
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .collect();
    let width = facts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    for (name, value) in facts {
        let label = format!("  {:width$} ", style(name).dim());
        out!("{}", wrap::beside(&label, &value, wrap::result_width()));
    }
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    if seconds < 60.0 {
        format!("{seconds:.1}s")
    } else {
        format!("{}m {:02}s", whole / 60, whole % 60)
    }
}

/// How much faster or slower the second of two builds is.
pub fn speed_change(result: &Comparison) -> String {
    let percent = result.change * 100.0;
    if result.could_not_tell {
        "could not tell".into()
    } else if result.is_tie {
        "no clear difference".into()
    } else {
        format!("{percent:+.1}%")
    }
}
