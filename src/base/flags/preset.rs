//! A router's preset, which spells flags as `key = value`. rocbake reads it only to find keys that llama.cpp has
//! removed.

use super::removed::{self, RemovedFlag};
use super::{Argument, ServerArgs};

/// The size limit for a preset. Real presets are a few kilobytes.
pub const LARGEST: u64 = 1 << 20;
/// The keys of this section count for every model.
pub const FOR_ALL: &str = "*";
/// llama.cpp turns a switch off for each of these values.
const OFF: [&str; 4] = ["false", "off", "0", "disabled"];

pub struct Section {
    pub name: String,
    pub keys: Vec<Key>,
}

pub struct Key {
    pub name: String,
    value: String,
}

pub fn sections(text: &str) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    for line in text.lines() {
        let line = line.split([';', '#']).next().unwrap_or_default().trim();
        if let Some(name) = line
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            sections.push(Section {
                name: name.trim().to_owned(),
                keys: Vec::new(),
            });
        } else if let Some((name, value)) = line.split_once('=')
            && let Some(section) = sections.last_mut()
        {
            section.keys.push(Key {
                name: name.trim().to_owned(),
                value: value.trim().to_owned(),
            });
        }
    }
    sections
}

impl Key {
    pub fn removed(&self) -> Option<&'static RemovedFlag> {
        let mut all = removed::all().iter();
        all.find(|flag| flag.keys().any(|key| key == self.name))
    }

    /// The flag that means the same. For a removed switch that is turned off, that is its opposite.
    pub fn as_a_flag(&self) -> Argument {
        let with_its_value = |flag| Argument {
            flag,
            values: vec![self.value.clone()],
        };
        let Some(removed) = self.removed() else {
            return with_its_value(format!("--{}", self.name));
        };
        if removed.takes_a_value() {
            return with_its_value(removed.names[0].clone());
        }
        let name = removed.names[0].trim_start_matches('-');
        let is_off = OFF.contains(&self.value.as_str());
        let flag = match (is_off, name.strip_prefix("no-")) {
            (false, _) => format!("--{name}"),
            (true, Some(opposite)) => format!("--{opposite}"),
            (true, None) => format!("--no-{name}"),
        };
        Argument {
            flag,
            values: Vec::new(),
        }
    }
}

impl Section {
    pub fn as_flags(&self) -> ServerArgs {
        self.keys.iter().map(Key::as_a_flag).collect()
    }
}

/// The flags as lines of a preset.
pub fn as_keys(args: &ServerArgs) -> Vec<String> {
    args.iter()
        .map(|argument| line_for(&argument.flag, &argument.values))
        .collect()
}

/// One flag as a line of a preset. A key takes one value.
pub fn line_for(flag: &str, values: &[String]) -> String {
    let key = flag.trim_start_matches('-');
    let value = values.first().map_or("true", String::as_str);
    format!("{key} = {value}")
}
