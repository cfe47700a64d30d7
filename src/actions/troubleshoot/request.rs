//! Reads the file that `--request` names.

use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

use crate::base::error::{Blame, Problem, Result};

/// A request may hold pictures.
const LIMIT: u64 = 64 << 20;
const KEYS: [&str; 4] = ["messages", "prompt", "input", "documents"];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{} is no request: {reason}", path.display())]
#[diagnostic(help(
    "save the JSON that your client sends, such as {{\"messages\": [...]}}, and nothing else"
))]
struct NoRequest {
    path: PathBuf,
    reason: String,
}

impl Problem for NoRequest {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

pub fn read_request(path: &Path) -> Result<Value> {
    let refuse = |reason: String| NoRequest {
        path: path.to_owned(),
        reason,
    };
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    let read = file.and_then(|file| {
        DecodeReaderBytes::new(file)
            .take(LIMIT + 1)
            .read_to_end(&mut bytes)
    });
    if read.map_err(|error| refuse(error.to_string()))? as u64 > LIMIT {
        return Err(refuse(format!(
            "it is larger than the limit of {} MiB",
            LIMIT >> 20
        ))
        .into());
    }
    let request: Value =
        serde_json::from_slice(&bytes).map_err(|error| refuse(error.to_string()))?;
    if KEYS.iter().all(|key| request.get(key).is_none()) {
        return Err(refuse(format!("it has none of the keys {}", KEYS.join(", "))).into());
    }
    Ok(request)
}
