//! Talks to a server on this machine.

use std::io;
use std::path::Path;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

const TIMEOUT: Duration = Duration::from_secs(5);

pub struct LocalServer {
    runtime: Runtime,
    client: Client,
    url: String,
}

impl LocalServer {
    /// With a `socket`, the host in `url` is not used.
    pub fn at(url: String, socket: Option<&Path>) -> io::Result<Self> {
        super::http::install_crypto();
        // The server is the user's own, so no proxy knows it and nobody has signed its certificate.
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
        })
    }

    pub fn is_healthy(&self) -> bool {
        self.health().is_some_and(|status| status.is_success())
    }

    /// Whether any web server is there, ready or not.
    pub fn answers(&self) -> bool {
        self.health().is_some()
    }

    fn health(&self) -> Option<StatusCode> {
        let (status, _) = self
            .send(self.client.get(format!("{}/health", self.url)), TIMEOUT)
            .ok()?;
        Some(status)
    }

    /// Gets `path`, or posts a `body` to it. The error says in words why there is no answer.
    pub fn ask<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<serde_json::Value>,
        limit: Duration,
    ) -> Result<T, String> {
        let url = format!("{}{path}", self.url);
        let request = match body {
            Some(body) => self
                .client
                .post(url)
                .header("Content-Type", "application/json")
                .body(body.to_string()),
            None => self.client.get(url),
        };
        let (status, answer) = self
            .send(request, limit)
            .map_err(|_| format!("it gave no answer to {path}"))?;
        if !status.is_success() {
            return Err(format!("it answered {path} with {status}: {answer:.200}"));
        }
        serde_json::from_str(&answer)
            .map_err(|error| format!("its answer to {path} cannot be read: {error}"))
    }

    fn send(
        &self,
        request: RequestBuilder,
        limit: Duration,
    ) -> reqwest::Result<(StatusCode, String)> {
        self.runtime.block_on(async {
            let response = request.timeout(limit).send().await?;
            Ok((response.status(), response.text().await?))
        })
    }
}
