//! Reading and replacing single files so that a crash leaves the old one or the new one.

use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use serde::de::DeserializeOwned;

use super::StoreError;
use crate::base::error::Result;
use crate::base::types::{FORMAT, redact};

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
}

impl Format {
    fn limit(self) -> u64 {
        match self {
            // A manifest holds the text of every patch.
            Self::Json => 128 << 20,
            Self::Toml => 1 << 20,
        }
    }

    fn parse<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, String> {
        match self {
            Self::Json => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            Self::Toml => toml::from_slice(bytes).map_err(|error| error.to_string()),
        }
    }
}

/// Reads a lock, a manifest or the state, if it exists.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, format: Format) -> Result<Option<T>> {
    #[derive(serde::Deserialize)]
    struct Header {
        version: u64,
    }
    let file = match fs_err::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let limit = format.limit();
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes)?;
    let damaged = |reason: String| StoreError::Damaged {
        path: path.to_owned(),
        reason: redact(&reason).into_owned(),
    };
    if bytes.len() as u64 > limit {
        return Err(damaged(format!(
            "it is larger than the limit of {} MiB",
            limit >> 20
        ))
        .into());
    }
    let Header { version } = format.parse(&bytes).map_err(damaged)?;
    if version > FORMAT.into() {
        return Err(StoreError::TooNew {
            path: path.to_owned(),
            found: version,
        }
        .into());
    }
    Ok(Some(format.parse(&bytes).map_err(damaged)?))
}

/// Reads a JSON note. One that is missing or damaged counts as none.
pub fn read_note<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// Replaces a file by rename. One that already has this content is not touched.
pub fn write_atomically(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    replace(path, content.as_ref(), 0o666)
}

/// The same, for a file that may hold a secret. Only its owner can read it.
pub fn write_privately(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    replace(path, content.as_ref(), 0o600)
}

fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let is_too_open = path
        .metadata()
        .is_ok_and(|old| old.mode() & 0o066 & !mode != 0);
    if !is_too_open && std::fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(mode))
        .tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    fs_err::rename(file.into_temp_path(), path)?;
    fs_err::File::open(folder)?.sync_all()
}

/// Points `link` at `target`, with no moment in which it is missing. The caller holds a reservation that covers it.
pub fn replace_link(link: &Path, target: &Path) -> io::Result<()> {
    if link.read_link().is_ok_and(|old| old == target) {
        return Ok(());
    }
    let next = link.with_file_name(".next-link");
    fs_err::create_dir_all(link.parent().unwrap_or(link))?;
    remove(&next)?;
    fs_err::os::unix::fs::symlink(target, &next)?;
    fs_err::rename(next, link)
}

/// Removes a file, a link or a folder, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => fs_err::remove_dir_all(path),
        Ok(_) => fs_err::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// The bytes that a file or a folder takes. The names of a hard-linked file share its size between them.
pub fn disk_usage(path: &Path) -> u64 {
    let mut total = 0;
    for entry in walkdir::WalkDir::new(path).into_iter().flatten() {
        let Ok(metadata) = entry.path().symlink_metadata() else {
            continue;
        };
        let names = if metadata.is_file() {
            metadata.nlink().max(1)
        } else {
            1
        };
        total += metadata.blocks() * 512 / names;
    }
    total
}
