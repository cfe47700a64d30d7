//! The one rule for what is a secret. No output shows one, and only its owner can read a file that holds one.
//!
//! A secret is a URL's login or query, the value of a flag that flags.toml marks, the value of a variable that is named
//! like a secret, and all of a user's shell line but its first word.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::text::join;
use crate::base::flags;

/// A variable with one of these among the words of its name holds a secret, unless it names a file.
const SECRET_WORDS: [&str; 8] = [
    "KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASS",
    "AUTH",
    "CREDENTIALS",
];

pub fn holds_a_secret(variable: &str, value: &str) -> bool {
    let name = variable.to_uppercase();
    let sounds_secret =
        name.split('_').any(|word| SECRET_WORDS.contains(&word)) && !name.ends_with("_FILE");
    sounds_secret || flags::secrets().any(|known| known == variable) || redact_urls(value) != value
}

/// Nothing tells which word of a shell line is a token, so only its program is shown.
pub fn shown_line(line: &str) -> String {
    let first = line.split_whitespace().next();
    let program = first
        .filter(|word| !word.contains(['=', ':']))
        .unwrap_or_default();
    if program == line.trim() {
        return program.to_owned();
    }
    format!("{program} ...").trim_start().to_owned()
}

pub fn redact(text: &str) -> Cow<'_, str> {
    match redact_urls(text) {
        Cow::Borrowed(text) => redact_flags(text),
        Cow::Owned(text) => redact_flags(&text).into_owned().into(),
    }
}

/// `text` with an empty value for each key or token of llama-server's, in a command, a unit or a recipe.
fn redact_flags(text: &str) -> Cow<'_, str> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let (names, variables): (Vec<_>, Vec<_>) =
            flags::secrets().partition(|name| name.starts_with('-'));
        let spellings = names
            .iter()
            .map(|name| format!("-{}", name[1..].replace('-', "[-_]")));
        let flag = format!(r#"(?:{})(?:["']\s*,?\s*|\s+|=)"#, join(spellings, "|"));
        let by_its_name = format!(r"\b(?:[A-Z0-9]+_)*(?:{})", SECRET_WORDS.join("|"));
        let variable = format!(r#"(?:{}|{by_its_name})["']?\s*=\s*"#, variables.join("|"));
        let value = r#""(?:\\.|[^"\\])*"|'[^']*'|[^\s"'`,\]][^\s"'`]*"#;
        pattern(&format!(
            r"(?<name>(?:^|[^\w-]){flag}|{variable})(?:{value})"
        ))
    });
    SECRET.replace_all(text, r#"${name}"""#)
}

/// `text` without the user, the password and the query's values of each URL in it.
pub fn redact_urls(text: &str) -> Cow<'_, str> {
    static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
        // A password may hold unescaped characters such as `/`. If the text after the colon is not a port, it is a
        // password.
        let unescaped = r#"[^/\s:@\[]*:(?:/|\d*[^\d/\s?\#"'])[^"'\n]*"#;
        pattern(&format!(
            r"(?<scheme>[A-Za-z+]+://)(?<login>{unescaped}|[^/\s]*)@"
        ))
    });
    static QUERY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?<address>://[^\s?"']*\?)(?<query>[^\s"'`\#]*)"#));

    if !text.contains("://") || !text.contains(['@', '?']) {
        return text.into();
    }
    let text = CREDENTIALS.replace_all(text, without_login);
    QUERY.replace_all(&text, without_values).into_owned().into()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn without_login(url: &Captures<'_>) -> String {
    let scheme = &url["scheme"];
    if scheme != "ssh://" {
        return scheme.to_owned();
    }
    // To ssh, the user is part of the address.
    let user = url["login"].split(':').next().unwrap_or_default();
    format!("{scheme}{user}@")
}

/// Removes every value from the query, and any word without a name, since a name does not show which are secret.
fn without_values(url: &Captures<'_>) -> String {
    let pairs = url["query"]
        .split('&')
        .filter_map(|pair| pair.split_once('='));
    let names: Vec<_> = pairs.map(|(name, _)| format!("{name}=")).collect();
    format!("{}{}", &url["address"], names.join("&"))
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn only_the_secrets_go() {
        for (text, shown) in [
            ("https://me:p@ss@nas/x", "https://nas/x"),
            ("https://me:p/s?s #1@nas/x", "https://nas/x"),
            ("https://me:/ss@nas/x", "https://nas/x"),
            ("htps://token@nas", "htps://nas"),
            ("at ssh://git:pw@host/x", "at ssh://git@host/x"),
            (
                "'http://nas/?jwt=a.b&pass=c&d': 403",
                "'http://nas/?jwt=&pass=': 403",
            ),
            (
                "http://nas/a.patch?k=v#sha256=12",
                "http://nas/a.patch?k=#sha256=12",
            ),
            (
                "http://nas:8080/a@b, by me@nas",
                "http://nas:8080/a@b, by me@nas",
            ),
            ("--api_key a,b -c 1", r#"--api_key "" -c 1"#),
            (r#"["-hft", "a\"b", "-c"]"#, r#"["-hft", "", "-c"]"#),
            ("env.HF_TOKEN = 'a b'", r#"env.HF_TOKEN = """#),
            ("--api-key-file keys", "--api-key-file keys"),
            ("http://[::1]:80/a@b", "http://[::1]:80/a@b"),
        ] {
            assert_eq!(redact(text), shown);
            assert_eq!(redact(shown), shown);
        }
    }
}
