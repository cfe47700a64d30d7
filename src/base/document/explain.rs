//! Rewords serde's and TOML's messages for people who know neither.

use super::DocumentError;
use crate::base::types::text;

/// `line` is the line of the document that the message is about.
pub fn in_plain_words(message: &str, line: &str) -> DocumentError {
    if message.starts_with("unknown field") {
        return unknown("key", message);
    }
    if message.starts_with("unknown variant") {
        return unknown("value", message);
    }
    DocumentError {
        message: without_type_names(message),
        hint: hint(message, line),
    }
}

/// Serde says what it expected, and what it found, by the names of Rust's types.
fn without_type_names(message: &str) -> String {
    const WORDS: [(&str, &str); 13] = [
        (
            r"expected a nonzero u8$",
            "expected a whole number from 1 to 255",
        ),
        (r"expected u8$", "expected a whole number up to 255"),
        (
            r"expected a nonzero u\w+$",
            "expected a whole number above 0",
        ),
        (r"expected [ui](\d+|size)$", "expected a whole number"),
        (r"expected f\d+$", "expected a number"),
        (r"expected a boolean$", "expected true or false"),
        (r"expected a sequence$", "expected a list in [ ]"),
        (r"expected (a map|struct \w+)$", "expected a table"),
        (
            r"expected (a string|path string)$",
            "expected text in quotes",
        ),
        (
            r"^invalid (type|value): (integer|floating point|boolean) ",
            "found ",
        ),
        (r"^invalid (type|value): string ", "found the text "),
        (r"^invalid type: sequence", "found a list"),
        (r"^invalid type: map", "found a table"),
    ];
    let mut message = message.to_owned();
    for (pattern, words) in WORDS {
        let pattern = regex::Regex::new(pattern).expect("the patterns are valid");
        message = pattern.replace(&message, words).into_owned();
    }
    message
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
    // A message that is not serde's comes from the TOML parser, which reports a bare word that it cannot read.
    let may_want_text = message.ends_with("string")
        || !(message.starts_with("invalid value") || message.starts_with("invalid type"));
    if is_bare && may_want_text {
        return Some(format!("text needs quotes: {} = \"{value}\"", key.trim()));
    }
    None
}
