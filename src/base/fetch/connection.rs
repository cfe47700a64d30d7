//! One try at one URL, and whether and when to try again.

use std::time::Duration;

use reqwest::{Client, Method, Response, header};

use super::FetchError;
use crate::base::types::{Location, redact};

/// Why one try failed.
pub enum Failure {
    /// This is worth another try, no sooner than the server asks.
    Transient {
        reason: String,
        wait: Duration,
    },
    Final(String),
    Missing,
    Unauthorized,
    /// Status 403. S3 gives it for a file that does not exist, and a firewall for a file that it blocks.
    Forbidden,
}

impl Failure {
    pub fn transient(reason: &str) -> Self {
        Self::Transient {
            reason: reason.to_owned(),
            wait: Duration::ZERO,
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::transient("the server stopped answering");
        }
        let mut root: &dyn std::error::Error = &error;
        while let Some(cause) = root.source() {
            root = cause;
        }
        let reason = redact(&root.to_string()).into_owned();
        if error.is_builder() || error.is_redirect() {
            Self::Final(reason)
        } else {
            Self::transient(&reason)
        }
    }
}

/// The means to ask for one URL. It is cheap to clone into a task.
#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    pub url: Location,
    pub retries: u32,
    /// A bearer token. reqwest drops it on a redirect to another host.
    pub token: Option<String>,
}

impl Connection {
    pub async fn send(&self, method: Method, range: Option<&str>) -> Result<Response, Failure> {
        let mut request = self.client.request(method, self.url.reveal());
        if let Some(range) = range {
            request = request.header(header::RANGE, format!("bytes={range}"));
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await?;
        let reason = format!("the server answered {}", response.status());
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            401 => Err(Failure::Unauthorized),
            403 => Err(Failure::Forbidden),
            404 | 410 => Err(Failure::Missing),
            408 | 429 | 500 | 502..=504 => Err(Failure::Transient {
                reason,
                wait: asked_wait(&response),
            }),
            _ => Err(Failure::Final(reason)),
        }
    }

    /// Waits before the next try, or gives up. `failures` counts those before this one.
    pub async fn back_off(&self, failure: Failure, failures: u32) -> Result<(), FetchError> {
        match failure {
            Failure::Transient { wait, .. } if failures < self.retries => {
                let doubling = Duration::from_millis(250 << failures.min(6));
                tokio::time::sleep(wait.max(doubling)).await;
                Ok(())
            }
            Failure::Transient { reason, .. } | Failure::Final(reason) => Err(FetchError::Failed {
                url: self.url.clone(),
                reason,
            }),
            Failure::Unauthorized => Err(FetchError::Unauthorized(self.url.clone())),
            Failure::Missing | Failure::Forbidden => Err(FetchError::Missing(self.url.clone())),
        }
    }
}

/// How long the server asks us to wait. Hugging Face says so as `RateLimit: "api";r=0;t=55`, and is obeyed for five
/// minutes at most.
fn asked_wait(response: &Response) -> Duration {
    let value = |name: &str| response.headers().get(name)?.to_str().ok();
    let of_the_hub = || {
        value("ratelimit")?
            .split(';')
            .find_map(|part| part.trim().strip_prefix("t="))
    };
    let seconds = |text: Option<&str>| text.and_then(|text| text.parse().ok()).unwrap_or(0);
    let wait = seconds(value("retry-after"))
        .min(60)
        .max(seconds(of_the_hub()).min(300));
    Duration::from_secs(wait)
}
