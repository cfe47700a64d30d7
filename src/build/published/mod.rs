//! The format of a folder of published builds. docs/reference/files.md describes it.

mod error;
mod key;
mod requirements;

use std::collections::BTreeMap;
use std::io::Cursor;

use jiff::Timestamp;
use minisign::SignatureBox;
use serde::{Deserialize, Serialize};

pub use error::PublicationError;
pub use key::{SigningKey, checked_public_key};
pub use requirements::Requirements;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{BuildId, FinishedPins, Location, Name, PublicKey, Sha256};

/// This is the one file that is ever replaced. Its trusted comment holds the hash of the index.
pub const SIGNATURE: &str = "index.minisig";
/// Each file in this folder is named by its hash.
pub const FILES: &str = "files";

const VERSION: u32 = 1;
const SIGNATURE_LIMIT: u64 = 64 << 10;
const INDEX_LIMIT: u64 = 16 << 20;
/// The size limit for an archive. ROCm's run-time part for every GPU at once is a third of this.
pub const ARCHIVE_LIMIT: u64 = 16 << 30;

#[derive(Serialize, Deserialize)]
pub struct Index {
    version: u32,
    /// Each index has a later time than the last, so that followers notice when an old index is served again.
    pub time: Timestamp,
    /// Each variant's builds, oldest first.
    pub variants: BTreeMap<Name, Vec<Publication>>,
    /// How many earlier builds of each variant stay in this folder. Without a number, all do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Publication {
    pub id: BuildId,
    pub time: Timestamp,
    pub pins: FinishedPins,
    pub requires: Requirements,
    /// It holds `bin/`, the licences and the manifest.
    pub programs: Archive,
    /// A build without HIP has none.
    pub rocm: Option<RocmArchive>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    pub sha256: Sha256,
    pub size: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RocmArchive {
    #[serde(flatten)]
    pub archive: Archive,
    /// The hash of the ROCm and of the list of files taken from it, so that the same files are packed only once.
    pub selection: Sha256,
}

impl Archive {
    pub fn path(&self) -> String {
        format!("{FILES}/{}.tar.gz", self.sha256)
    }
}

impl Publication {
    pub fn archives(&self) -> impl Iterator<Item = Archive> + use<> {
        let rocm = self.rocm.map(|rocm| rocm.archive);
        [self.programs].into_iter().chain(rocm)
    }
}

impl Index {
    pub fn empty() -> Self {
        Self {
            version: VERSION,
            time: Timestamp::UNIX_EPOCH,
            variants: BTreeMap::new(),
            keep: None,
        }
    }

    pub fn path(hash: &Sha256) -> String {
        format!("{FILES}/{hash}.json")
    }

    /// Gives `None` where nothing has been published. No byte of the index is believed before its signature is checked.
    pub fn read(cx: &Context, folder: &Location, key: &PublicKey) -> Result<Option<Self>> {
        let url = folder.join(SIGNATURE);
        let Some(signature) = cx.http.text(&url, SIGNATURE_LIMIT)?.for_certain(&url)? else {
            return Ok(None);
        };
        let damaged = |what| PublicationError::Damaged {
            what,
            folder: folder.clone(),
        };
        let signature =
            SignatureBox::from_string(&signature).map_err(|_| damaged("the signature"))?;
        let public = key::decode(key)?;
        if signature.keynum() != public.keynum() {
            return Err(PublicationError::OtherKey(folder.clone()).into());
        }
        let hash = signature
            .trusted_comment()
            .ok()
            .and_then(|comment| comment.parse().ok());
        let url = folder.join(&Self::path(&hash.ok_or_else(|| damaged("the signature"))?));
        let page = cx.http.page(&url, INDEX_LIMIT)?.for_certain(&url)?;
        let json = page.ok_or(PublicationError::Gone(url))?.body;
        minisign::verify(&public, &signature, Cursor::new(&json), true, false, false)
            .map_err(|_| damaged("the index or its signature"))?;

        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let Header { version } = serde_json::from_slice(&json).map_err(|_| damaged("the index"))?;
        if version > VERSION {
            return Err(PublicationError::TooNew(folder.clone()).into());
        }
        Ok(Some(
            serde_json::from_slice(&json).map_err(|_| damaged("the index"))?,
        ))
    }

    pub fn publications(&self) -> impl Iterator<Item = &Publication> {
        self.variants.values().flatten()
    }

    pub fn newest(&self, variant: &Name) -> Option<&Publication> {
        self.variants.get(variant)?.last()
    }
}
