//! A file that several connections fill piece by piece while readers follow them from the start.
//!
//! The file is the only buffer between them, so memory does not grow with its size or with a reader's lag.

use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fs_err::os::unix::fs::FileExt;
use serde::{Deserialize, Serialize};

use super::Remote;
use crate::base::store::read_note;

const SMALLEST_PIECE: u64 = 8 << 20;
const MOST_PIECES: u64 = 128;
const SAVE_EVERY: Duration = Duration::from_millis(200);
/// The record is saved at least this many times in a download, so that a kill loses little even on a fast line.
const LEAST_SAVES: u64 = 100;

/// The progress of a download, saved so that a later run can resume it.
#[derive(Serialize, Deserialize)]
struct Record {
    remote: Remote,
    /// What each piece still lacks.
    missing: Vec<Range<u64>>,
}

struct Shared {
    record: Record,
    saved: Instant,
    unsaved_bytes: u64,
    closed: bool,
}

pub struct Partial {
    file: fs_err::File,
    record_path: PathBuf,
    shared: Mutex<Shared>,
    grew: Condvar,
}

impl Record {
    fn new(remote: &Remote) -> Self {
        let size = remote.size.unwrap_or(u64::MAX);
        let splits = remote.takes_ranges && remote.size.is_some();
        let piece = if splits {
            SMALLEST_PIECE.max(size / MOST_PIECES)
        } else {
            size.max(1)
        };
        let starts = (0..size.div_ceil(piece).max(1)).map(|index| index * piece);
        Self {
            remote: remote.clone(),
            missing: starts
                .map(|start| start..size.min(start.saturating_add(piece)))
                .collect(),
        }
    }

    fn size(&self) -> u64 {
        self.missing.last().map_or(0, |piece| piece.end)
    }

    /// Every byte before this one has arrived.
    fn frontier(&self) -> u64 {
        self.missing
            .iter()
            .find(|piece| !piece.is_empty())
            .map_or(self.size(), |piece| piece.start)
    }

    fn received(&self) -> u64 {
        self.missing.iter().fold(self.size(), |bytes, piece| {
            bytes.saturating_sub(piece.end.saturating_sub(piece.start))
        })
    }
}

impl Partial {
    pub const DATA: &str = "data";
    pub const RECORD: &str = "partial.json";

    pub fn holds_another_file(folder: &Path, remote: &Remote) -> bool {
        let record = read_note::<Record>(&folder.join(Self::RECORD));
        record.is_some_and(|record| {
            record.remote.size != remote.size || !record.remote.may_be(remote)
        })
    }

    /// Takes up what `folder` holds if that is part of the same file, or else starts anew.
    pub fn open(folder: &Path, remote: &Remote) -> io::Result<Self> {
        let data = folder.join(Self::DATA);
        let record_path = folder.join(Self::RECORD);
        let record = read_note::<Record>(&record_path);
        let record = record.filter(|record| record.remote.may_be(remote) && data.exists());
        let file = fs_err::OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(record.is_none())
            .open(data)?;
        let record = record.unwrap_or_else(|| Record::new(remote));
        let shared = Mutex::new(Shared {
            record,
            saved: Instant::now(),
            unsaved_bytes: 0,
            closed: false,
        });
        let partial = Self {
            file,
            record_path,
            shared,
            grew: Condvar::new(),
        };
        partial.save(&mut partial.shared())?;
        Ok(partial)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Saves the record without a sync. If a power cut loses bytes that it counts, the hash or gzip's checksum shows
    /// that.
    fn save(&self, shared: &mut Shared) -> io::Result<()> {
        let next = self.record_path.with_extension("next");
        fs_err::write(&next, serde_json::to_vec(&shared.record)?)?;
        shared.saved = Instant::now();
        shared.unsaved_bytes = 0;
        fs_err::rename(next, &self.record_path)
    }

    pub fn pieces(&self) -> usize {
        self.shared().record.missing.len()
    }

    pub fn missing(&self, piece: usize) -> Range<u64> {
        self.shared().record.missing[piece].clone()
    }

    pub fn received(&self) -> u64 {
        self.shared().record.received()
    }

    pub fn is_closed(&self) -> bool {
        self.shared().closed
    }

    /// Adds the next bytes of a piece. Any beyond its end are dropped.
    pub fn append(&self, piece: usize, bytes: &[u8]) -> io::Result<()> {
        let missing = self.missing(piece);
        let count = (bytes.len() as u64).min(missing.end - missing.start);
        self.file
            .write_all_at(&bytes[..count as usize], missing.start)?;
        let mut shared = self.shared();
        shared.record.missing[piece].start += count;
        self.grew.notify_all();
        shared.unsaved_bytes += count;
        let has_much_to_lose = shared.unsaved_bytes > shared.record.size() / LEAST_SAVES;
        if has_much_to_lose || shared.saved.elapsed() > SAVE_EVERY {
            self.save(&mut shared)?;
        }
        Ok(())
    }

    /// Ends a file whose size the server did not give.
    pub fn end_here(&self, piece: usize) {
        let missing = &mut self.shared().record.missing[piece];
        missing.end = missing.start;
    }

    /// No more bytes will come, or none are wanted.
    pub fn close(&self) {
        let mut shared = self.shared();
        shared.closed = true;
        // Without the record a later run downloads a little more, which is not worth an error.
        let _ = self.save(&mut shared);
        self.grew.notify_all();
    }

    pub fn follow(&self) -> impl Read + Send {
        Follower {
            partial: self,
            position: 0,
        }
    }
}

struct Follower<'a> {
    partial: &'a Partial,
    position: u64,
}

impl Read for Follower<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let starved =
            |shared: &mut Shared| !shared.closed && shared.record.frontier() <= self.position;
        let waited = self.partial.grew.wait_while(self.partial.shared(), starved);
        let shared = waited.unwrap_or_else(PoisonError::into_inner);
        let ready = shared.record.frontier() - self.position;
        // The connections go on writing while this reads.
        drop(shared);
        let wanted = ready.min(buffer.len() as u64) as usize;
        let count = self
            .partial
            .file
            .read_at(&mut buffer[..wanted], self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
