//! Asks a server on this machine whether it is ready.

use std::path::Path;
use std::time::Duration;

use reqwest::Client;
use tokio::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(5);

pub struct HealthProbe {
    runtime: Runtime,
    client: Client,
    url: String,
}

impl HealthProbe {
    /// With a `socket`, the host in `url` is not used.
    pub fn new(url: String, socket: Option<&Path>) -> std::io::Result<Self> {
        super::http::install_crypto();
        // The server is the user's own, so no proxy knows it and nobody has signed its certificate.
        let mut builder = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .tls_danger_accept_invalid_certs(true)
            .timeout(PATIENCE);
        if let Some(socket) = socket {
            builder = builder.unix_socket(socket);
        }
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
            client: builder.build().map_err(std::io::Error::other)?,
            url,
        })
    }

    pub fn is_healthy(&self) -> bool {
        self.status().is_some_and(|status| status.is_success())
    }

    /// Whether any web server is there, ready or not.
    pub fn answers(&self) -> bool {
        self.status().is_some()
    }

    fn status(&self) -> Option<reqwest::StatusCode> {
        let response = self
            .runtime
            .block_on(async { self.client.get(&self.url).send().await });
        Some(response.ok()?.status())
    }
}
