//! Requests with retries. A path stands in for a URL everywhere.

use std::io::Read;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, Method, Response, StatusCode, header};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use super::{FetchError, Tuning};
use crate::error::Result;
use crate::model::{Location, redact};

/// What a server says of a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub size: Option<u64>,
    /// Changes when the file does. It is no hash.
    pub validator: Option<String>,
    pub takes_ranges: bool,
}

impl Remote {
    pub(super) fn of(response: &Response) -> Self {
        let value = |name| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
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
        }
    }

    /// Whether nothing that both know tells them apart.
    pub fn may_be(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        agree(&self.size, &other.size) && agree(&self.validator, &other.validator)
    }
}

/// Why one try failed.
pub(super) enum Failure {
    /// Worth another try, no sooner than the server asks.
    Transient {
        reason: String,
        wait: Duration,
    },
    Final(String),
    Missing,
}

impl Failure {
    pub fn passing(reason: &str) -> Self {
        Self::Transient {
            reason: reason.to_owned(),
            wait: Duration::ZERO,
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
            cause.source()
        });
        let root = causes
            .last()
            .map(|cause| redact(&cause.to_string()).into_owned())
            .unwrap_or_default();
        match () {
            () if error.is_timeout() => Self::passing("the server stopped answering"),
            () if error.is_builder() || error.is_redirect() => Self::Final(root),
            () => Self::passing(&root),
        }
    }
}

/// One URL's connection: cheap to clone into a task.
#[derive(Clone)]
pub(super) struct Link {
    client: Client,
    url: Location,
    retries: u32,
}

impl Link {
    pub async fn send(&self, method: Method, range: Option<&str>) -> Result<Response, Failure> {
        let mut request = self.client.request(method, self.url.reveal());
        if let Some(range) = range {
            request = request.header(header::RANGE, format!("bytes={range}"));
        }
        let response = request.send().await?;
        let reason = format!("the server answered {}", response.status());
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            // S3 answers 403 for a file that it does not have.
            403 | 404 | 410 => Err(Failure::Missing),
            408 | 429 | 500 | 502..=504 => {
                let asked = response
                    .headers()
                    .get(header::RETRY_AFTER)
                    .and_then(|wait| wait.to_str().ok()?.parse().ok());
                Err(Failure::Transient {
                    reason,
                    wait: Duration::from_secs(asked.unwrap_or(0).min(60)),
                })
            }
            _ => Err(Failure::Final(reason)),
        }
    }

    /// Waits before the next try, or gives up. `failures` counts those before this one.
    pub async fn back_off(&self, failure: Failure, failures: u32) -> Result<(), FetchError> {
        match failure {
            Failure::Transient { wait, .. } if failures < self.retries => {
                tokio::time::sleep(wait.max(Duration::from_millis(250 << failures.min(6)))).await;
                Ok(())
            }
            Failure::Transient { reason, .. } | Failure::Final(reason) => Err(FetchError::Failed {
                url: self.url.clone(),
                reason,
            }),
            Failure::Missing => Err(FetchError::Missing(self.url.clone())),
        }
    }
}

pub struct Http {
    pub(super) tuning: Tuning,
    pub offline: bool,
    /// Made on first use: loading the root certificates costs more than a whole run that needs no network.
    engine: OnceLock<Result<(Runtime, Client), String>>,
}

impl Http {
    pub fn new(tuning: Tuning) -> Self {
        Self {
            tuning,
            offline: false,
            engine: OnceLock::new(),
        }
    }

    pub(super) fn connect(&self, url: &Location) -> Result<(&Runtime, Link), FetchError> {
        if self.offline {
            return Err(FetchError::Offline(url.clone()));
        }
        let engine = self.engine.get_or_init(|| {
            let patience = Duration::from_secs(self.tuning.stall_timeout.get().into());
            let builder = || {
                let agent = concat!("rocbake/", env!("CARGO_PKG_VERSION"));
                Client::builder()
                    .user_agent(agent)
                    .connect_timeout(patience)
                    .read_timeout(patience)
            };
            // A machine with no root certificates can still reach a plain HTTP mirror.
            let client = builder()
                .build()
                .or_else(|_| builder().tls_certs_only([]).build());
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            Ok((
                runtime.map_err(|error| error.to_string())?,
                client.map_err(|error| error.to_string())?,
            ))
        });
        match engine {
            Ok((runtime, client)) => Ok((
                runtime,
                Link {
                    client: client.clone(),
                    url: url.clone(),
                    retries: self.tuning.retries,
                },
            )),
            Err(reason) => Err(FetchError::Failed {
                url: url.clone(),
                reason: reason.clone(),
            }),
        }
    }

    /// Repeats `request` until it succeeds, turns out to be for nothing that exists, or has failed too often.
    fn retrying<T>(
        &self,
        url: &Location,
        request: impl AsyncFn(&Link) -> Result<T, Failure>,
    ) -> Result<Option<T>> {
        let (runtime, link) = self.connect(url)?;
        runtime.block_on(async {
            let mut failures = 0;
            loop {
                match request(&link).await {
                    Ok(answer) => return Ok(Some(answer)),
                    Err(Failure::Missing) => return Ok(None),
                    Err(failure) => link.back_off(failure, failures).await?,
                }
                failures += 1;
            }
        })
    }

    /// Asks after a file without downloading it.
    pub fn probe(&self, url: &Location) -> Result<Option<Remote>> {
        if let Some(path) = url.as_path() {
            return Ok(path
                .metadata()
                .ok()
                .filter(|file| file.is_file())
                .map(|file| Remote {
                    size: Some(file.len()),
                    validator: file.modified().ok().map(|time| format!("{time:?}")),
                    takes_ranges: false,
                }));
        }
        self.retrying(url, async |link| {
            let response = match link.send(Method::HEAD, None).await {
                // A signed link is good for GET alone, and some small servers know nothing else.
                Err(Failure::Missing | Failure::Final(_)) => {
                    link.send(Method::GET, Some("0-0")).await
                }
                other => other,
            };
            Ok(Remote::of(&response?))
        })
    }

    /// A small text file, if it exists.
    pub fn text(&self, url: &Location, limit: u64) -> Result<Option<String>> {
        let body = match url.as_path() {
            Some(path) if !path.exists() => None,
            Some(path) => {
                let mut body = Vec::new();
                fs_err::File::open(path)?
                    .take(limit + 1)
                    .read_to_end(&mut body)?;
                Some(body)
            }
            None => self.retrying(url, async |link| {
                let (mut response, mut body) = (link.send(Method::GET, None).await?, Vec::new());
                while body.len() as u64 <= limit
                    && let Some(chunk) = response.chunk().await?
                {
                    body.extend_from_slice(&chunk);
                }
                Ok(body)
            })?,
        };
        match body {
            Some(body) if body.len() as u64 > limit => Err(FetchError::TooLarge {
                url: url.clone(),
                limit,
            }
            .into()),
            body => Ok(body.map(|body| String::from_utf8_lossy(&body).into_owned())),
        }
    }
}
