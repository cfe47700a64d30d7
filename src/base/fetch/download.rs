//! One resumable download over several connections, consumed while it arrives.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::ScopedJoinHandle;

use super::fill::{self, Stop};
use super::partial::Partial;
use super::{ArchiveError, FetchError, Http, Remote};
use crate::base::error::{Error, Result};
use crate::base::types::{Location, Progress, Sha256, Step};

/// How often a download may start over because the server changed the file or its ways.
const MOST_RESTARTS: u32 = 3;

/// Reads a file as it arrives. It is called again if the download has to start over.
pub type Consumer<'a, T> = &'a mut dyn FnMut(&mut (dyn Read + Send)) -> Result<T, ConsumeError>;

/// Why a file was not read to its end, which decides whether the part on the disk is kept.
pub enum ConsumeError {
    /// The bytes are at fault, so a later run must not go on from them.
    Spoilt(Error),
    /// Something else went wrong, such as a full disk. The bytes may be good.
    Interrupted(Error),
}

impl ConsumeError {
    pub fn into_error(self) -> Error {
        match self {
            Self::Spoilt(error) | Self::Interrupted(error) => error,
        }
    }
}

impl From<ArchiveError> for ConsumeError {
    fn from(error: ArchiveError) -> Self {
        Self::Spoilt(error.into())
    }
}

impl From<Error> for ConsumeError {
    fn from(error: Error) -> Self {
        Self::Interrupted(error)
    }
}

impl From<io::Error> for ConsumeError {
    fn from(error: io::Error) -> Self {
        Self::Interrupted(error.into())
    }
}

pub struct Download<'a> {
    pub http: &'a Http,
    pub url: &'a Location,
    pub label: &'a str,
    pub expected: Option<Sha256>,
    /// Where the unfinished file lives. The caller has reserved it.
    pub folder: &'a Path,
    pub progress: &'a (dyn Progress + 'static),
}

pub struct Downloaded<T> {
    pub file: PathBuf,
    pub sha256: Sha256,
    pub remote: Remote,
    pub consumed: T,
}

/// How one attempt ended. An error after which the download can be resumed is returned as `Err` instead.
enum DownloadOutcome<T> {
    Whole {
        sha256: Sha256,
        consumed: T,
    },
    /// The server now offers a different file, so the bytes on the disk are of no use.
    Changed(Remote),
    Spoilt(Error),
}

impl Download<'_> {
    pub fn run<T>(&self, mut remote: Remote, consume: Consumer<'_, T>) -> Result<Downloaded<T>> {
        for _ in 0..=MOST_RESTARTS {
            self.refuse_a_web_page(&remote)?;
            let partial = Arc::new(Partial::open(self.folder, &remote)?);
            let is_resumed = partial.received() > 0;
            match self.attempt(&partial, &remote, consume)? {
                DownloadOutcome::Whole { sha256, consumed } => {
                    fs_err::remove_file(self.folder.join(Partial::RECORD))?;
                    let file = self.folder.join(Partial::DATA);
                    return Ok(Downloaded {
                        file,
                        sha256,
                        remote,
                        consumed,
                    });
                }
                DownloadOutcome::Changed(offered) => {
                    self.refuse_a_web_page(&offered)?;
                    self.discard()?;
                    remote = offered;
                }
                // The bytes from an earlier run may be at fault, and not the server's file, so start over.
                DownloadOutcome::Spoilt(_) if is_resumed => self.discard()?,
                DownloadOutcome::Spoilt(error) => {
                    self.discard()?;
                    return Err(error);
                }
            }
        }
        Err(FetchError::Failed {
            url: self.url.clone(),
            reason: "the file keeps changing".into(),
        }
        .into())
    }

    /// Fails if the server sends a web page in place of the file, so that the part already downloaded is not discarded.
    fn refuse_a_web_page(&self, remote: &Remote) -> Result<(), FetchError> {
        if !remote.is_a_web_page || !Partial::holds_another_file(self.folder, remote) {
            return Ok(());
        }
        Err(FetchError::Failed {
            url: self.url.clone(),
            reason: "a web page came in its place, so the network may want you to log in".into(),
        })
    }

    fn discard(&self) -> io::Result<()> {
        fs_err::remove_file(self.folder.join(Partial::RECORD))?;
        fs_err::remove_file(self.folder.join(Partial::DATA))
    }

    /// Fills, hashes and consumes the file, all at once.
    fn attempt<T>(
        &self,
        partial: &Arc<Partial>,
        remote: &Remote,
        consume: Consumer<'_, T>,
    ) -> Result<DownloadOutcome<T>> {
        let step = self.progress.start(Step::Download, self.label);
        let (filled, hashed, consumed) = std::thread::scope(|scope| {
            let filler = scope.spawn(move || {
                let filled = fill::fill(self.http, self.url, partial, remote, &step);
                partial.close();
                filled
            });
            let hasher = scope.spawn(|| Sha256::of_reader(partial.follow()));
            let consumed = consume(&mut partial.follow());
            if consumed.is_err() {
                partial.close();
            }
            (join(filler), join(hasher), consumed)
        });

        // A download that broke off looks like a short file to the reader, so its error comes first.
        match filled {
            Ok(()) => {}
            Err(Stop::Restart(offered)) => return Ok(DownloadOutcome::Changed(offered)),
            Err(Stop::Failed(error)) => return Err(error),
        }
        let consumed = match consumed {
            Ok(consumed) => consumed,
            Err(ConsumeError::Spoilt(error)) => return Ok(DownloadOutcome::Spoilt(error)),
            Err(ConsumeError::Interrupted(error)) => return Err(error),
        };
        let sha256 = hashed?;
        if let Some(expected) = self.expected
            && expected != sha256
        {
            let mismatch = FetchError::Mismatch {
                url: self.url.clone(),
                expected,
                actual: sha256,
            };
            return Ok(DownloadOutcome::Spoilt(mismatch.into()));
        }
        Ok(DownloadOutcome::Whole { sha256, consumed })
    }
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
