//! The flags that llama.cpp has removed, and their replacements.

use serde::Deserialize;

use super::{Argument, ServerArgs, TABLE, preset};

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

    /// Its spellings in a preset.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| name.trim_start_matches('-'))
    }

    pub fn takes_a_value(&self) -> bool {
        self.instead.ends_with(" N")
    }

    /// Advice on this flag alone. It is for a log, which shows only the first flag that was refused.
    pub fn advice(&self) -> String {
        self.advice_spelt_by(str::to_owned)
    }

    pub fn advice_for_a_preset(&self) -> String {
        self.advice_spelt_by(|flag| {
            let words = Vec::from_iter(flag.split(' ').map(str::to_owned));
            preset::as_keys(&ServerArgs::parse(&words)).concat()
        })
    }

    fn advice_spelt_by(&self, spell: impl Fn(&str) -> String) -> String {
        let mut advice = format!("Use `{}` in its place.", spell(&self.instead));
        if self.instead.contains("TYPE") {
            advice += " TYPE is your n-gram type, such as ngram-simple.";
        }
        if ["--mlock", "--no-mmap"].contains(&&*self.names[0]) {
            let [mlock, no_mmap, both] = ["--mlock", "--no-mmap", "--load-mode mlock"].map(&spell);
            advice +=
                &format!(" If you have both `{mlock}` and `{no_mmap}`, use `{both}` for the two.");
        }
        let ngram_mod = spell("--spec-type ngram-mod");
        match self.with_ngram_mod.as_deref() {
            Some("") => advice + &format!(" With `{ngram_mod}`, leave it out."),
            Some(other) => advice + &format!(" With `{ngram_mod}`, use `{}`.", spell(other)),
            None => advice,
        }
    }

    fn load_mode(&self) -> Option<&str> {
        self.instead.strip_prefix(LOAD_MODE).map(str::trim)
    }
}

/// What to write in place of the `removed` flags. `others` are all the flags in effect, with those among them.
pub fn replacement(removed: &ServerArgs, others: &ServerArgs) -> ServerArgs {
    let mut types = others.value("--spec-type").unwrap_or_default().split(',');
    let ngram_type = types.find(|name| name.starts_with("ngram-"));
    let mut new = ServerArgs::default();
    let mut needs_a_load_mode = false;
    for argument in removed.iter() {
        let Some(flag) = RemovedFlag::of(argument) else {
            continue;
        };
        let template = match (ngram_type, &flag.with_ngram_mod) {
            (Some("ngram-mod"), Some(template)) => template,
            _ => &flag.instead,
        };
        if flag.load_mode().is_some() {
            needs_a_load_mode = true;
            continue;
        }
        let value = argument.values.first().map_or("N", String::as_str);
        let words = template.split_whitespace().map(|word| match word {
            "N" => value.to_owned(),
            flag => flag.replace("TYPE", ngram_type.unwrap_or("ngram-simple")),
        });
        new.merge(&ServerArgs::parse(&Vec::from_iter(words)));
    }
    if needs_a_load_mode && let Some(mode) = one_load_mode(others) {
        new.set(LOAD_MODE, mode);
    }
    new
}

/// Combines the old switches and any `--load-mode` into one mode, since the server takes only the last value.
fn one_load_mode(args: &ServerArgs) -> Option<&'static str> {
    let switches = args.iter().filter_map(RemovedFlag::of);
    let mut modes = Vec::from_iter(switches.filter_map(RemovedFlag::load_mode));
    modes.extend(args.value(LOAD_MODE));
    let has = |mode| modes.contains(&mode);
    if has("mmap+mlock") && (has("none") || has("dio")) {
        return Some("mlock");
    }
    ["mlock", "mmap+mlock", "dio", "none", "mmap", "auto"]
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
            ("--load-mode none --mlock", "--load-mode mlock"),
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
