//! Small helpers for text that people read or type.

use std::collections::BTreeMap;
use std::fmt::Display;

/// Whether `text` holds nothing but ASCII letters, digits and characters of `extra`.
pub fn made_of(text: &str, extra: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

/// `text` with each run of characters that do not belong in a name turned into one hyphen.
pub fn slug(text: &str) -> String {
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
    let parts = parts.map(|part| part.trim_matches(['.', '_']));
    join(parts.filter(|part| !part.is_empty()), "-")
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// "1 build", "2 builds".
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &str| {
        strsim::normalized_damerau_levenshtein(&typed.to_lowercase(), &candidate.to_lowercase())
    };
    let scored = candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate));
    scored
        .filter(|(score, _)| *score >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// "did you mean ...?" where a candidate is near, else `otherwise`.
pub fn suggest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    match nearest(typed, candidates) {
        Some(near) => format!("did you mean `{near}`?"),
        None => otherwise.to_owned(),
    }
}

fn is_plain(word: &str) -> bool {
    !word.is_empty() && !word.starts_with('=') && made_of(word, "_-+=,./:@")
}

/// One word for sh, bash or zsh.
pub fn quote_sh(word: &str) -> String {
    if is_plain(word) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

pub fn quote_fish(word: &str) -> String {
    if is_plain(word) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\\', r"\\").replace('\'', r"\'"))
    }
}

/// The text of a systemd `EnvironmentFile`. A shell that sources the file reads the same values.
pub fn env_file(variables: &BTreeMap<String, String>) -> String {
    let mut lines = String::new();
    for (name, value) in variables {
        lines += &format!("{name}={}\n", quote_env_file(value));
    }
    lines
}

fn quote_env_file(value: &str) -> String {
    if is_plain(value) {
        return value.to_owned();
    }
    let mut escaped = String::new();
    for c in value.chars() {
        if matches!(c, '\\' | '"' | '$' | '`') {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    format!("\"{escaped}\"")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_shell_reads_back_any_quoted_value(value in r#"[ -~\n\té'"$`\\]{0,24}"#) {
            for quoted in [quote_sh(&value), quote_env_file(&value)] {
                let script = format!("V={quoted}\nprintf %s \"$V\"");
                let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
                prop_assert_eq!(&String::from_utf8(output.stdout).unwrap(), &value);
            }
        }
    }

    #[test]
    fn fish_escapes_inside_its_quotes() {
        assert_eq!(quote_fish(r"it's a \ $x"), r"'it\'s a \\ $x'");
    }
}
