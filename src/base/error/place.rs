//! Where in a file an error lies.

use std::ops::Range;

use crate::base::types::redact;

/// A stretch of one line in a file that the user wrote.
#[derive(Debug, Clone)]
pub struct Place {
    pub file: String,
    pub line: usize,
    /// The whole line, with any secret hidden.
    pub text: String,
    /// The bytes of `text` that are meant.
    pub span: Range<usize>,
}

impl Place {
    /// `span` is counted in the bytes of `document`. Only its first line is kept.
    pub fn new(file: &str, document: &str, span: Range<usize>) -> Self {
        let (before, after) = document.split_at(document.floor_char_boundary(span.start));
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.lines().next().unwrap_or_default();
        let text = redact(&format!("{head}{tail}")).replace(char::is_control, " ");
        // Hiding a secret changes the line's length.
        let start = text.floor_char_boundary(head.len());
        let end = text.floor_char_boundary(start + span.len());
        Self {
            file: file.to_owned(),
            line: before.matches('\n').count() + 1,
            text,
            span: start..end,
        }
    }
}
