//! Reads a text file however an editor saved it.

use std::io::{self, Read};
use std::path::Path;

use super::DocumentError;
use crate::base::error::{Error, Result};

/// Reads UTF-8, or UTF-16 with a byte order mark, with any line ends.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let name = path.display();
    let bytes = read_at_most(path, limit + 1)
        .map_err(|error| refusal(error.to_string(), "check the path"))?;
    if bytes.len() as u64 > limit {
        let message = format!("{name} is larger than the limit of {} MiB", limit >> 20);
        return Err(refusal(message, "check that this is the file you meant"));
    }
    // A byte order mark overrides the encoding that is named here.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(refusal(format!("{name} is not text"), "save it as UTF-8"));
    }
    let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
    Ok(text.trim_start_matches('\u{feff}').replace(line_end, "\n"))
}

fn read_at_most(path: &Path, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs_err::File::open(path)?
        .take(count)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn refusal(message: String, hint: &str) -> Error {
    Error::from(DocumentError {
        message,
        hint: Some(hint.to_owned()),
    })
}
