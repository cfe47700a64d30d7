//! The user's model arguments, fitted to one program.
//!
//! People give the flags that they give llama-server. The other programs take fewer, spell some differently, and
//! change with each release, so each is asked for its `--help`.

use std::collections::BTreeSet;

use super::help::Help;
use crate::types::{Progress, text};

/// Every spelling of one flag.
pub type Flag<'a> = &'a [&'a str];

pub const MODEL: Flag = &["-m", "--model"];
pub const DEVICE: Flag = &["--device", "-dev"];
pub const CONTEXT: Flag = &["-c", "--ctx-size"];
pub const GPU_LAYERS: Flag = &["-ngl", "--n-gpu-layers", "--gpu-layers"];
pub const ALL_EXPERTS_ON_CPU: Flag = &["-cmoe", "--cpu-moe"];
pub const SPLIT_MODE: Flag = &["-sm", "--split-mode"];
pub const FIT: Flag = &["-fit", "--fit"];
pub const FIT_TARGET: Flag = &["-fitt", "--fit-target"];
/// These say by hand which weights go where. llama-server then does not fit the model by itself.
pub const PLACEMENT: [Flag; 6] = [
    GPU_LAYERS,
    ALL_EXPERTS_ON_CPU,
    &["-ncmoe", "--n-cpu-moe"],
    &["-ncffn", "--n-cpu-ffn"],
    &["-ot", "--override-tensor"],
    &["-ts", "--tensor-split"],
];
/// These would fetch another model than the one that is measured.
const OTHER_MODEL: Flag = &[
    "-hf",
    "-hfr",
    "--hf-repo",
    "-hff",
    "--hf-file",
    "-mu",
    "--model-url",
    "-dr",
    "--docker-repo",
];
/// More layers than any model has.
const ALL_LAYERS: &str = "999";

/// Each flag with its values.
#[derive(Clone)]
pub struct ModelArgs(Vec<Vec<String>>);

/// The flags that some program ran without. They are named together, once.
#[derive(Default)]
pub struct LeftOut(BTreeSet<String>);

impl LeftOut {
    pub fn mention(&self, progress: &(dyn Progress + 'static)) {
        if !self.0.is_empty() {
            let flags = text::join(self.0.iter().map(|flag| format!("`{flag}`")), ", ");
            progress.warn(format!(
                "a measuring program does not take {flags}, so it runs without"
            ));
        }
    }
}

impl ModelArgs {
    pub fn parse(words: &[String]) -> Self {
        let is_value = |word: &String| !word.starts_with('-') || word.parse::<f64>().is_ok();
        let groups = words.chunk_by(|_, next| is_value(next));
        Self(groups.map(<[String]>::to_vec).collect())
    }

    /// Keeps the flags that the program takes, in its own spelling.
    pub fn fit(mut self, help: &Help, left_out: &mut LeftOut) -> Self {
        self.remove(OTHER_MODEL);
        let mut fitted = Vec::new();
        for group in self.0 {
            match respell(&group, help) {
                Some(group) => fitted.push(group),
                None => {
                    left_out.0.insert(group[0].clone());
                }
            }
        }
        Self(fitted)
    }

    pub fn has(&self, flag: Flag<'_>) -> bool {
        self.0.iter().any(|group| flag.contains(&group[0].as_str()))
    }

    pub fn value(&self, flag: Flag<'_>) -> Option<&str> {
        let group = self
            .0
            .iter()
            .rfind(|group| flag.contains(&group[0].as_str()))?;
        group.get(1).map(String::as_str)
    }

    pub fn remove(&mut self, flag: Flag<'_>) {
        self.remove_if(|name| flag.contains(&name));
    }

    pub fn remove_if(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        self.0.retain(|group| !is_unwanted(&group[0]));
    }

    /// Sets a flag, unless the user has.
    pub fn default(&mut self, flag: Flag<'_>, value: &str) {
        if !self.has(flag) {
            self.0.push(vec![flag[0].to_owned(), value.to_owned()]);
        }
    }

    /// Sets a flag, whatever the user said.
    pub fn force(&mut self, flag: Flag<'_>, value: &str) {
        self.remove(flag);
        self.default(flag, value);
    }

    pub fn words(&self) -> Vec<String> {
        self.0.concat()
    }
}

/// A flag and its values as this program wants them, if it takes them at all.
fn respell(group: &[String], help: &Help) -> Option<Vec<String>> {
    let words: Vec<_> = group.iter().map(String::as_str).collect();
    let takes = |form: &str| help.shows(words[0], form);
    let counts_layers = help.shows("-ngl", "<n>");
    let spellings: &[&[&str]] = match words[..] {
        ["--no-mmap"] => &[&["--no-mmap"], &["--load-mode", "none"], &["-mmp", "0"]],
        [flag] if ALL_EXPERTS_ON_CPU.contains(&flag) => &[&[flag], &["--n-cpu-moe", ALL_LAYERS]],
        [flag, "all" | "auto"] if GPU_LAYERS.contains(&flag) && counts_layers => {
            &[&["-ngl", ALL_LAYERS]]
        }
        [flag, count] if GPU_LAYERS.contains(&flag) => &[&[flag, count], &["-ngl", count]],
        [flag, "off"] if takes("<0|1>") => &[&[flag, "0"]],
        [flag] | [flag, "on" | "auto"] if takes("<0|1>") => &[&[flag, "1"]],
        // To llama-bench a comma separates tests, so its lists have other separators.
        [flag, list] if takes("0/") => &[&[flag, &list.replace(',', "/")]],
        [flag, list] if takes(";...") => &[&[flag, &list.replace(',', ";")]],
        // It has one margin for all devices.
        [flag, margins] if takes("<MiB>") => &[&[flag, margins.split(',').next()?]],
        _ => &[&words],
    };
    let known = spellings
        .iter()
        .find(|spelling| help.may_take(spelling[0]))?;
    Some(known.iter().map(|word| (*word).to_owned()).collect())
}
