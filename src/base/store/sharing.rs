//! How several rocbakes share one store.
//!
//! Whoever *makes* something holds a reservation: an exclusive `flock` on its key. Whoever *uses* something holds a
//! lease: a shared `flock` on that file or folder itself, which `gc` must reserve to remove it. The kernel drops both
//! when a process dies, so none can go stale.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use rustix::fs::CWD;

use super::{Area, Store, remove};
use crate::base::host::{entries, file_name};
use crate::base::types::{Progress, Sha256};

pub struct Reservation(File);

impl Reservation {
    /// A copy to give a child as its standard input, so that the reservation lasts as long as the child does.
    pub fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }
}

/// A folder on the store's disk that is removed when dropped, or by a later rocbake if this one is killed.
pub struct Scratch(PathBuf);

impl Scratch {
    pub(super) const PREFIX: &str = "rocbake-scratch-";

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove(&self.0);
    }
}

impl Store {
    /// Reserves the making of `path`, and waits if need be. `activity` completes "another rocbake is ...".
    pub fn reserve(
        &self,
        path: &Path,
        activity: &str,
        progress: &(dyn Progress + 'static),
    ) -> io::Result<Reservation> {
        let key = path.strip_prefix(&self.root).unwrap_or(path);
        let folder = self.root.join(super::paths::RESERVATIONS);
        fs_err::create_dir_all(&folder)?;
        let name = Sha256::of(key.as_os_str().as_encoded_bytes()).prefix();
        let file = fs_err::OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.join(name))?
            .into_file();
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            progress.note(format!("waiting for another rocbake that is {activity}"));
        }
        file.lock()?;
        Ok(Reservation(file))
    }

    /// Reserves the state and the recipes' locks.
    pub(super) fn reserve_state(&self) -> io::Result<Reservation> {
        fs_err::create_dir_all(&self.root)?;
        let folder = fs_err::File::open(&self.root)?.into_file();
        folder.lock()?;
        Ok(Reservation(folder))
    }

    /// Keeps `gc` away from `path` from now on. Says whether it exists.
    pub fn lease(&self, path: &Path) -> bool {
        let Ok(file) = File::open(path) else {
            return false;
        };
        // A failure is harmless. On a file system without `flock`, `gc` cannot reserve anything either.
        let _ = file.lock_shared();
        let inode =
            |metadata: io::Result<std::fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
        let is_still_there = inode(file.metadata()) == inode(path.metadata());
        self.leases
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(path.to_owned(), file);
        is_still_there
    }

    /// Gives up every lease. Nothing that was leased may be used afterwards without a new one.
    pub fn end_leases(&self) {
        let mut leases = self.leases.lock().unwrap_or_else(PoisonError::into_inner);
        leases.clear();
    }

    /// Makes a folder where there is none, and leases it.
    pub fn lease_folder(&self, path: &Path) -> io::Result<()> {
        while !self.lease(path) {
            fs_err::create_dir_all(path)?;
            fs_err::read_dir(path)?;
        }
        Ok(())
    }

    /// Reserves `path` itself, unless somebody leases it.
    pub fn reserve_unused(path: &Path) -> Option<Reservation> {
        let file = File::open(path).ok()?;
        file.try_lock().ok()?;
        Some(Reservation(file))
    }

    pub fn scratch(&self) -> io::Result<Scratch> {
        self.scratch_in(Area::Scratch)
    }

    /// A scratch folder that can be renamed into `area`. If the area or `tmp` is a link, the two may be on different
    /// disks, so the folder is made inside the area.
    pub fn scratch_for(&self, area: Area) -> io::Result<Scratch> {
        if self.is_elsewhere(area) || self.is_elsewhere(Area::Scratch) {
            return self.scratch_in(area);
        }
        self.scratch()
    }

    fn scratch_in(&self, area: Area) -> io::Result<Scratch> {
        let area = self.area(area);
        fs_err::create_dir_all(&area)?;
        for abandoned in entries(&area) {
            if file_name(&abandoned).starts_with(Scratch::PREFIX)
                && let Some(_reservation) = Self::reserve_unused(&abandoned)
            {
                let _ = remove(&abandoned);
            }
        }
        let mode = PermissionsExt::from_mode(0o777);
        let path = tempfile::Builder::new()
            .prefix(Scratch::PREFIX)
            .rand_bytes(12)
            .permissions(mode)
            .tempdir_in(area)?
            .keep();
        self.lease_folder(&path)?;
        Ok(Scratch(path))
    }

    /// Syncs a finished folder and renames it into place. Its lease goes with it.
    pub fn publish(&self, scratch: Scratch, destination: &Path) -> io::Result<()> {
        let parent = destination.parent().unwrap_or(destination);
        fs_err::create_dir_all(parent)?;
        rustix::fs::syncfs(File::open(scratch.path())?)?;
        match fs_err::rename(scratch.path(), destination) {
            Ok(()) => fs_err::File::open(parent)?.sync_all(),
            // Names are made from content, so whoever came first made the same thing.
            Err(_) if self.lease(destination) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Like [`Self::publish`], but replaces what is there. The two folders are swapped, so that links to it never
    /// dangle.
    pub fn publish_over(&self, scratch: Scratch, destination: &Path) -> io::Result<()> {
        if !destination.exists() {
            return self.publish(scratch, destination);
        }
        self.rescue_files(destination)?;
        rustix::fs::syncfs(File::open(scratch.path())?)?;
        let swap = rustix::fs::RenameFlags::EXCHANGE;
        if rustix::fs::renameat_with(CWD, scratch.path(), CWD, destination, swap).is_ok() {
            return Ok(());
        }
        // A network file system cannot swap two folders.
        self.discard(destination)?;
        self.publish(scratch, destination)
    }

    /// Takes `path` away in one step, so that nobody ever sees half of it. Dropping the result deletes the files.
    pub fn discard(&self, path: &Path) -> io::Result<Option<Scratch>> {
        self.rescue_files(path)?;
        if let Ok(bin) = self.scratch()
            && fs_err::rename(path, bin.path().join("discarded")).is_ok()
        {
            return Ok(Some(bin));
        }
        // Delete it in place. A full disk has no room even for a scratch folder, and `cache` may be a link to another
        // disk.
        remove(path)?;
        Ok(None)
    }
}
