//! Rewords serde's and TOML's messages for people who know neither.

use super::DocumentError;
use crate::model::text;

/// `line` is the line of the document that the message is about.
pub fn in_plain_words(message: &str, line: &str) -> DocumentError {
    if message.starts_with("unknown field") {
        return unknown("key", message);
    }
    if message.starts_with("unknown variant") {
        return unknown("value", message);
    }
    DocumentError {
        message: message.to_owned(),
        hint: hint(message, line),
    }
}

/// Serde's message has the word that was typed in backticks, and then each word that it knows.
fn unknown(kind: &str, message: &str) -> DocumentError {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let typed = quoted.next().unwrap_or_default();
    let known: Vec<_> = quoted.collect();
    let all = format!("here you can use: {}", known.join(", "));
    DocumentError {
        message: format!("unknown {kind} `{typed}`"),
        hint: Some(text::suggest(typed, known, &all)),
    }
}

fn hint(message: &str, line: &str) -> Option<String> {
    if line.contains(['“', '”', '‘', '’']) {
        return Some("use straight quotes: \"".to_owned());
    }
    if line.contains('\u{a0}') {
        return Some("this line holds a no-break space; type its spaces again".to_owned());
    }
    let (key, rest) = line.split_once('=')?;
    let value = rest.split('#').next().unwrap_or_default().trim();
    if message.contains("expected a boolean") {
        return Some(format!("write true or false, not {value}"));
    }
    let is_bare = !value.is_empty() && !value.starts_with(['"', '\'', '[', '{']);
    // A number that is out of range is an "invalid value", and quotes would not mend it.
    let may_want_text =
        message.contains("expected a string") || !message.starts_with("invalid value");
    if is_bare && may_want_text {
        return Some(format!("text needs quotes: {} = \"{value}\"", key.trim()));
    }
    None
}
