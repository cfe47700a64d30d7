//! Which `-D` options a source reacts to.
//!
//! CMake cannot tell: ggml reads every `GGML_*` variable to write its package file, so "unused" is never reported.

use std::collections::BTreeSet;

use super::Tree;
use crate::base::error::Result;

#[derive(Default)]
pub struct Options {
    declared: BTreeSet<String>,
    read: BTreeSet<String>,
    ignored: BTreeSet<String>,
    packages: BTreeSet<String>,
}

impl Options {
    pub fn of(tree: &Tree) -> Result<Self> {
        let mut options = Self::default();
        tree.each(
            |path| path.ends_with("CMakeLists.txt") || path.ends_with(".cmake"),
            |_, _, bytes| {
                options.scan(&String::from_utf8_lossy(bytes));
                Ok(())
            },
        )?;
        Ok(options)
    }

    /// Whether this is an `option()` or a cache variable.
    pub fn declares(&self, name: &str) -> bool {
        self.declared.contains(name)
    }

    /// Whether this is declared, tested or expanded anywhere.
    pub fn reads(&self, name: &str) -> bool {
        self.declares(name) || self.read.contains(name)
    }

    /// Whether the source names this only to say that it no longer has any effect.
    pub fn ignores(&self, name: &str) -> bool {
        self.ignored.contains(name) && !self.reads(name)
    }

    pub fn declared(&self) -> impl Iterator<Item = &str> {
        self.declared.iter().map(String::as_str)
    }

    /// The CMake packages that it may look for.
    pub fn packages(&self) -> impl Iterator<Item = &str> {
        self.packages.iter().map(String::as_str)
    }

    fn scan(&mut self, script: &str) {
        for (command, arguments) in commands(script) {
            let mut words = arguments
                .split(|c| !is_name(c))
                .filter(|word| !word.is_empty())
                .map(str::to_owned);
            match command.to_lowercase().as_str() {
                "option" | "cmake_dependent_option" => self.declared.extend(words.next()),
                "set" if arguments.split_whitespace().any(|word| word == "CACHE") => {
                    self.declared.extend(words.next())
                }
                "find_package" => self.packages.extend(words.next()),
                "if" | "elseif" => self.read.extend(words),
                name if name.contains("option_depr") => {
                    self.note_retired(&words.collect::<Vec<_>>())
                }
                _ => {}
            }
            let expanded = arguments
                .split("${")
                .skip(1)
                .filter_map(|rest| rest.split('}').next());
            self.read.extend(expanded.map(str::to_owned));
        }
    }

    /// llama.cpp retires an option through a function that takes a severity, the option and maybe its successor.
    fn note_retired(&mut self, arguments: &[String]) {
        match arguments {
            [severity, ..] if severity == "FATAL_ERROR" => {}
            [_, option] => {
                self.ignored.insert(option.clone());
            }
            [_, options @ ..] => self.read.extend(options.iter().cloned()),
            [] => {}
        }
    }
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Each `command(arguments)` of a script, without comments.
fn commands(script: &str) -> Vec<(String, String)> {
    let mut commands = Vec::new();
    let mut name = String::new();
    let mut arguments = String::new();
    let mut depth = 0u32;
    let mut quoted = false;
    let mut chars = script.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => {
                chars.next();
            }
            '#' if !quoted => {
                // A comment ends with its line, and separates the words around it.
                let line_end = chars.find(|c| *c == '\n');
                arguments.extend(line_end);
            }
            '"' => quoted = !quoted,
            '(' if !quoted => depth += 1,
            ')' if !quoted && depth > 1 => depth -= 1,
            ')' if !quoted => {
                depth = 0;
                commands.push((std::mem::take(&mut name), std::mem::take(&mut arguments)));
            }
            _ if depth > 0 => arguments.push(c),
            _ if is_name(c) => name.push(c),
            _ => {}
        }
        if "()\"".contains(c) {
            arguments.push(' ');
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_source_reacts_to_counts() {
        let mut options = Options::default();
        options.scan(
            r#"
            # option(IN_A_COMMENT "gone" ON)
            OPTION (A "uses # and ) freely" OFF)
            set   (B "x" CACHE STRING
                   "help")
            if (C AND (D OR NOT E))
                add_compile_definitions(A_MACRO X=${F})
            endif()
            llama_option_depr(FATAL_ERROR DEAD A)
            llama_option_depr(WARNING IGNORED)
            llama_option_depr(WARNING RENAMED A)"#,
        );
        assert_eq!(options.declared().collect::<Vec<_>>(), ["A", "B"]);
        assert_eq!(
            ["C", "D", "E", "F", "RENAMED"].map(|name| options.reads(name)),
            [true; 5]
        );
        assert_eq!(
            ["IN_A_COMMENT", "A_MACRO", "DEAD", "IGNORED"].map(|name| options.reads(name)),
            [false; 4]
        );
        assert_eq!(
            ["IGNORED", "RENAMED", "DEAD"].map(|name| options.ignores(name)),
            [true, false, false]
        );
    }
}
