//! A file from outside, downloaded once per store and then kept under its hash.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::error::Result;
use crate::fetch::{Consumer, Download, FetchError, Remote};
use crate::model::{FilePin, Hashing, Location, Sha256};
use crate::store::{Reservation, disk_usage, write_atomically};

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
    _reservation: Reservation,
}

impl<'a> KeptDownload<'a> {
    pub const RECEIPT: &'static str = "receipt.json";

    pub fn reserve(cx: &'a Context, url: &'a Location, pinned: Option<Sha256>) -> Result<Self> {
        let folder = cx.store.download_path(url);
        let reservation = cx.store.reserve(
            &folder,
            &format!("downloading {}", url.file_name()),
            &*cx.progress,
        )?;
        cx.store.lease_folder(&folder)?;
        let mut input = Self {
            cx,
            url,
            folder,
            sha256: pinned,
            _reservation: reservation,
        };
        if pinned.is_none()
            && let Some(receipt) = Self::receipt(&input.folder)
            && (cx.http.offline || receipt.remote.may_be(&input.probe()?))
        {
            input.sha256 = Some(receipt.sha256);
        }
        Ok(input)
    }

    fn receipt(folder: &std::path::Path) -> Option<Receipt> {
        serde_json::from_slice(&std::fs::read(folder.join(Self::RECEIPT)).ok()?).ok()
    }

    /// The hash of what the download in `folder` gave, once it is finished.
    pub fn received(folder: &std::path::Path) -> Option<Sha256> {
        Self::receipt(folder).map(|receipt| receipt.sha256)
    }

    fn probe(&self) -> Result<Remote> {
        Ok(self
            .cx
            .http
            .probe(self.url)?
            .ok_or_else(|| FetchError::Missing(self.url.clone()))?)
    }

    /// Passes the file to `consume`, from the store or as it downloads. `growth` is how many times its size
    /// `consume` will write.
    pub fn read<T>(&self, growth: u64, consume: Consumer<'_, T>) -> Result<(FilePin, T)> {
        let Context {
            store,
            http,
            progress,
            ..
        } = self.cx;
        let name = self.url.file_name();
        let pin = |size, sha256| FilePin {
            url: self.url.clone(),
            size,
            sha256,
        };

        if let Some((sha256, path)) = self.sha256.map(|sha256| (sha256, store.file_path(&sha256)))
            && store.lease(&path)
        {
            let size = fs_err::metadata(&path)?.len();
            store.require_room(&name, size * growth)?;
            let mut reader = Hashing::new(fs_err::File::open(&path)?);
            let consumed = consume(&mut reader);
            if reader.finish()? == sha256 {
                return Ok((pin(size, sha256), consumed?));
            }
            progress.warn(format!(
                "the store's copy of {name} is damaged, so it is downloaded again"
            ));
        }

        let remote = self.probe()?;
        let needed = remote.size.unwrap_or(0).saturating_mul(growth + 1);
        store.require_room(&name, needed.saturating_sub(disk_usage(&self.folder)))?;
        let download = Download {
            http,
            url: self.url,
            expected: self.sha256,
            folder: &self.folder,
            progress: &**progress,
        };
        let done = download.run(remote, consume)?;
        let (path, size) = (
            store.file_path(&done.sha256),
            fs_err::metadata(&done.file)?.len(),
        );
        store.lease(&done.file);
        fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
        fs_err::rename(&done.file, &path)?;
        let receipt = Receipt {
            remote: done.remote,
            sha256: done.sha256,
        };
        write_atomically(
            &self.folder.join(Self::RECEIPT),
            serde_json::to_vec(&receipt)?,
        )?;
        Ok((pin(size, done.sha256), done.consumed))
    }

    /// The path of a small file in the store, after downloading it if need be.
    pub fn keep(cx: &Context, url: &Location, sha256: Sha256) -> Result<PathBuf> {
        let path = cx.store.file_path(&sha256);
        if !cx.store.lease(&path) || Sha256::of_reader(fs_err::File::open(&path)?)? != sha256 {
            KeptDownload::reserve(cx, url, Some(sha256))?.read(0, &mut |_| Ok(()))?;
        }
        Ok(path)
    }
}
