//! Reads shell commands as a guide or a forum shows them. Nothing here runs anything.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::error::{Blame, Problem};

/// This stands for whatever only running a command could tell.
const SUBSTITUTION: &str = "$(...)";
/// A guide's commands are a few kilobytes. This holds for them with their variables filled in, too.
const LARGEST: usize = 64 << 10;

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z_]\w*$"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{\w+\}|\$\w+"));

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("with their variables filled in, those commands are longer than the limit of {} KiB", LARGEST >> 10)]
#[diagnostic(help("give only the guide's cmake command, and the lines that set its variables"))]
pub struct TooLong;

impl Problem for TooLong {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

/// The variables that the script has set so far.
struct Shell {
    known: BTreeMap<String, String>,
    /// How many bytes they may still add.
    room: usize,
}

pub struct Command {
    /// Those in front of it, or those that it exports.
    pub variables: Vec<(String, String)>,
    pub words: Vec<String>,
}

/// Each command, with the variables that the script has set so far filled in. An error holds a line that is no shell.
pub fn commands(script: &str) -> Result<Vec<Result<Command, String>>, TooLong> {
    let mut shell = Shell {
        known: BTreeMap::new(),
        room: LARGEST.checked_sub(script.len()).ok_or(TooLong)?,
    };
    let mut commands = Vec::new();
    for line in as_it_was_typed(script).lines() {
        let line = line.trim().trim_start_matches("$ ");
        let Some(words) = shlex::split(line) else {
            commands.push(Err(line.to_owned()));
            continue;
        };
        for words in words.split(|word| matches!(word.as_str(), "&&" | "||" | ";" | "|" | "&")) {
            let words = words.iter().map(|word| shell.expand(word));
            let command = Command::of(words.collect::<Result<_, _>>()?);
            shell.known.extend(command.variables.clone());
            if !command.words.is_empty() || !command.variables.is_empty() {
                commands.push(Ok(command));
            }
        }
    }
    Ok(commands)
}

impl Command {
    fn of(words: Vec<String>) -> Self {
        let mut variables = Vec::new();
        let mut words = words.into_iter().peekable();
        while let Some(first) = words.peek() {
            match first.split_once('=') {
                Some((name, value)) if NAME.is_match(name) => {
                    variables.push((name.to_owned(), value.to_owned()))
                }
                _ if matches!(first.as_str(), "export" | "env" | "sudo" | "time" | "RUN") => {}
                _ => break,
            }
            words.next();
        }
        Self {
            variables,
            words: words.collect(),
        }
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

impl Shell {
    fn expand(&mut self, word: &str) -> Result<String, TooLong> {
        let mut expanded = String::new();
        let mut done = 0;
        for found in VARIABLE.find_iter(word) {
            let name = found.as_str().trim_matches(['$', '{', '}']);
            let value = self.known.get(name).map_or(SUBSTITUTION, String::as_str);
            self.room = self.room.checked_sub(value.len()).ok_or(TooLong)?;
            expanded += &word[done..found.start()];
            expanded += value;
            done = found.end();
        }
        Ok(expanded + &word[done..])
    }
}

pub fn is_unknown(value: &str) -> bool {
    value.contains('$')
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are valid")
}
