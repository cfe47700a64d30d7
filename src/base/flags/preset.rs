//! A router's preset, which spells flags as `key = value`. rocbake reads it only to find keys that llama.cpp has
//! removed.

use super::{Argument, ServerArgs};
use crate::base::types::text::join;

/// The size limit for a preset. Real presets are a few kilobytes.
pub const LARGEST: u64 = 1 << 20;
/// The keys of this section count for every model.
pub const FOR_ALL: &str = "*";

/// The name of each section, with its keys as flags.
pub fn sections(text: &str) -> Vec<(String, ServerArgs)> {
    let mut sections: Vec<(String, Vec<Argument>)> = Vec::new();
    for line in text.lines() {
        let line = line.split([';', '#']).next().unwrap_or_default().trim();
        if let Some(name) = line
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            sections.push((name.trim().to_owned(), Vec::new()));
        } else if let Some((key, value)) = line.split_once('=')
            && let Some((_, arguments)) = sections.last_mut()
        {
            arguments.extend(as_a_flag(key.trim(), value.trim()));
        }
    }
    let sections = sections.into_iter();
    sections
        .map(|(name, arguments)| (name, ServerArgs::from_iter(arguments)))
        .collect()
}

fn as_a_flag(key: &str, value: &str) -> Option<Argument> {
    let (name, values) = match (value, key.strip_prefix("no-")) {
        ("true" | "on", _) => (key.to_owned(), Vec::new()),
        ("false" | "off", Some(opposite)) => (opposite.to_owned(), Vec::new()),
        ("false" | "off", None) => (format!("no-{key}"), Vec::new()),
        _ => (key.to_owned(), vec![value.to_owned()]),
    };
    (!key.is_empty()).then(|| Argument {
        flag: format!("--{name}"),
        values,
    })
}

/// The flags as lines of a preset.
pub fn as_keys(args: &ServerArgs) -> Vec<String> {
    let line =
        |argument: &Argument| match (argument.flag.trim_start_matches('-'), &argument.values[..]) {
            (key, []) => format!("{key} = true"),
            (key, values) => format!("{key} = {}", join(values, " ")),
        };
    args.iter().map(line).collect()
}
