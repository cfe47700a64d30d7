//! Where a service's server listens.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::fetch::LocalServer;
use crate::measure::model_args::ModelArgs;
use crate::types::Service;

const LOOPBACK: &str = "127.0.0.1";
const DEFAULT_PORT: &str = "8080";

pub struct Address {
    host: String,
    port: String,
    prefix: String,
    has_tls: bool,
    folder: PathBuf,
}

impl Address {
    /// llama-server takes each of these from a flag, or else from a variable in `env`.
    pub fn of(service: &Service, env: &BTreeMap<String, String>) -> Self {
        let arguments = ModelArgs::parse(&service.args);
        let setting = |flag, variable: &str| {
            arguments
                .value(flag)
                .or(env.get(variable).map(String::as_str))
        };
        Self {
            host: setting(&["--host"], "LLAMA_ARG_HOST")
                .unwrap_or(LOOPBACK)
                .to_owned(),
            port: setting(&["--port"], "LLAMA_ARG_PORT")
                .unwrap_or(DEFAULT_PORT)
                .to_owned(),
            prefix: setting(&["--api-prefix"], "LLAMA_ARG_API_PREFIX")
                .unwrap_or_default()
                .to_owned(),
            has_tls: setting(&["--ssl-key-file"], "LLAMA_ARG_SSL_KEY_FILE").is_some(),
            folder: service.folder.clone(),
        }
    }

    /// The flags that say this address and that `given` lacks, so that it does not depend on llama.cpp's defaults.
    pub fn flags_besides(&self, given: &[String]) -> Vec<String> {
        let mut flags = Vec::new();
        for (flag, value) in [("--host", &self.host), ("--port", &self.port)] {
            if !given.iter().any(|word| word == flag) {
                flags.extend([flag.to_owned(), value.clone()]);
            }
        }
        flags
    }

    pub fn probe(&self) -> std::io::Result<LocalServer> {
        LocalServer::at(self.url(), self.socket().as_deref())
    }

    fn socket(&self) -> Option<PathBuf> {
        self.host
            .ends_with(".sock")
            .then(|| self.folder.join(&self.host))
    }

    fn url(&self) -> String {
        let host = match self.host.as_str() {
            // A server that listens everywhere is nearest at loopback.
            "0.0.0.0" => LOOPBACK.to_owned(),
            "::" => "[::1]".to_owned(),
            _ if self.socket().is_some() => LOOPBACK.to_owned(),
            host if host.contains(':') => format!("[{host}]"),
            host => host.to_owned(),
        };
        let scheme = if self.has_tls { "https" } else { "http" };
        format!("{scheme}://{host}:{}{}", self.port, self.prefix)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.socket() {
            Some(socket) => socket.display().fmt(f),
            None => self.url().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_to_open_follows_the_servers_flags_and_variables() {
        let env = BTreeMap::from([("LLAMA_ARG_PORT".to_owned(), "9000".to_owned())]);
        for (flags, expected) in [
            ("-c 4096", "http://127.0.0.1:9000"),
            ("--host 0.0.0.0 --port 1", "http://127.0.0.1:1"),
            (
                "--host fd00::2 --api-prefix /llama",
                "http://[fd00::2]:9000/llama",
            ),
            ("--ssl-key-file key", "https://127.0.0.1:9000"),
            ("--host llama.sock", "/srv/llama.sock"),
        ] {
            let args = flags.split(' ').map(str::to_owned).collect();
            let service = Service {
                variant: None,
                model: "m.gguf".into(),
                args,
                folder: "/srv".into(),
            };
            assert_eq!(Address::of(&service, &env).to_string(), expected);
        }
    }
}
