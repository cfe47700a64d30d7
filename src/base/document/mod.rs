//! TOML that a person wrote: read however it was saved, with errors that point at a line.

mod explain;
mod read;
mod shapes;

use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::de::DeTable;

pub use read::read_text;
pub use shapes::{OneOrMany, Short};

use crate::base::error::{Blame, Error, Place, Problem, Result};
use crate::base::types::redact;

/// A real recipe is about a kilobyte.
const LARGEST: u64 = 1 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{message}")]
pub struct DocumentError {
    message: String,
    #[help]
    hint: Option<String>,
}

impl Problem for DocumentError {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

#[derive(Clone)]
pub struct Document {
    pub name: String,
    pub text: String,
}

/// A value that a document sets.
pub struct Entry<'a> {
    /// The key, after its table's name and a dot if it is in a table.
    pub key: String,
    /// The value as it is written.
    pub value: &'a str,
    pub place: Place,
}

impl Document {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self {
            name: name.into(),
            text: text.to_owned(),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self {
            name: path.display().to_string(),
            text: read_text(path, LARGEST)?,
        })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let place = error.span().map(|span| self.place(span));
            let line = place.as_ref().map_or("", |place| &place.text);
            let explained = explain::in_plain_words(&redact(error.message()), line);
            Error::from(explained).at(place)
        })
    }

    fn place(&self, span: Range<usize>) -> Place {
        Place::new(&self.name, &self.text, span)
    }

    pub fn entries(&self) -> Vec<Entry<'_>> {
        let Ok(root) = DeTable::parse(&self.text) else {
            return Vec::new();
        };
        let mut entries = Vec::new();
        for (key, value) in root.get_ref() {
            let Some(table) = value.get_ref().as_table() else {
                entries.push(self.entry(key.to_string(), key.span().start, value.span()));
                continue;
            };
            for (inner, value) in table {
                entries.push(self.entry(
                    format!("{key}.{inner}"),
                    inner.span().start,
                    value.span(),
                ));
            }
        }
        entries
    }

    fn entry(&self, key: String, start: usize, value: Range<usize>) -> Entry<'_> {
        Entry {
            key,
            place: self.place(start..value.end),
            value: &self.text[value],
        }
    }
}
