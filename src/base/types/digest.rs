//! Hashes, and the ids that are made of them.

use std::io::{self, Read};
use std::{fmt, str::FromStr};

use serde::Serialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::Digest;

use super::{Invalid, checked_string};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
pub struct Sha256([u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    /// The hash of a value's JSON.
    pub fn of_value(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).expect("hashed values have string keys and UTF-8 paths"))
    }

    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        Hashing::new(reader).finish()
    }

    /// Enough of the hash to name a folder.
    pub fn prefix(&self) -> String {
        hex::encode(&self.0[..8])
    }
}

impl FromStr for Sha256 {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        hex::FromHex::from_hex(text.trim())
            .map(Self)
            .map_err(|_| Invalid::new(text, "a SHA-256 hash of 64 hex digits"))
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// A reader that hashes what passes through it.
pub struct Hashing<R> {
    inner: R,
    hasher: sha2::Sha256,
}

impl<R: Read> Hashing<R> {
    pub fn new(inner: R) -> Self {
        Self {
            inner,
            hasher: sha2::Sha256::new(),
        }
    }

    /// Reads what is left, and gives the hash of the whole.
    pub fn finish(mut self) -> io::Result<Sha256> {
        let mut rest = io::BufReader::with_capacity(1 << 18, &mut self);
        io::copy(&mut rest, &mut io::sink())?;
        Ok(Sha256(self.hasher.finalize().into()))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

checked_string!(
    /// The start of the hash of a build's inputs.
    BuildId,
    "a build id",
    |text| text.len() == 16 && is_hex(text)
);

impl From<Sha256> for BuildId {
    fn from(hash: Sha256) -> Self {
        Self(hash.prefix())
    }
}

checked_string!(
    /// The full id of a commit or a tree.
    GitId,
    "a full git object id",
    |text| matches!(text.len(), 40 | 64) && is_hex(text)
);

impl GitId {
    pub fn short(&self) -> &str {
        &self.0[..9]
    }
}
