//! Brings the bytes that a partial file lacks, over several connections or from a path.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fs_err::os::unix::fs::FileExt;
use reqwest::{Method, Response, StatusCode, header};
use tokio::task::JoinSet;

use super::connection::{Connection, Failure};
use super::partial::Partial;
use super::{Http, Remote};
use crate::base::error::Error;
use crate::base::types::{Location, Running};

const REPORT_EVERY: Duration = Duration::from_millis(100);

/// Why filling the file stopped early.
pub enum Stop {
    /// The server now offers a different file, or no longer takes ranges, so the download must start over.
    Restart(Remote),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Goes on until the file is whole or has been closed.
pub fn fill(
    http: &Http,
    url: &Location,
    partial: &Arc<Partial>,
    remote: &Remote,
    step: &Running<'_>,
) -> Result<(), Stop> {
    if let Some(path) = url.as_path() {
        return Ok(copy(path, partial, remote, step)?);
    }
    let (runtime, connection) = http.connect(url)?;
    let filler = Arc::new(Filler {
        connection,
        partial: partial.clone(),
        remote: remote.clone(),
        next: AtomicUsize::new(0),
    });
    runtime.block_on(async {
        let mut tasks = JoinSet::new();
        for _ in 0..http.config.connections.get() {
            tasks.spawn(filler.clone().take_pieces());
        }
        while !partial.is_closed() {
            step.advance(partial.received(), remote.size);
            match tokio::time::timeout(REPORT_EVERY, tasks.join_next()).await {
                Ok(Some(ended)) => ended.map_err(io::Error::other)??,
                Ok(None) => break,
                Err(_still_running) => {}
            }
        }
        Ok(())
    })
}

fn copy(path: &Path, partial: &Partial, remote: &Remote, step: &Running<'_>) -> io::Result<()> {
    let file = fs_err::File::open(path)?;
    let mut buffer = vec![0; 1 << 20];
    while !partial.is_closed() && !partial.missing(0).is_empty() {
        match file.read_at(&mut buffer, partial.missing(0).start)? {
            0 => partial.end_here(0),
            count => partial.append(0, &buffer[..count])?,
        }
        step.advance(partial.received(), remote.size);
    }
    Ok(())
}

/// How one request for a piece ended.
enum Answer {
    Whole,
    /// Another try may bring the rest.
    Short(Failure),
}

/// Hands out the pieces in order, so that the reader is never far behind the connections.
struct Filler {
    connection: Connection,
    partial: Arc<Partial>,
    remote: Remote,
    next: AtomicUsize,
}

impl Filler {
    async fn take_pieces(self: Arc<Self>) -> Result<(), Stop> {
        loop {
            let piece = self.next.fetch_add(1, Ordering::Relaxed);
            if piece >= self.partial.pieces() {
                return Ok(());
            }
            self.complete(piece).await?;
        }
    }

    async fn complete(&self, piece: usize) -> Result<(), Stop> {
        let mut failures = 0;
        let mut received = self.partial.received();
        while !self.partial.missing(piece).is_empty() {
            let Answer::Short(failure) = self.request(piece).await? else {
                continue;
            };
            // Any connection's progress counts: a server may turn away all but a few.
            let now = self.partial.received();
            if now > received {
                failures = 0;
            }
            received = now;
            self.connection.back_off(failure, failures).await?;
            failures += 1;
        }
        Ok(())
    }

    /// Makes one request for the rest of a piece.
    async fn request(&self, piece: usize) -> Result<Answer, Stop> {
        let missing = self.partial.missing(piece);
        let is_only_piece = self.partial.pieces() == 1;
        let range = match missing.start {
            0 if is_only_piece => None,
            start if is_only_piece => Some(format!("{start}-")),
            start => Some(format!("{start}-{}", missing.end - 1)),
        };
        let response = match self.connection.send(Method::GET, range.as_deref()).await {
            Ok(response) => response,
            Err(failure) => return Ok(Answer::Short(failure)),
        };

        let offered = Remote::of(&response);
        if !offered.may_be(&self.remote) || offered.is_a_web_page && !self.remote.is_a_web_page {
            return Err(Stop::Restart(offered));
        }
        let is_part = response.status() == StatusCode::PARTIAL_CONTENT;
        if is_part && starts_at(&response, missing.start) {
            self.receive(piece, response, 0).await
        } else if !is_part && is_only_piece {
            // A server that ignores the range sends again what is already here.
            self.receive(piece, response, missing.start).await
        } else {
            Err(Stop::Restart(Remote {
                takes_ranges: false,
                ..offered
            }))
        }
    }

    /// Adds a response's body to a piece, without its first `to_skip` bytes.
    async fn receive(
        &self,
        piece: usize,
        mut response: Response,
        mut to_skip: u64,
    ) -> Result<Answer, Stop> {
        loop {
            let chunk = match response.chunk().await {
                Ok(Some(chunk)) => chunk,
                Ok(None) => break,
                Err(error) => return Ok(Answer::Short(error.into())),
            };
            let skipped = to_skip.min(chunk.len() as u64);
            to_skip -= skipped;
            self.partial.append(piece, &chunk[skipped as usize..])?;
        }
        if self.remote.size.is_none() {
            self.partial.end_here(piece);
        }
        if self.partial.missing(piece).is_empty() {
            Ok(Answer::Whole)
        } else {
            Ok(Answer::Short(Failure::transient(
                "the server sent too little",
            )))
        }
    }
}

fn starts_at(response: &Response, start: u64) -> bool {
    let expected = format!("bytes {start}-");
    let range = response.headers().get(header::CONTENT_RANGE);
    range.is_some_and(|range| range.as_bytes().starts_with(expected.as_bytes()))
}
