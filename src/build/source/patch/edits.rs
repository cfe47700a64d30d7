//! Anchored edits: text to find and text to put, which survive upstream's line drift.

use std::ops::Range;

use bstr::ByteSlice;
use serde::Deserialize;

use super::error::{Fit, Misfit};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{GfxTarget, PatchStatus};
use crate::build::source::{Past, Tree};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edits {
    #[serde(default, rename = "description")]
    _description: String,
    #[serde(default)]
    pub optional: bool,
    /// The targets on which the edited code runs, where that is not all.
    #[serde(default)]
    pub acts_on: Vec<GfxTarget>,
    edit: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    file: String,
    function: Option<String>,
    occurrence: Option<Occurrence>,
    find: String,
    put: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Occurrence {
    First,
    Last,
}

impl Edits {
    pub fn apply(&self, cx: &Context, tree: &mut Tree) -> Result<Fit> {
        let mut status = PatchStatus::Present;
        for edit in &self.edit {
            let Some(text) = tree.bytes(&edit.file)? else {
                return Ok(Err(Misfit::gone(&edit.file, "there is no such file")));
            };
            // `is_made` needs the file's history to tell whether this text shows that the edit has been made.
            if text.contains_str(&edit.put) {
                tree.past.fetch(cx, &edit.file)?;
            }
            match edit.apply(text, &tree.past) {
                Ok(Some(edited)) => {
                    tree.put(&edit.file, edited)?;
                    status = PatchStatus::Applied;
                }
                Ok(None) => {}
                Err(misfit) => return Ok(Err(misfit)),
            }
        }
        Ok(Ok(status))
    }
}

impl Edit {
    /// The edited text, or `None` if the edit is there already.
    fn apply(&self, mut text: Vec<u8>, past: &Past) -> Result<Option<Vec<u8>>, Misfit> {
        let scope = match &self.function {
            Some(name) => body(&text, name).ok_or_else(|| Misfit {
                // The function may only have been renamed.
                is_gone: !text.contains_str(&self.find),
                ..Misfit::gone(&self.file, format!("it has no function `{name}`"))
            })?,
            None => 0..text.len(),
        };
        let code = &text[scope.clone()];
        let places: Vec<_> = code
            .find_iter(&self.find)
            .map(|offset| scope.start + offset)
            .collect();
        if self.is_made(code, past) {
            return Ok(None);
        }
        let place = self.choose(&places)?;
        text.splice(place..place + self.find.len(), self.put.bytes());
        Ok(Some(text))
    }

    /// Whether the edit has been made already. The text in `put` may occur elsewhere too, so it counts only if it
    /// contains the anchor, or has replaced the anchor.
    fn is_made(&self, code: &[u8], past: &Past) -> bool {
        if !code.contains_str(&self.put) {
            return false;
        }
        if self.put.contains(&self.find) {
            return true;
        }
        if code.contains_str(&self.find) {
            return false;
        }
        match past.ever_held(&self.file, &self.find) {
            Some(had_anchor) => had_anchor,
            // With no history to search, the text must at least occur exactly once.
            None => code.find_iter(&self.put).count() == 1,
        }
    }

    /// Picks the one that is meant among the places where the anchor stands.
    fn choose(&self, places: &[usize]) -> Result<usize, Misfit> {
        let anchor = &self.find;
        match (places, &self.occurrence) {
            ([], _) => Err(Misfit::gone(&self.file, format!("`{anchor}` is not there"))),
            ([only], _) => Ok(*only),
            ([first, ..], Some(Occurrence::First)) => Ok(*first),
            ([.., last], Some(Occurrence::Last)) => Ok(*last),
            (several, None) => {
                let count = several.len();
                let reason =
                    format!("`{anchor}` is there {count} times; set `function` or `occurrence`");
                Err(Misfit::clash(&self.file, reason))
            }
        }
    }
}

/// The braces of a C or C++ function's definition.
fn body(text: &[u8], name: &str) -> Option<Range<usize>> {
    let code = blank_out(text);
    code.find_iter(name)
        .find_map(|start| body_after(&code, start..start + name.len()))
}

/// The braces that follow one mention of a name, if that mention defines a function.
fn body_after(code: &[u8], name: Range<usize>) -> Option<Range<usize>> {
    let before = code[..name.start].last();
    if before.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') {
        return None;
    }
    let parameters = skip(code, name.end, u8::is_ascii_whitespace);
    let after_parameters = closing(code, parameters, *b"()")? + 1;
    // Qualifiers such as `const` may follow. After a call or a declaration, punctuation does.
    let open = skip(code, after_parameters, |byte| {
        byte.is_ascii_whitespace() || byte.is_ascii_alphabetic()
    });
    Some(open..closing(code, open, *b"{}")?)
}

fn skip(code: &[u8], from: usize, is_skipped: impl Fn(&u8) -> bool) -> usize {
    from + code[from..]
        .iter()
        .take_while(|byte| is_skipped(byte))
        .count()
}

/// Where the bracket closes that opens at `start`, if one does.
fn closing(code: &[u8], start: usize, [open, close]: [u8; 2]) -> Option<usize> {
    if code.get(start) != Some(&open) {
        return None;
    }
    let mut depth = 0;
    for (index, &byte) in code.iter().enumerate().skip(start) {
        if byte == open {
            depth += 1;
        } else if byte == close {
            depth -= 1;
        }
        if depth == 0 {
            return Some(index);
        }
    }
    None
}

/// The text with spaces in place of comments and literals, which may hold any bracket.
fn blank_out(text: &[u8]) -> Vec<u8> {
    let pattern = r#"(?s-u)//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'"#;
    let noise = regex::bytes::Regex::new(pattern).expect("the pattern is valid");
    let mut code = text.to_vec();
    for found in noise.find_iter(text) {
        code[found.range()].fill(b' ');
    }
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_found_past_its_declaration_its_calls_and_stray_braces() {
        let text = "int f(); int gf() { if (f()) { } } // f() {\nint f(int (*g)()) const { puts(\"}\"); { } /* } */ end; } tail";
        assert_eq!(
            &text[body(text.as_bytes(), "f").unwrap()],
            "{ puts(\"}\"); { } /* } */ end; "
        );
        assert_eq!(body(text.as_bytes(), "puts"), None);
    }
}
