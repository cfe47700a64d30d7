//! TOML that a person wrote: read however it was saved, with errors that point at a line.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use toml::de::DeTable;

use crate::error::{Blame, Error, Place, Problem, Result};
use crate::model::{redact, text};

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
        Blame::Call
    }
}

#[derive(Clone)]
pub struct Document {
    pub name: String,
    pub text: String,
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
            Error::from(plain_words(&redact(error.message()), line)).at(place)
        })
    }

    fn place(&self, span: Range<usize>) -> Place {
        let place = Place::new(&self.name, &self.text, span);
        Place {
            text: redact(&place.text).into_owned(),
            ..place
        }
    }

    /// Each value that is set: its dotted key, where it stands, and its text.
    pub fn entries(&self) -> Vec<(String, Place, &str)> {
        let Ok(root) = DeTable::parse(&self.text) else {
            return Vec::new();
        };
        let mut entries = Vec::new();
        let mut add = |name: String, key: Range<usize>, value: Range<usize>| {
            entries.push((name, self.place(key.start..value.end), &self.text[value]));
        };
        for (key, value) in root.get_ref() {
            match value.get_ref().as_table() {
                Some(table) => {
                    table.iter().for_each(|(inner, value)| {
                        add(format!("{key}.{inner}"), inner.span(), value.span())
                    });
                }
                None => add(key.to_string(), key.span(), value.span()),
            }
        }
        entries
    }
}

/// Serde's and TOML's messages, for people who know neither.
fn plain_words(message: &str, line: &str) -> DocumentError {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = [("unknown field", "key"), ("unknown variant", "value")];
    if let Some((_, kind)) = unknown.iter().find(|(start, _)| message.starts_with(start)) {
        let (typed, known) = (
            quoted.next().unwrap_or_default(),
            quoted.collect::<Vec<_>>(),
        );
        let hint = text::suggest(
            typed,
            known.iter().copied(),
            &format!("here you can use: {}", known.join(", ")),
        );
        return DocumentError {
            message: format!("unknown {kind} `{typed}`"),
            hint: Some(hint),
        };
    }
    let bare = line.split_once('=').map(|(key, value)| {
        (
            key.trim(),
            value.split('#').next().unwrap_or_default().trim(),
        )
    });
    let hint = match bare {
        _ if line.contains(['“', '”', '‘', '’']) => {
            Some("use straight quotes: \"".to_owned())
        }
        _ if line.contains('\u{a0}') => {
            Some("this line holds a no-break space; type its spaces again".to_owned())
        }
        Some((_, value)) if message.contains("expected a boolean") => {
            Some(format!("write true or false, not {value}"))
        }
        Some((key, value))
            if !value.is_empty()
                && !value.starts_with(['"', '\'', '[', '{'])
                && (message.contains("expected a string")
                    || !message.starts_with("invalid value")) =>
        {
            Some(format!("text needs quotes: {key} = \"{value}\""))
        }
        _ => None,
    };
    DocumentError {
        message: message.to_owned(),
        hint,
    }
}

/// Reads UTF-8 or UTF-16, with or without a byte order mark, with any line ends.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let refuse = |message, hint: &str| DocumentError {
        message,
        hint: Some(hint.to_owned()),
    };
    let mut bytes = Vec::new();
    let read =
        fs_err::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.map_err(|error| refuse(error.to_string(), "check the path"))?;
    if bytes.len() as u64 > limit {
        let message = format!(
            "{} is larger than the limit of {} MiB",
            path.display(),
            limit >> 20
        );
        return Err(refuse(message, "check that this is the file you meant").into());
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(
            &bytes
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(unit)
                .collect::<Vec<_>>(),
        )
        .ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    let text = text.ok_or_else(|| {
        refuse(
            format!("{} is not text", path.display()),
            "save it as UTF-8",
        )
    })?;
    let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
    Ok(text.trim_start_matches('\u{feff}').replace(line_end, "\n"))
}

/// A list that may also be written as its one item.
#[derive(Debug, Clone, PartialEq)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string or a list")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(de::value::StrDeserializer::new(text))?])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
            }
        }

        deserializer
            .deserialize_any(Visitor(std::marker::PhantomData))
            .map(Self)
    }
}

/// A table that may also be written as one string.
pub enum Short<T> {
    Text(String),
    Table(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Short<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Short<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string or a table")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Short<T>, E> {
                Ok(Short::Text(text.trim().to_owned()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Short<T>, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(table)).map(Short::Table)
            }
        }

        deserializer.deserialize_any(Visitor(std::marker::PhantomData))
    }
}
