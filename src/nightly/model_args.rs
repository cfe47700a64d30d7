//! The user's model arguments, fitted to one program.
//!
//! People give the flags that they give llama-server. The other programs take fewer, spell some differently, and
//! change with each release, so each is asked for its `--help`.

use std::path::Path;
use std::time::Duration;

use crate::error::Result;
use crate::host::file_name;
use crate::model::Progress;
use crate::runtime::Runtime;

pub struct ModelArgs {
    help: String,
    /// Each flag with its values.
    groups: Vec<Vec<String>>,
}

impl ModelArgs {
    pub fn fit(
        program: &Path,
        runtime: &Runtime,
        limit: Duration,
        given: &[String],
        progress: &(dyn Progress + 'static),
    ) -> Result<Self> {
        let mut fitted = Self { help: runtime.job(program, limit).arg("--help").run()?.output(), groups: Vec::new() };
        let is_value = |word: &String| !word.starts_with('-') || word.parse::<f64>().is_ok();
        for group in given.chunk_by(|_, next| is_value(next)) {
            match fitted.respell(group) {
                Some(group) => fitted.groups.push(group),
                None => {
                    progress.warn(format!("{} does not take `{}`, so it runs without", file_name(program), group[0]))
                }
            }
        }
        Ok(fitted)
    }

    fn respell(&self, group: &[String]) -> Option<Vec<String>> {
        let words: Vec<_> = group.iter().map(String::as_str).collect();
        let takes = |form: &str| self.usage(words[0]).is_some_and(|usage| usage.contains(form));
        let spellings: &[&[&str]] = match words[..] {
            ["--no-mmap"] => &[&["--no-mmap"], &["--load-mode", "none"], &["-mmp", "0"]],
            [flag, "off"] if takes("<0|1>") => &[&[flag, "0"]],
            [flag] | [flag, "on" | "auto"] if takes("<0|1>") => &[&[flag, "1"]],
            [flag @ ("-ngl" | "--n-gpu-layers"), "all" | "auto"] if takes("<n>") => &[&[flag, "999"]],
            // To llama-bench a comma separates tests, so its lists have other separators.
            [flag, list] if takes("0/") => &[&[flag, &list.replace(',', "/")]],
            [flag, list] if takes(";...") => &[&[flag, &list.replace(',', ";")]],
            _ => &[&words],
        };
        // Without a help text there is no telling, and the program itself will object.
        let known = spellings.iter().find(|spelling| self.knows(spelling[0]) || !self.knows("-m"))?;
        Some(known.iter().map(|word| (*word).to_owned()).collect())
    }

    /// The first line of the help that names `flag`.
    fn usage(&self, flag: &str) -> Option<&str> {
        self.help.lines().find(|line| line.split(|c: char| c.is_whitespace() || c == ',').any(|word| word == flag))
    }

    pub fn knows(&self, flag: &str) -> bool {
        self.usage(flag).is_some()
    }

    /// Sets a flag, given in each of its spellings, unless the user has.
    pub fn default(&mut self, flags: &[&str], value: &str) {
        if !self.groups.iter().any(|group| flags.contains(&group[0].as_str())) {
            self.groups.push(vec![flags[0].to_owned(), value.to_owned()]);
        }
    }

    /// Sets a flag, whatever the user said.
    pub fn force(&mut self, flags: &[&str], value: &str) {
        self.groups.retain(|group| !flags.contains(&group[0].as_str()));
        self.default(flags, value);
    }

    pub fn words(&self) -> Vec<String> {
        self.groups.concat()
    }
}
