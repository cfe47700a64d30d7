//! The flags that a llama.cpp program takes, as its `--help` lists them.

use std::path::Path;
use std::time::Duration;

use crate::build::runtime::Runtime;

/// A flag's own line is indented less than this. Descriptions, which mention other programs' flags, are indented more.
const DESCRIPTION_INDENT: &str = "        ";

pub struct Help(String);

impl From<String> for Help {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl Help {
    pub fn of(program: &Path, runtime: &Runtime, limit: Duration) -> std::io::Result<Self> {
        let finished = runtime.job(program, limit).arg("--help").run()?;
        Ok(finished.output().into())
    }

    pub fn lists(&self, flag: &str) -> bool {
        self.line_of(flag).is_some()
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.0.contains(word)
    }

    /// Whether the flag is listed. Also true if the help is unusable; the program will then refuse a wrong flag itself.
    pub fn may_take(&self, flag: &str) -> bool {
        self.lists(flag) || !self.lists("-m")
    }

    /// Whether the flag's value is shown in this form, such as `<0|1>`.
    pub fn shows(&self, flag: &str, form: &str) -> bool {
        self.line_of(flag).is_some_and(|line| line.contains(form))
    }

    fn line_of(&self, flag: &str) -> Option<&str> {
        let line = self
            .0
            .lines()
            .filter(|line| !line.starts_with(DESCRIPTION_INDENT))
            .find(|line| introduces(line, flag))?;
        (!line.contains("has been removed")).then_some(line)
    }
}

/// A flag's line starts with all its spellings.
fn introduces(line: &str, flag: &str) -> bool {
    line.split([' ', ','])
        .filter(|word| !word.is_empty())
        .take_while(|word| word.starts_with('-'))
        .any(|word| word == flag)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_that_is_only_mentioned_is_not_listed() {
        let help = Help(
            "-hf,  --hf-repo NAME    takes a projector too, unless --no-mmproj is given\n\
             \x20                       --wrapped here\n\
             --draft N               the argument has been removed\n\
             \x20 -ot --override-tensor <x>;..."
                .into(),
        );
        assert_eq!(
            ["-hf", "--hf-repo", "--override-tensor"].map(|flag| help.lists(flag)),
            [true; 3]
        );
        assert_eq!(
            ["--no-mmproj", "--wrapped", "--draft"].map(|flag| help.lists(flag)),
            [false; 3]
        );
    }
}
