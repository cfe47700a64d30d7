//! Where in a file an error lies.

/// A stretch of one line in a file that the user wrote.
#[derive(Debug, Clone)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub width: usize,
    pub text: String,
}

impl Place {
    pub fn new(file: &str, text: &str, span: std::ops::Range<usize>) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.lines().next().unwrap_or_default();
        Self {
            file: file.to_owned(),
            line: before.matches('\n').count() + 1,
            column: head.chars().count() + 1,
            width: span.len().min(tail.chars().count()).max(1),
            text: format!("{head}{tail}"),
        }
    }
}
