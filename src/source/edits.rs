//! Anchored edits: text to find and text to put, which survive upstream's line drift.

use std::ops::Range;

use serde::Deserialize;

use super::Tree;
use super::patch::{Fit, Misfit};
use crate::error::Result;
use crate::model::{GfxTarget, PatchStatus};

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
    pub fn apply(&self, tree: &mut Tree) -> Result<Fit> {
        let mut status = PatchStatus::Present;
        for edit in &self.edit {
            let text = tree
                .text(&edit.file)?
                .ok_or_else(|| Misfit::gone(&edit.file, "there is no such file"));
            match text.and_then(|text| edit.apply(text)) {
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
    fn apply(&self, mut text: String) -> Result<Option<String>, Misfit> {
        let scope = match &self.function {
            Some(name) => body(&text, name)
                .ok_or_else(|| Misfit::gone(&self.file, format!("it has no function `{name}`")))?,
            None => 0..text.len(),
        };
        let code = &text[scope.clone()];
        let places: Vec<_> = code
            .match_indices(&self.find)
            .map(|(offset, _)| scope.start + offset)
            .collect();
        // The text to put may stand elsewhere too, so it proves the edit only where the anchor is gone or part of it.
        if code.contains(&self.put) && (places.is_empty() || self.put.contains(&self.find)) {
            return Ok(None);
        }
        let place = match (&places[..], &self.occurrence) {
            ([], _) => {
                return Err(Misfit::gone(
                    &self.file,
                    format!("`{}` is not there", self.find),
                ));
            }
            ([place], _)
            | ([place, ..], Some(Occurrence::First))
            | ([.., place], Some(Occurrence::Last)) => *place,
            (several, None) => {
                let reason = format!(
                    "`{}` is there {} times; set `function` or `occurrence`",
                    self.find,
                    several.len()
                );
                return Err(Misfit {
                    file: self.file.clone(),
                    reason,
                    is_gone: false,
                });
            }
        };
        text.replace_range(place..place + self.find.len(), &self.put);
        Ok(Some(text))
    }
}

/// The braces of a C or C++ function's definition.
fn body(text: &str, name: &str) -> Option<Range<usize>> {
    let code = blank_out(text);
    memchr::memmem::find_iter(&code, name).find_map(|start| {
        let is_whole_name = code[..start]
            .last()
            .is_none_or(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
        let skip = |from: usize, also: &dyn Fn(&u8) -> bool| {
            from + code[from..]
                .iter()
                .take_while(|byte| byte.is_ascii_whitespace() || also(byte))
                .count()
        };
        let parameters = closing(&code, skip(start + name.len(), &|_| false), *b"()")
            .filter(|_| is_whole_name)?;
        // Qualifiers such as `const` may follow. After a call or a declaration, punctuation does.
        let open = skip(parameters + 1, &u8::is_ascii_alphabetic);
        Some(open..closing(&code, open, *b"{}")?)
    })
}

fn closing(code: &[u8], start: usize, [open, close]: [u8; 2]) -> Option<usize> {
    let mut depth = 0;
    (*code.get(start)? == open).then_some(())?;
    (start..code.len()).find(|&index| {
        depth += i32::from(code[index] == open) - i32::from(code[index] == close);
        depth == 0
    })
}

/// The text with spaces in place of comments and literals, which may hold any bracket.
fn blank_out(text: &str) -> Vec<u8> {
    let pattern = r#"(?s-u)//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'"#;
    let noise = regex::bytes::Regex::new(pattern).expect("the pattern is valid");
    let mut code = text.as_bytes().to_vec();
    noise
        .find_iter(text.as_bytes())
        .for_each(|found| code[found.range()].fill(b' '));
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_found_past_its_declaration_its_calls_and_stray_braces() {
        let text = "int f(); int gf() { if (f()) { } } // f() {\nint f(int (*g)()) const { puts(\"}\"); { } /* } */ end; } tail";
        assert_eq!(
            &text[body(text, "f").unwrap()],
            "{ puts(\"}\"); { } /* } */ end; "
        );
        assert_eq!(body(text, "puts"), None);
    }
}
