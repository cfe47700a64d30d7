//! Where a server listens.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::Workload;

pub(super) const LOOPBACK: &str = "127.0.0.1";
pub(super) const DEFAULT_PORT: &str = "8080";

pub struct Address {
    /// The value of `--host`, which may be a list with commas.
    hosts: String,
    port: String,
    prefix: String,
    has_tls: bool,
    folder: PathBuf,
}

/// One of the places in `--host`.
enum Listener<'a> {
    Loopback(&'a str),
    /// Every address that the machine has.
    Everywhere(IpAddr),
    Network(&'a str),
    Socket(&'a Path),
}

impl<'a> Listener<'a> {
    fn parse(host: &'a str) -> Self {
        match host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => Self::Loopback(host),
            Ok(ip) if ip.is_unspecified() => Self::Everywhere(ip),
            _ if host == "localhost" => Self::Loopback(host),
            _ if host.ends_with(".sock") => Self::Socket(host.as_ref()),
            _ => Self::Network(host),
        }
    }

    /// The host by which this machine reaches the listener. `None` for a socket.
    fn nearest_host(&self) -> Option<&'a str> {
        match self {
            Self::Loopback(host) | Self::Network(host) => Some(host),
            Self::Everywhere(IpAddr::V4(_)) => Some(LOOPBACK),
            Self::Everywhere(IpAddr::V6(_)) => Some("::1"),
            Self::Socket(_) => None,
        }
    }
}

impl Address {
    pub fn of(workload: &Workload) -> Self {
        let value = |flag, default: &str| workload.value(flag).unwrap_or(default).to_owned();
        Self {
            hosts: value("--host", LOOPBACK),
            port: value("--port", DEFAULT_PORT),
            prefix: value("--api-prefix", ""),
            has_tls: workload.value("--ssl-key-file").is_some(),
            folder: workload.folder.clone(),
        }
    }

    /// The flags that state this address explicitly, so that it does not depend on llama.cpp's defaults.
    pub fn flags(&self) -> [(&'static str, &str); 2] {
        [("--host", &self.hosts), ("--port", &self.port)]
    }

    fn listeners(&self) -> impl Iterator<Item = Listener<'_>> {
        self.hosts.split(',').map(str::trim).map(Listener::parse)
    }

    pub fn sockets(&self) -> Vec<PathBuf> {
        let mut sockets = Vec::new();
        for listener in self.listeners() {
            if let Listener::Socket(path) = listener {
                sockets.push(self.folder.join(path));
            }
        }
        sockets
    }

    /// Whether other machines can reach it.
    pub fn is_public(&self) -> bool {
        self.listeners()
            .any(|listener| matches!(listener, Listener::Everywhere(_) | Listener::Network(_)))
    }

    /// The socket to talk through, where the server listens on no port.
    pub fn only_socket(&self) -> Option<PathBuf> {
        if self.local_host().is_some() {
            return None;
        }
        self.sockets().into_iter().next()
    }

    fn local_host(&self) -> Option<&str> {
        let mut listeners: Vec<_> = self.listeners().collect();
        listeners.sort_by_key(|listener| matches!(listener, Listener::Network(_)));
        listeners.iter().find_map(Listener::nearest_host)
    }

    /// The address for programs on this machine. Through a socket, its host and port are not used.
    pub fn local_url(&self) -> String {
        self.url(self.local_host().unwrap_or(LOOPBACK))
    }

    /// The base address of OpenAI's API. `None` for a server that listens only on a socket.
    pub fn api_url(&self) -> Option<String> {
        match self.only_socket() {
            Some(_) => None,
            None => Some(format!("{}/v1", self.local_url())),
        }
    }

    /// The address for other machines. `own_host` gives this machine's name or IP address on the network.
    pub fn public_url(&self, own_host: impl Fn() -> String) -> Option<String> {
        let host = self.listeners().find_map(|listener| match listener {
            Listener::Network(host) => Some(host.to_owned()),
            Listener::Everywhere(_) => Some(own_host()),
            Listener::Loopback(_) | Listener::Socket(_) => None,
        })?;
        Some(self.url(&host))
    }

    fn url(&self, host: &str) -> String {
        let scheme = if self.has_tls { "https" } else { "http" };
        let Self { port, prefix, .. } = self;
        if host.contains(':') {
            return format!("{scheme}://[{host}]:{port}{prefix}");
        }
        format!("{scheme}://{host}:{port}{prefix}")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.only_socket() {
            Some(socket) => socket.display().fmt(f),
            None => self.local_url().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::base::flags::args::tests::typed;

    fn address(flags: &str) -> Address {
        let env = BTreeMap::from([("LLAMA_ARG_PORT".to_owned(), "9000".to_owned())]);
        Address::of(&Workload::new(None, &typed(flags), &env, "/srv".as_ref()))
    }

    #[test]
    fn the_address_to_open_follows_the_servers_flags_and_variables() {
        for (flags, expected) in [
            ("-c 4096", "http://127.0.0.1:9000"),
            ("--host 0.0.0.0 --port 1", "http://127.0.0.1:1"),
            ("--host fd00::2 --api_prefix /x", "http://[fd00::2]:9000/x"),
            ("--ssl-key-file key", "https://127.0.0.1:9000"),
            ("--host llama.sock", "/srv/llama.sock"),
            ("--host a.sock,nas,::1", "http://[::1]:9000"),
        ] {
            assert_eq!(address(flags).to_string(), expected);
        }
    }

    #[test]
    fn other_machines_get_an_address_only_where_they_reach_the_server() {
        for (hosts, expected) in [
            ("localhost,::1,127.0.0.2,a.sock", None),
            ("127.0.0.1,nas", Some("http://nas:9000")),
            ("::", Some("http://desk:9000")),
        ] {
            let address = address(&format!("--host {hosts}"));
            let url = address.public_url(|| "desk".into());
            assert_eq!(url.as_deref(), expected);
            assert_eq!(address.is_public(), expected.is_some());
        }
    }
}
