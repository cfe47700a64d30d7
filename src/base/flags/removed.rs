//! The flags that llama.cpp has removed, and their replacements.

use serde::Deserialize;

use super::{Argument, ServerArgs, TABLE};

const LOAD_MODE: &str = "--load-mode";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemovedFlag {
    pub names: Vec<String>,
    instead: String,
    with_ngram_mod: Option<String>,
}

pub fn all() -> &'static [RemovedFlag] {
    &TABLE.removed
}

impl RemovedFlag {
    pub fn of(argument: &Argument) -> Option<&'static Self> {
        all()
            .iter()
            .find(|flag| flag.names.iter().any(|name| argument.is(name)))
    }

    /// Advice on this flag alone. It is for a log, which shows only the first flag that was refused.
    pub fn advice(&self) -> String {
        let mut advice = format!("Use `{}` in its place.", self.instead);
        if ["--mlock", "--no-mmap"].contains(&&*self.names[0]) {
            advice +=
                " If you have both --mlock and --no-mmap, use `--load-mode mlock` for the two.";
        }
        match self.with_ngram_mod.as_deref() {
            Some("") => advice + " With `--spec-type ngram-mod`, leave it out.",
            Some(other) => advice + &format!(" With `--spec-type ngram-mod`, use `{other}`."),
            None => advice,
        }
    }
}

/// What to write in place of the `removed` flags. `others` are the flags that stand beside them.
pub fn replacement(removed: &ServerArgs, others: &ServerArgs) -> ServerArgs {
    let mut types = others.value("--spec-type").unwrap_or_default().split(',');
    let ngram_type = types.find(|name| name.starts_with("ngram-"));
    let mut new = ServerArgs::default();
    let mut load_modes = Vec::new();
    for argument in removed.iter() {
        let Some(flag) = RemovedFlag::of(argument) else {
            continue;
        };
        let template = match (ngram_type, &flag.with_ngram_mod) {
            (Some("ngram-mod"), Some(template)) => template,
            _ => &flag.instead,
        };
        if let Some(mode) = template.strip_prefix(LOAD_MODE) {
            load_modes.push(mode.trim());
            continue;
        }
        let value = argument.values.first().map_or("N", String::as_str);
        let words = template.split_whitespace().map(|word| match word {
            "N" => value.to_owned(),
            flag => flag.replace("TYPE", ngram_type.unwrap_or("ngram-simple")),
        });
        new.merge(&ServerArgs::parse(&Vec::from_iter(words)));
    }
    if let Some(mode) = one_load_mode(&load_modes) {
        new.set(LOAD_MODE, mode);
    }
    new
}

/// Combines the modes of several old switches into one `--load-mode`, since the server takes only the last value.
fn one_load_mode(modes: &[&'static str]) -> Option<&'static str> {
    let has = |mode| modes.contains(&mode);
    if has("mmap+mlock") && (has("none") || has("dio")) {
        return Some("mlock");
    }
    ["mmap+mlock", "dio", "none", "mmap", "auto"]
        .into_iter()
        .find(|mode| has(mode))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::flags::args::tests::typed;

    #[test]
    fn flags_that_have_become_one_get_one_replacement_in_any_order() {
        for (old, new) in [
            ("--mlock", "--load-mode mmap+mlock"),
            ("--mlock --no-mmap", "--load-mode mlock"),
            ("--no-mmap --mlock", "--load-mode mlock"),
            ("--mmap --mlock", "--load-mode mmap+mlock"),
            ("-dio --no-mmap", "--load-mode dio"),
            (
                "--no-mmap -ndio --draft 8",
                "--spec-draft-n-max 8 --load-mode none",
            ),
            (
                "--spec-type ngram-map-k --spec-ngram-size-m 4",
                "--spec-ngram-map-k-size-m 4",
            ),
        ] {
            assert_eq!(replacement(&typed(old), &typed(old)).to_string(), new);
        }
    }
}
