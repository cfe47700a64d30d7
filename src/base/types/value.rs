//! The names and values of variables and options, as people write them.

use serde::Deserialize;
use serde_with::DeserializeFromStr;

use super::Invalid;
use super::text::{join, made_of};

/// The value of a CMake option or of a variable.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected true, false, a number, a string or a list"
)]
pub enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    pub fn for_cmake(&self) -> String {
        self.render("OFF", "ON", ";")
    }

    pub fn for_env(&self) -> Result<String, Invalid> {
        let value = self.render("0", "1", ":");
        if value.contains('\0') {
            return Err(Invalid::new(&value, "a variable's value"));
        }
        Ok(value)
    }

    fn render(&self, off: &str, on: &str, separator: &str) -> String {
        match self {
            Self::Bool(false) => off.to_owned(),
            Self::Bool(true) => on.to_owned(),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => format!("{number:?}"),
            Self::Text(text) => text.clone(),
            Self::List(items) => {
                let items = items.iter().map(|item| item.render(off, on, separator));
                join(items, separator)
            }
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, DeserializeFromStr)]
pub struct VariableName(pub String);

impl std::str::FromStr for VariableName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_name = text.starts_with(|c: char| !c.is_ascii_digit()) && made_of(text, "_");
        if !is_name {
            return Err(Invalid::new(text, "a variable's name"));
        }
        Ok(Self(text.to_owned()))
    }
}
