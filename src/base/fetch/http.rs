//! Requests with retries. A path stands in for a URL everywhere.

use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, Method, Response, StatusCode, header};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use super::connection::{Connection, Failure};
use super::{DownloadConfig, FetchError};
use crate::base::error::Result;
use crate::base::types::Location;

/// What a server says of a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub size: Option<u64>,
    /// Changes when the file does. It is no hash.
    pub validator: Option<String>,
    pub takes_ranges: bool,
    /// Whether the answer is HTML. A network that wants a login answers every request with a page of its own.
    #[serde(skip)]
    pub is_a_web_page: bool,
}

impl Remote {
    pub(super) fn of(response: &Response) -> Self {
        let value = |name| response.headers().get(name)?.to_str().ok();
        let is_part = response.status() == StatusCode::PARTIAL_CONTENT;
        let size = if is_part {
            value(header::CONTENT_RANGE).and_then(|range| range.rsplit('/').next())
        } else {
            value(header::CONTENT_LENGTH)
        };
        Self {
            size: size.and_then(|size| size.parse().ok()),
            validator: value(header::ETAG)
                .or(value(header::LAST_MODIFIED))
                .map(str::to_owned),
            takes_ranges: is_part || value(header::ACCEPT_RANGES) == Some("bytes"),
            is_a_web_page: value(header::CONTENT_TYPE)
                .is_some_and(|kind| kind.starts_with("text/html")),
        }
    }

    fn of_file(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self {
            size: Some(file.len()),
            validator: file.modified().ok().map(|time| format!("{time:?}")),
            takes_ranges: false,
            is_a_web_page: false,
        })
    }

    /// Whether the two could be the same file. A size or a validator counts only if both have one.
    pub fn may_be(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        agree(&self.size, &other.size) && agree(&self.validator, &other.validator)
    }
}

/// What came of asking for something.
pub enum Answer<T> {
    Found(T),
    Missing,
    /// It may be missing, or it may be blocked.
    Forbidden,
}

impl<T> Answer<T> {
    fn map<U>(self, change: impl FnOnce(T) -> U) -> Answer<U> {
        match self {
            Self::Found(found) => Answer::Found(change(found)),
            Self::Missing => Answer::Missing,
            Self::Forbidden => Answer::Forbidden,
        }
    }

    /// Treats a forbidden file as missing. This is for a caller that just goes on to try something else.
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(found) => Some(found),
            Self::Missing | Self::Forbidden => None,
        }
    }

    /// Gives `None` only if the server clearly says that there is nothing at `url`.
    pub fn for_certain(self, url: &Location) -> Result<Option<T>, FetchError> {
        match self {
            Self::Forbidden => Err(FetchError::Failed {
                url: url.clone(),
                reason: "the server answered 403 Forbidden".into(),
            }),
            answer => Ok(answer.found()),
        }
    }
}

/// A small file, or one page of a long list.
pub struct Page {
    pub body: Vec<u8>,
    /// The address of the next page.
    pub next: Option<String>,
}

pub struct Http {
    pub(super) config: DownloadConfig,
    pub offline: bool,
    token: Option<String>,
    /// This is made on first use: loading the root certificates costs more than a whole run that needs no network.
    engine: OnceLock<Result<Engine, String>>,
}

struct Engine {
    runtime: Runtime,
    client: Client,
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but compiles far faster than aws-lc"
)]
pub fn install_crypto() {
    // This fails only if it has been done already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Engine {
    fn start(config: DownloadConfig) -> Result<Self, String> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| error.to_string())?;
        install_crypto();
        let timeout = config.timeout();
        let builder = || {
            Client::builder()
                .user_agent(concat!("rocbake/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(timeout)
                .read_timeout(timeout)
        };
        // A machine with no root certificates can still reach a plain HTTP mirror.
        let client = builder()
            .build()
            .or_else(|_| builder().tls_certs_only([]).build())
            .map_err(|error| error.to_string())?;
        Ok(Self { runtime, client })
    }
}

impl Http {
    pub fn new(config: DownloadConfig) -> Self {
        Self {
            config,
            offline: false,
            token: None,
            engine: OnceLock::new(),
        }
    }

    /// A copy of this client that sends `token` with each request.
    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self {
            offline: self.offline,
            token: token.map(str::to_owned),
            ..Self::new(self.config)
        }
    }

    pub fn stall_timeout(&self) -> Duration {
        self.config.timeout()
    }

    pub(super) fn connect(&self, url: &Location) -> Result<(&Runtime, Connection), FetchError> {
        if self.offline {
            return Err(FetchError::Offline(url.clone()));
        }
        let engine = self.engine.get_or_init(|| Engine::start(self.config));
        let engine = engine.as_ref().map_err(|reason| FetchError::Failed {
            url: url.clone(),
            reason: reason.clone(),
        })?;
        let connection = Connection {
            client: engine.client.clone(),
            url: url.clone(),
            retries: self.config.retries,
            token: self.token.clone(),
        };
        Ok((&engine.runtime, connection))
    }

    /// Repeats `request` until it succeeds, the file is missing or forbidden, or it has failed too often.
    fn retrying<T>(
        &self,
        url: &Location,
        request: impl AsyncFn(&Connection) -> Result<T, Failure>,
    ) -> Result<Answer<T>> {
        let (runtime, connection) = self.connect(url)?;
        runtime.block_on(async {
            let mut failures = 0;
            loop {
                match request(&connection).await {
                    Ok(answer) => return Ok(Answer::Found(answer)),
                    Err(Failure::Missing) => return Ok(Answer::Missing),
                    Err(Failure::Forbidden) => return Ok(Answer::Forbidden),
                    Err(failure) => connection.back_off(failure, failures).await?,
                }
                failures += 1;
            }
        })
    }

    /// Asks after a file without downloading it.
    pub fn probe(&self, url: &Location) -> Result<Answer<Remote>> {
        if let Some(path) = url.as_path() {
            return Ok(Remote::of_file(path).map_or(Answer::Missing, Answer::Found));
        }
        self.retrying(url, async |connection| {
            let response = match connection.send(Method::HEAD, None).await {
                // Fall back to GET. A signed link is valid only for GET, and some small servers do not support HEAD.
                Err(
                    Failure::Missing
                    | Failure::Forbidden
                    | Failure::Unauthorized
                    | Failure::Final(_),
                ) => connection.send(Method::GET, Some("0-0")).await,
                other => other,
            };
            Ok(Remote::of(&response?))
        })
    }

    /// A small text file.
    pub fn text(&self, url: &Location, limit: u64) -> Result<Answer<String>> {
        let page = self.page(url, limit)?;
        Ok(page.map(|page| String::from_utf8_lossy(&page.body).into_owned()))
    }

    pub fn page(&self, url: &Location, limit: u64) -> Result<Answer<Page>> {
        let answer = match url.as_path() {
            Some(path) if path.exists() => Answer::Found(read_past(limit, path)?),
            Some(_) => Answer::Missing,
            None => self.retrying(url, async |connection| {
                download_past(limit, connection).await
            })?,
        };
        if matches!(&answer, Answer::Found(page) if page.body.len() as u64 > limit) {
            let url = url.clone();
            return Err(FetchError::TooLarge { url, limit }.into());
        }
        Ok(answer)
    }
}

/// Reads a file, and stops as soon as it is known to be longer than `limit`.
fn read_past(limit: u64, path: &Path) -> io::Result<Page> {
    let mut body = Vec::new();
    fs_err::File::open(path)?
        .take(limit + 1)
        .read_to_end(&mut body)?;
    Ok(Page { body, next: None })
}

/// Downloads a file, and stops as soon as it is known to be longer than `limit`.
async fn download_past(limit: u64, connection: &Connection) -> Result<Page, Failure> {
    let mut response = connection.send(Method::GET, None).await?;
    let mut body = Vec::new();
    while body.len() as u64 <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let next = next_page(&response);
    Ok(Page { body, next })
}

/// Reads a header such as `Link: <ADDRESS>; rel="next"`.
fn next_page(response: &Response) -> Option<String> {
    let links = response.headers().get(header::LINK)?.to_str().ok()?;
    let link = links
        .split('<')
        .find(|link| link.contains(r#"rel="next""#))?;
    Some(link.split_once('>')?.0.to_owned())
}
