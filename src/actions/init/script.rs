//! Reads shell commands as a guide or a forum shows them. Nothing here runs anything.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::error::{Blame, Problem};

/// The placeholder for a value that only a running shell would know.
const SUBSTITUTION: &str = "$(...)";
/// The size limit for the commands, also with their variables filled in. A real guide's commands are a few kilobytes.
const LARGEST: usize = 64 << 10;

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z_]\w*$"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)"));
static WHOLE_ARRAY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\$\{(\w+)\[[@*]\]\}$"));
/// The second group is the file, where that is in the same word.
static REDIRECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\d?>>?|&>>?|<)(.*)$"));
/// These words stand before a command or an assignment, or around commands, and mean nothing to a recipe.
const FILLERS: [&str; 13] = [
    "export", "env", "sudo", "time", "local", "declare", "-a", "readonly", "RUN", "ARG", "ENV",
    "{", "}",
];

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
    arrays: BTreeMap<String, Vec<String>>,
    /// How many more bytes the expansion of variables may add.
    room: usize,
}

pub struct Command {
    /// The variables that are assigned in front of the command, or that it exports.
    pub variables: Vec<(String, String)>,
    pub words: Vec<String>,
}

/// Each command, with the variables set so far filled in. An inner error holds a line that is not valid shell.
pub fn commands(script: &str) -> Result<Vec<Result<Command, String>>, TooLong> {
    let mut shell = Shell {
        known: BTreeMap::new(),
        arrays: BTreeMap::new(),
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
            let command = Command::of(shell.expand_all(words)?);
            if shell.take_array(&command.words) {
                continue;
            }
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
                _ if FILLERS.contains(&first.as_str()) || first.ends_with("()") => {}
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
    const REPAIRS: [(&str, &str); 13] = [
        ("[“”„″]", "\""),
        ("[‘’′]", "'"),
        (r"[\u{a0}\u{2009}\u{202f}\r]", " "),
        (r"(?m)[\u{200b}\u{feff}]|^\s*```.*$", ""),
        // Remove comments first, since the lines around them may be joined below.
        (r"(?m)^[ \t]*#.*\n", ""),
        (r#"("[^"\n]*"|'[^'\n]*')|[ \t]#.*"#, "$1"),
        // A forum turns two hyphens, and sometimes one, into a long dash.
        (r"(\s)[–—]([a-z]{2})", "$1--$2"),
        ("[–—‑−]", "-"),
        (r"\\[ \t]*(\n|$)|\\ +", " "),
        (r"\$\([^)\n]*\)|`[^`\n]*`", "$$(...)"),
        (r"&&|;(\s|$)", " && $1"),
        (r"(?m)^(ENV +\w+) +", "$1="),
        // A continuation whose backslash was lost.
        (r"\n\s*(-D)", " $1"),
    ];
    let mut text = script.trim().trim_matches('`').to_owned();
    for (wrong, right) in REPAIRS {
        text = pattern(wrong).replace_all(&text, right).into_owned();
    }
    // An array's lines become one command, such as `+=[] NAME A B`.
    let array = pattern(r"(\w+)(\+?=)\(((?:\$\(\.\.\.\)|[^()])*)\)");
    let as_a_command = |found: &Captures<'_>| {
        format!(
            "{}[] {} {}",
            &found[2],
            &found[1],
            found[3].replace('\n', " ")
        )
    };
    array.replace_all(&text, as_a_command).into_owned()
}

impl Shell {
    /// Says whether these words set an array, or add to one.
    fn take_array(&mut self, words: &[String]) -> bool {
        let [sign, name, items @ ..] = words else {
            return false;
        };
        if sign == "=[]" {
            self.arrays.remove(name);
        } else if sign != "+=[]" {
            return false;
        }
        self.arrays
            .entry(name.clone())
            .or_default()
            .extend_from_slice(items);
        true
    }

    /// Redirections are left out.
    fn expand_all(&mut self, words: &[String]) -> Result<Vec<String>, TooLong> {
        let mut expanded = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let array = WHOLE_ARRAY
                .captures(word)
                .and_then(|found| self.arrays.get(&found[1]).cloned());
            if let Some(items) = array {
                self.use_room(items.iter().map(|item| item.len() + 1).sum())?;
                expanded.extend(items);
            } else if let Some(redirection) = REDIRECTION.captures(word) {
                if redirection[2].is_empty() {
                    words.next();
                }
            } else {
                expanded.push(self.expand(word)?);
            }
        }
        Ok(expanded)
    }

    fn expand(&mut self, word: &str) -> Result<String, TooLong> {
        let mut expanded = String::new();
        let mut done = 0;
        for found in VARIABLE.captures_iter(word) {
            let part = |index| found.get(index).map(|part| part.as_str());
            let known = part(1).or(part(3)).and_then(|name| self.known.get(name));
            let value = known
                .map(String::as_str)
                .or(part(2))
                .unwrap_or(SUBSTITUTION)
                .to_owned();
            self.use_room(value.len())?;
            expanded += &word[done..found.get_match().start()];
            expanded += &value;
            done = found.get_match().end();
        }
        Ok(expanded + &word[done..])
    }

    fn use_room(&mut self, bytes: usize) -> Result<(), TooLong> {
        self.room = self.room.checked_sub(bytes).ok_or(TooLong)?;
        Ok(())
    }
}

pub fn is_unknown(value: &str) -> bool {
    value.contains('$')
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are valid")
}
