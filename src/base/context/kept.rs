//! A file from outside, downloaded once per store and then kept under its hash.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::fetch::{Answer, ConsumeError, Consumer, Download, FetchError, Remote};
use crate::base::store::{Reservation, disk_usage, read_note, write_atomically};
use crate::base::types::{FilePin, Hashing, Location, Sha256};

/// What a URL gave last time. It lets a recipe that has no pin yet share another's download.
#[derive(Serialize, Deserialize)]
struct Receipt {
    remote: Remote,
    sha256: Sha256,
}

/// The right to download one URL.
pub struct KeptDownload<'a> {
    cx: &'a Context,
    url: &'a Location,
    folder: PathBuf,
    /// The hash that was pinned, or that an earlier download of the same file had.
    pub sha256: Option<Sha256>,
    /// What the user is told is being downloaded.
    pub label: String,
    _reservation: Reservation,
}

impl<'a> KeptDownload<'a> {
    pub const RECEIPT: &'static str = "receipt.json";

    pub fn reserve(cx: &'a Context, url: &'a Location, pinned: Option<Sha256>) -> Result<Self> {
        let folder = cx.store.download_path(url);
        let activity = format!("downloading {}", url.file_name());
        let reservation = cx.store.reserve(&folder, &activity, &*cx.progress)?;
        cx.store.lease_folder(&folder)?;
        let mut kept = Self {
            cx,
            url,
            folder,
            sha256: pinned,
            label: url.file_name(),
            _reservation: reservation,
        };
        if pinned.is_none() {
            kept.sha256 = kept.earlier_hash()?;
        }
        Ok(kept)
    }

    /// The hash of an earlier download, unless the server now offers another file.
    fn earlier_hash(&self) -> Result<Option<Sha256>> {
        let Some(receipt) = Self::receipt(&self.folder) else {
            return Ok(None);
        };
        if self.cx.http.offline {
            return Ok(Some(receipt.sha256));
        }
        let offered = self.probe()?;
        Ok(receipt.remote.may_be(&offered).then_some(receipt.sha256))
    }

    /// Whether the server is known to offer another file than the one with this size and hash.
    pub fn is_replaced(
        cx: &Context,
        url: &Location,
        size: Option<u64>,
        sha256: Option<Sha256>,
    ) -> bool {
        // A signed link that has expired must not stop a build whose file is in the store.
        let Ok(Answer::Found(offered)) = cx.http.probe(url) else {
            return false;
        };
        match Self::receipt(&cx.store.download_path(url)) {
            Some(receipt) => !receipt.remote.may_be(&offered) || Some(receipt.sha256) != sha256,
            None => offered.size.is_some_and(|offered| Some(offered) != size),
        }
    }

    fn receipt(folder: &Path) -> Option<Receipt> {
        read_note(&folder.join(Self::RECEIPT))
    }

    /// The hash of what the download in `folder` gave, once it is finished.
    pub fn received(folder: &Path) -> Option<Sha256> {
        Self::receipt(folder).map(|receipt| receipt.sha256)
    }

    fn probe(&self) -> Result<Remote> {
        let remote = self.cx.http.probe(self.url)?.found();
        Ok(remote.ok_or_else(|| FetchError::Missing(self.url.clone()))?)
    }

    /// Passes the file to `consume`, from the store or as it downloads. `growth` is how many times its size
    /// `consume` will write.
    pub fn read<T>(&self, growth: u64, consume: Consumer<'_, T>) -> Result<(FilePin, T)> {
        match self.read_stored(growth, consume)? {
            Some(read) => Ok(read),
            None => self.download(growth, consume),
        }
    }

    /// Gives `None` if the store has no sound copy.
    fn read_stored<T>(
        &self,
        growth: u64,
        consume: Consumer<'_, T>,
    ) -> Result<Option<(FilePin, T)>> {
        let store = &self.cx.store;
        let Some(sha256) = self.sha256 else {
            return Ok(None);
        };
        let path = store.file_path(&sha256);
        if !store.lease(&path) {
            return Ok(None);
        }
        let name = &self.label;
        let size = fs_err::metadata(&path)?.len();
        store.require_room(name, size * growth)?;
        let mut reader = Hashing::new(fs_err::File::open(&path)?);
        let consumed = consume(&mut reader);
        // Check the hash before the consumer's result, since a damaged file would explain the consumer's error.
        if reader.finish()? != sha256 {
            self.cx.progress.warn(format!(
                "the store's copy of {name} is damaged, so it is downloaded again"
            ));
            return Ok(None);
        }
        let consumed = consumed.map_err(ConsumeError::into_error)?;
        Ok(Some((self.pin(size, sha256), consumed)))
    }

    fn download<T>(&self, growth: u64, consume: Consumer<'_, T>) -> Result<(FilePin, T)> {
        let store = &self.cx.store;
        let remote = self.probe()?;
        let in_all = remote.size.unwrap_or(0).saturating_mul(growth + 1);
        let still_needed = in_all.saturating_sub(disk_usage(&self.folder));
        store.require_room(&self.label, still_needed)?;
        let download = Download {
            http: &self.cx.http,
            url: self.url,
            label: &self.label,
            expected: self.sha256,
            folder: &self.folder,
            progress: &*self.cx.progress,
        };
        let done = download.run(remote, consume)?;

        let size = fs_err::metadata(&done.file)?.len();
        let path = store.file_path(&done.sha256);
        store.lease(&done.file);
        fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
        fs_err::rename(&done.file, &path)?;

        let receipt = Receipt {
            remote: done.remote,
            sha256: done.sha256,
        };
        let json = serde_json::to_vec(&receipt)?;
        write_atomically(&self.folder.join(Self::RECEIPT), json)?;
        Ok((self.pin(size, done.sha256), done.consumed))
    }

    fn pin(&self, size: u64, sha256: Sha256) -> FilePin {
        FilePin {
            url: self.url.clone(),
            size,
            sha256,
        }
    }

    /// The path of a small file in the store, after downloading it if need be.
    pub fn keep(cx: &Context, url: &Location, sha256: Sha256) -> Result<PathBuf> {
        let path = cx.store.file_path(&sha256);
        if cx.store.lease(&path) {
            let stored = Sha256::of_reader(fs_err::File::open(&path)?)?;
            if stored == sha256 {
                return Ok(path);
            }
        }
        KeptDownload::reserve(cx, url, Some(sha256))?.read(0, &mut |_| Ok(()))?;
        Ok(path)
    }
}
