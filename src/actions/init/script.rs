//! Reads shell commands as a guide or a forum shows them. Nothing here runs anything.

use std::collections::BTreeMap;

use regex::{Captures, Regex};

/// This stands for whatever only running a command could tell.
const SUBSTITUTION: &str = "$(...)";

pub struct Command {
    /// Those in front of it, or those that it exports.
    pub variables: Vec<(String, String)>,
    pub words: Vec<String>,
}

/// Each command, with the variables that the script has set so far filled in. An error holds a line that is no shell.
pub fn commands(script: &str) -> Vec<Result<Command, String>> {
    let mut known = BTreeMap::new();
    let mut commands = Vec::new();
    for line in as_it_was_typed(script).lines() {
        let line = line.trim().trim_start_matches("$ ");
        let Some(words) = shlex::split(line) else {
            commands.push(Err(line.to_owned()));
            continue;
        };
        for words in words.split(|word| matches!(word.as_str(), "&&" | "||" | ";" | "|" | "&")) {
            let command = Command::of(words.iter().map(|word| expand(word, &known)).collect());
            known.extend(command.variables.clone());
            if !command.words.is_empty() || !command.variables.is_empty() {
                commands.push(Ok(command));
            }
        }
    }
    commands
}

impl Command {
    fn of(mut words: Vec<String>) -> Self {
        let mut variables = Vec::new();
        while let Some(first) = words.first() {
            match first.split_once('=') {
                Some((name, value)) if pattern(r"^[A-Za-z_]\w*$").is_match(name) => {
                    variables.push((name.to_owned(), value.to_owned()))
                }
                _ if matches!(first.as_str(), "export" | "env" | "sudo" | "time" | "RUN") => {}
                _ => break,
            }
            words.remove(0);
        }
        Self { variables, words }
    }
}

/// Undoes what a web page does to a command, and puts spaces around what separates two commands.
fn as_it_was_typed(script: &str) -> String {
    const REPAIRS: [(&str, &str); 10] = [
        ("[“”„″]", "\""),
        ("[‘’′]", "'"),
        (r"[\u{a0}\u{2009}\u{202f}\r]", " "),
        (r"(?m)[\u{200b}\u{feff}]|^\s*```.*$", ""),
        // A forum makes one long dash of two hyphens, and at times of one.
        (r"(\s)[–—]([a-z]{2})", "$1--$2"),
        ("[–—‑−]", "-"),
        (r"\\[ \t]*(\n|$)|\\ +", " "),
        (r"\$\([^)\n]*\)|`[^`\n]*`", "$$(...)"),
        (r"&&|;(\s|$)", " && $1"),
        // A continuation whose backslash was lost.
        (r"\n\s*(-D)", " $1"),
    ];
    let mut text = script.trim().trim_matches('`').to_owned();
    for (wrong, right) in REPAIRS {
        text = pattern(wrong).replace_all(&text, right).into_owned();
    }
    text
}

fn expand(word: &str, known: &BTreeMap<String, String>) -> String {
    let value_of = |found: &Captures<'_>| match known.get(found[0].trim_matches(['$', '{', '}'])) {
        Some(value) => value.clone(),
        None => SUBSTITUTION.to_owned(),
    };
    pattern(r"\$\{\w+\}|\$\w+")
        .replace_all(word, value_of)
        .into_owned()
}

pub fn is_unknown(value: &str) -> bool {
    value.contains('$')
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are valid")
}
