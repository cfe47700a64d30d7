//! HTTP to a server on this machine.

use std::io;
use std::path::Path;
use std::time::Duration;

use reqwest::{Client, StatusCode};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::base::process::Failure;

pub struct Connection {
    runtime: Runtime,
    client: Client,
    url: String,
    key: Option<String>,
}

/// Why a request has no answer. Each variant holds the path that was asked for.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("it gave no answer to {0}")]
    NoAnswer(String),
    #[error("it did not answer {0} in time")]
    TimedOut(String),
    #[error("it answered {0} with {1}: {2:.200}")]
    Refused(String, StatusCode, String),
    #[error("its answer to {0} cannot be read: {1}")]
    Unreadable(String, String),
}

impl RequestError {
    pub fn to_failure(&self) -> Failure {
        match self {
            Self::TimedOut(_) => Failure::stall(self.to_string()),
            _ => Failure::own(self.to_string()),
        }
    }
}

impl Connection {
    /// With a `socket`, the host in `url` is not used.
    pub fn at(url: String, socket: Option<&Path>, key: Option<String>) -> io::Result<Self> {
        crate::base::fetch::install_crypto();
        // The server is the user's own, so skip any proxy, and accept a self-signed certificate.
        let mut builder = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .tls_danger_accept_invalid_certs(true);
        if let Some(socket) = socket {
            builder = builder.unix_socket(socket);
        }
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
            client: builder
                .pool_max_idle_per_host(0)
                .build()
                .map_err(io::Error::other)?,
            url,
            key,
        })
    }

    /// Whether any web server is there, ready or not. The key is not sent, since it may be another program.
    pub fn answers(&self, limit: Duration) -> bool {
        let request = self.client.get(format!("{}/health", self.url));
        let send = async { request.timeout(limit).send().await };
        self.runtime.block_on(send).is_ok()
    }

    /// Whether a request without the key is refused. The request is empty, so the server computes nothing for it.
    pub fn refuses_strangers(&self, path: &str, limit: Duration) -> Option<bool> {
        let request = self.client.post(format!("{}{path}", self.url)).body("{}");
        let response = self
            .runtime
            .block_on(async { request.timeout(limit).send().await })
            .ok()?;
        Some(matches!(
            response.status(),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
        ))
    }

    /// Gets `path`, or posts a `body` to it.
    pub fn text(
        &self,
        path: &str,
        body: Option<&Value>,
        limit: Duration,
    ) -> Result<String, RequestError> {
        let url = format!("{}{path}", self.url);
        let mut request = match body {
            Some(body) => self
                .client
                .post(url)
                .header("Content-Type", "application/json")
                .body(body.to_string()),
            None => self.client.get(url),
        };
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let answer: reqwest::Result<_> = self.runtime.block_on(async {
            let response = request.timeout(limit).send().await?;
            Ok((response.status(), response.text().await?))
        });
        let path = path.to_owned();
        match answer {
            Ok((status, text)) if status.is_success() => Ok(text),
            Ok((status, text)) => Err(RequestError::Refused(path, status, text)),
            Err(error) if error.is_timeout() => Err(RequestError::TimedOut(path)),
            Err(_) => Err(RequestError::NoAnswer(path)),
        }
    }
}
