//! llama.cpp's flags. Each is found by any of its spellings, and flags.toml has the list.

pub mod args;
pub mod preset;
pub mod removed;

use std::sync::LazyLock;

use serde::Deserialize;

pub use args::{Argument, ServerArgs};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownFlag {
    names: Vec<String>,
    variable: Option<String>,
    value: Option<ValueKind>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ValueKind {
    Path,
    Input,
    Secret,
}

#[derive(Deserialize)]
struct Table {
    without_an_opposite: Vec<String>,
    flag: Vec<KnownFlag>,
    removed: Vec<removed::RemovedFlag>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("flags.toml")).expect("the embedded list is valid")
});

pub fn is_known(spelling: &str) -> bool {
    find(spelling).is_some()
}

fn find(spelling: &str) -> Option<&'static KnownFlag> {
    let name = with_hyphens(spelling);
    TABLE.flag.iter().find(|flag| flag.names.contains(&name))
}

/// llama-server reads `_` in a long flag as `-`.
pub fn with_hyphens(spelling: &str) -> String {
    if spelling.starts_with("--") {
        return spelling.replace('_', "-");
    }
    spelling.to_owned()
}

/// The one name that all spellings of a flag share.
pub fn main_name(spelling: &str) -> String {
    match find(spelling) {
        Some(flag) => flag.names[0].clone(),
        None => with_hyphens(spelling),
    }
}

/// The one name that a flag shares with its opposite: `--jinja` for both `--jinja` and `--no-jinja`.
fn setting(spelling: &str) -> String {
    let name = main_name(spelling);
    match name.strip_prefix("--no-") {
        Some(rest) if !TABLE.without_an_opposite.contains(&name) => main_name(&format!("--{rest}")),
        _ => name,
    }
}

pub fn variable(spelling: &str) -> Option<&'static str> {
    find(spelling)?.variable.as_deref()
}

pub fn takes_a_path(spelling: &str) -> bool {
    find(spelling)
        .is_some_and(|flag| matches!(flag.value, Some(ValueKind::Path | ValueKind::Input)))
}

/// The flags that name files without which the server cannot start.
pub fn inputs() -> impl Iterator<Item = &'static str> {
    let inputs = TABLE
        .flag
        .iter()
        .filter(|flag| flag.value == Some(ValueKind::Input));
    inputs.map(|flag| flag.names[0].as_str())
}

pub fn takes_a_secret(spelling: &str) -> bool {
    find(spelling).is_some_and(|flag| flag.value == Some(ValueKind::Secret))
}

/// Every spelling of each flag that takes a secret, and the variables that stand for them.
pub fn secrets() -> impl Iterator<Item = &'static str> {
    let secrets = TABLE
        .flag
        .iter()
        .filter(|flag| flag.value == Some(ValueKind::Secret));
    secrets
        .flat_map(|flag| flag.names.iter().chain(&flag.variable))
        .map(String::as_str)
}
