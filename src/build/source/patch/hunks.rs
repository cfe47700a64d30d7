//! Where a diff's hunks lie in a file, and what it means when they lie nowhere.

use bstr::ByteSlice;
use diffy::{Hunk, Line, Patch};

/// The length from which a line identifies a place. A shorter line, such as `return false;`, occurs too often.
const TELLING_LENGTH: usize = 16;

/// How far hunks lie from where their patch says. Of two fits, the one with less drift is meant.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Drift {
    /// How many hunks lie in another function than their heading names.
    strays: usize,
    lines: usize,
}

impl std::ops::AddAssign for Drift {
    fn add_assign(&mut self, other: Self) {
        self.strays += other.strays;
        self.lines += other.lines;
    }
}

pub fn drift(text: &[u8], patch: &Patch<'_, [u8]>) -> Drift {
    let lines: Vec<_> = text.lines_with_terminator().collect();
    let mut total = Drift::default();
    for hunk in patch.hunks() {
        let expected = expected_lines(hunk);
        let distance = |place: &usize| hunk.old_range().start().abs_diff(place + 1);
        let places = (0..lines.len()).filter(|at| lines[*at..].starts_with(&expected));
        if let Some(nearest) = places.min_by_key(distance) {
            total += Drift {
                strays: usize::from(!is_under_its_heading(hunk, &lines[..nearest])),
                lines: distance(&nearest),
            };
        }
    }
    total
}

/// Git heads a hunk with the last line above it that starts with a letter.
fn is_under_its_heading(hunk: &Hunk<'_, [u8]>, above: &[&[u8]]) -> bool {
    let Some(heading) = hunk.function_context() else {
        return true;
    };
    let is_a_heading = |line: &&&[u8]| line.first().is_some_and(u8::is_ascii_alphabetic);
    let found = above.iter().rfind(is_a_heading);
    found.is_some_and(|line| line.starts_with(heading.trim_ascii()))
}

fn expected_lines<'a>(hunk: &Hunk<'a, [u8]>) -> Vec<&'a [u8]> {
    let lines = hunk.lines().iter().filter_map(|line| match line {
        Line::Context(line) | Line::Delete(line) => Some(*line),
        Line::Insert(_) => None,
    });
    lines.collect()
}

/// Names the first hunk that fits nowhere, and the line of it that is most likely at fault.
pub fn first_misfit(text: &[u8], patch: &Patch<'_, [u8]>) -> String {
    let mut hunks = patch.hunks().iter();
    let Some(hunk) = hunks.find(|hunk| !text.contains_str(expected_lines(hunk).concat())) else {
        return "its hunks overlap there".to_owned();
    };
    let lines = expected_lines(hunk);
    let absent = lines.iter().find(|line| !text.contains_str(line));
    let anchor = absent.or(lines.first()).copied().unwrap_or_default();
    let anchor = anchor.trim_ascii().as_bstr();
    let start = hunk.old_range().start();
    if absent.is_some() && has_line(text, anchor) {
        return format!(
            "the hunk for line {start} has other spaces around `{anchor}` than the source"
        );
    }
    format!("the hunk for line {start} expects `{anchor}`")
}

/// Whether any of the code that a patch means to change still stands in `text` unchanged.
pub fn still_has_work(text: &[u8], patch: &Patch<'_, [u8]>) -> bool {
    patch.hunks().iter().any(|hunk| {
        let mut context = Vec::new();
        let mut removed = Vec::new();
        let mut added = Vec::new();
        for line in hunk.lines() {
            match line {
                Line::Context(line) => context.push(line.trim_ascii()),
                Line::Delete(line) => removed.push(line.trim_ascii()),
                Line::Insert(line) => added.push(line.trim_ascii()),
            }
        }
        removed.retain(|line| !line.is_empty() && !added.contains(line));
        let is_there = |line: &[u8]| has_line(text, line);
        if !removed.is_empty() {
            return telling(&removed).any(is_there);
        }
        !telling(&added).all(is_there) && telling(&context).any(is_there)
    })
}

/// The lines that are long enough to identify a place, or else the longest lines.
fn telling<'a>(lines: &[&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
    let longest = lines.iter().map(|line| line.len()).max().unwrap_or(0);
    let enough = longest.min(TELLING_LENGTH);
    lines
        .iter()
        .copied()
        .filter(move |line| line.len() >= enough)
}

fn has_line(text: &[u8], wanted: &[u8]) -> bool {
    text.lines().any(|line| line.trim_ascii() == wanted)
}
