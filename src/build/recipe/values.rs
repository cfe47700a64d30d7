//! Values that people write in more than one way.

use serde_with::DeserializeFromStr;

use crate::base::types::text::made_of;
use crate::base::types::{GfxTarget, Invalid, Word};

#[derive(DeserializeFromStr)]
pub struct Targets(pub Vec<GfxTarget>);

impl std::str::FromStr for Targets {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        GfxTarget::parse_list(text).map(Self)
    }
}

/// CMake hands compiler flags to a shell as they are, so they may hold nothing that a shell would act on.
#[derive(DeserializeFromStr)]
pub struct Flags(pub Vec<String>);

impl std::str::FromStr for Flags {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if !made_of(text, " _-+=,./:@%") {
            return Err(Invalid::new(
                text,
                "a list of compiler flags: use letters, digits, spaces and `_-+=,./:@%`",
            ));
        }
        Ok(Self(text.split_whitespace().map(str::to_owned).collect()))
    }
}

/// Validates a `-D` option, and spells booleans one way so that `true` and `"on"` give the same build.
pub fn cmake_option(name: &str, value: &str) -> Result<(String, String), Invalid> {
    let name: Word = name.split(':').next().unwrap_or_default().parse()?;
    if value.contains(char::is_control) {
        return Err(Invalid::new(value, "a value on one line"));
    }
    if name.starts_with("CMAKE_") && name.contains("_FLAGS") {
        value.parse::<Flags>()?;
    }
    let value = match value.trim().to_lowercase().as_str() {
        "on" | "true" | "yes" => "ON",
        "off" | "false" | "no" => "OFF",
        _ => value.trim(),
    };
    Ok((name.to_string(), value.to_owned()))
}
