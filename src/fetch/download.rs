//! One resumable download over several connections, consumed while it arrives.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use reqwest::{Method, StatusCode, header};
use tokio::task::JoinSet;

use super::http::{Failure, Link};
use super::partial::Partial;
use super::{ArchiveError, FetchError, Http, Remote};
use crate::error::{Error, Result};
use crate::model::{Location, Progress, Running, Sha256, Step};

/// How often a download may start over because the server changed the file or its ways.
const MOST_RESTARTS: u32 = 3;

/// Reads a file as it arrives. It is called again if the download has to start over.
pub type Consumer<'a, T> = &'a mut dyn FnMut(&mut (dyn Read + Send)) -> Result<T>;

pub struct Download<'a> {
    pub http: &'a Http,
    pub url: &'a Location,
    pub expected: Option<Sha256>,
    /// Where the unfinished file lives. The caller holds its lock.
    pub folder: &'a Path,
    pub progress: &'a (dyn Progress + 'static),
}

pub struct Downloaded<T> {
    pub file: PathBuf,
    pub sha256: Sha256,
    pub remote: Remote,
    pub consumed: T,
}

/// Why filling the file stopped early.
enum Stop {
    /// What is on the disk is of no use: the server now offers this.
    Restart(Remote),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Download<'_> {
    pub fn run<T>(&self, mut remote: Remote, consume: Consumer<'_, T>) -> Result<Downloaded<T>> {
        for _ in 0..=MOST_RESTARTS {
            let partial = Arc::new(Partial::open(self.folder, &remote)?);
            let is_resumed = partial.received() > 0;
            match self.attempt(&partial, &remote, consume) {
                Ok((sha256, consumed)) => {
                    fs_err::remove_file(self.folder.join(Partial::RECORD))?;
                    return Ok(Downloaded {
                        file: self.folder.join(Partial::DATA),
                        sha256,
                        remote,
                        consumed,
                    });
                }
                Err(Stop::Restart(offered)) => remote = offered,
                Err(Stop::Failed(error)) if !blames_the_bytes(&error) => return Err(error),
                // The part from an earlier run may be at fault, and not the server's file.
                Err(Stop::Failed(_)) if is_resumed => {}
                Err(Stop::Failed(error)) => return self.discard().and(Err(error)),
            }
            self.discard()?;
        }
        Err(FetchError::Failed {
            url: self.url.clone(),
            reason: "the file keeps changing".into(),
        }
        .into())
    }

    fn discard(&self) -> Result<()> {
        Ok([Partial::RECORD, Partial::DATA]
            .iter()
            .try_for_each(|name| fs_err::remove_file(self.folder.join(name)))?)
    }

    fn attempt<T>(
        &self,
        partial: &Arc<Partial>,
        remote: &Remote,
        consume: Consumer<'_, T>,
    ) -> Result<(Sha256, T), Stop> {
        let step = self.progress.start(Step::Download, self.url.file_name());
        let (filled, hashed, consumed) = std::thread::scope(|scope| {
            let filler = scope.spawn(move || {
                let filled = self.fill(partial, remote, &step);
                partial.close();
                filled
            });
            let hasher = scope.spawn(|| Sha256::of_reader(partial.follow()));
            let consumed = consume(&mut partial.follow()).inspect_err(|_| partial.close());
            (join(filler), join(hasher), consumed)
        });
        // A download that broke off looks like a short file to the reader, so its error comes first.
        filled?;
        let (consumed, actual) = (consumed?, hashed?);
        match self.expected.filter(|expected| *expected != actual) {
            Some(expected) => Err(FetchError::Mismatch {
                url: self.url.clone(),
                expected,
                actual,
            }
            .into()),
            None => Ok((actual, consumed)),
        }
    }

    fn fill(
        &self,
        partial: &Arc<Partial>,
        remote: &Remote,
        step: &Running<'_>,
    ) -> Result<(), Stop> {
        if let Some(path) = self.url.as_path() {
            return Ok(copy(path, partial, remote, step)?);
        }
        let (runtime, link) = self.http.connect(self.url)?;
        let filler = Arc::new(Filler {
            link,
            partial: partial.clone(),
            remote: remote.clone(),
            next: AtomicUsize::new(0),
        });
        runtime.block_on(async {
            let connections = 0..self.http.tuning.connections.get();
            let mut tasks: JoinSet<_> = connections.map(|_| filler.clone().take_pieces()).collect();
            while !partial.is_closed() {
                step.advance(partial.received(), remote.size);
                match tokio::time::timeout(Duration::from_millis(100), tasks.join_next()).await {
                    Ok(Some(ended)) => ended.map_err(std::io::Error::other)??,
                    Ok(None) => break,
                    Err(_still_running) => {}
                }
            }
            Ok(())
        })
    }
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn blames_the_bytes(error: &Error) -> bool {
    error.downcast::<ArchiveError>().is_some()
        || matches!(error.downcast(), Some(FetchError::Mismatch { .. }))
}

fn copy(
    path: &Path,
    partial: &Partial,
    remote: &Remote,
    step: &Running<'_>,
) -> std::io::Result<()> {
    use fs_err::os::unix::fs::FileExt;
    let (file, mut buffer) = (fs_err::File::open(path)?, vec![0; 1 << 20]);
    while !partial.is_closed() && !partial.missing(0).is_empty() {
        match file.read_at(&mut buffer, partial.missing(0).start)? {
            0 => partial.end_here(0),
            count => partial.append(0, &buffer[..count])?,
        }
        step.advance(partial.received(), remote.size);
    }
    Ok(())
}

/// Hands out the pieces in order, so that the reader is never far behind the connections.
struct Filler {
    link: Link,
    partial: Arc<Partial>,
    remote: Remote,
    next: AtomicUsize,
}

impl Filler {
    async fn take_pieces(self: Arc<Self>) -> Result<(), Stop> {
        while let piece = self.next.fetch_add(1, Ordering::Relaxed)
            && piece < self.partial.pieces()
        {
            let (mut failures, mut received) = (0, self.partial.received());
            while !self.partial.missing(piece).is_empty() {
                let Err(failure) = self.request(piece).await? else {
                    continue;
                };
                // Any connection's progress counts: a server may turn away all but a few.
                let now = self.partial.received();
                failures = if std::mem::replace(&mut received, now) < now {
                    0
                } else {
                    failures
                };
                self.link.back_off(failure, failures).await?;
                failures += 1;
            }
        }
        Ok(())
    }

    /// One request for the rest of a piece. The inner error is one that another try may cure.
    async fn request(&self, piece: usize) -> Result<Result<(), Failure>, Stop> {
        let missing = self.partial.missing(piece);
        let is_only = self.partial.pieces() == 1;
        let range = if is_only {
            format!("{}-", missing.start)
        } else {
            format!("{}-{}", missing.start, missing.end - 1)
        };
        let mut response = match self
            .link
            .send(Method::GET, (range != "0-").then_some(&range))
            .await
        {
            Ok(response) => response,
            Err(failure) => return Ok(Err(failure)),
        };
        let offered = Remote::of(&response);
        let is_part = response.status() == StatusCode::PARTIAL_CONTENT;
        let starts_right = response
            .headers()
            .get(header::CONTENT_RANGE)
            .is_some_and(|range| {
                range
                    .as_bytes()
                    .starts_with(format!("bytes {}-", missing.start).as_bytes())
            });
        if !offered.may_be(&self.remote) {
            return Err(Stop::Restart(offered));
        } else if (is_part && !starts_right) || (!is_part && !is_only) {
            return Err(Stop::Restart(Remote {
                takes_ranges: false,
                ..offered
            }));
        }
        // A server that ignores the range sends again what is already here.
        let mut known = if is_part { 0 } else { missing.start };
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    let skipped = known.min(chunk.len() as u64);
                    known -= skipped;
                    self.partial.append(piece, &chunk[skipped as usize..])?;
                }
                Ok(None) if self.remote.size.is_none() => {
                    self.partial.end_here(piece);
                    return Ok(Ok(()));
                }
                Ok(None) if self.partial.missing(piece).is_empty() => return Ok(Ok(())),
                Ok(None) => return Ok(Err(Failure::passing("the server sent too little"))),
                Err(error) => return Ok(Err(error.into())),
            }
        }
    }
}
