//! Measures speed as a user meets it: starts llama-server on loopback, and has it read and write real text.

use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::bench::{Speeds, Test};
use super::{FailedRun, PROSE};
use crate::fetch::LocalServer;
use crate::process::{Failure, Started};
use crate::runtime::Runtime;
use crate::workload::ServerArgs;

pub const PROGRAM: &str = "llama-server";
const PROMPT: usize = 2048;
const GENERATED: usize = 128;
/// Unless told otherwise, the prompt comes after half of the context, but after no more tokens than this.
const DEEPEST: usize = 8192;

/// These say who may reach the server, and where it logs. They have no bearing on its speed.
const ACCESS: [&str; 9] = [
    "--host",
    "--port",
    "--api-prefix",
    "--api-key",
    "--api-key-file",
    "--ssl-key-file",
    "--ssl-cert-file",
    "--log-file",
    "--log-disable",
];
const ACCESS_VARIABLES: [&str; 5] = [
    "LLAMA_API_KEY",
    "LLAMA_ARG_API_KEY_FILE",
    "LLAMA_ARG_API_PREFIX",
    "LLAMA_ARG_SSL_KEY_FILE",
    "LLAMA_ARG_SSL_CERT_FILE",
];

pub struct PrivateServer {
    program: PathBuf,
    runtime: Runtime,
    arguments: Vec<String>,
    depths: Option<Vec<u32>>,
}

impl PrivateServer {
    pub fn new(
        program: PathBuf,
        runtime: Runtime,
        model: &Path,
        mut arguments: ServerArgs,
        depths: Option<Vec<u32>>,
    ) -> Self {
        for flag in ACCESS {
            arguments.remove(flag);
        }
        arguments.set("-m", &model.to_string_lossy());
        Self {
            program,
            runtime,
            arguments: arguments.words(),
            depths,
        }
    }

    pub fn run(&self, limit: Duration) -> io::Result<Result<Speeds, FailedRun>> {
        let port = TcpListener::bind("127.0.0.1:0")?
            .local_addr()?
            .port()
            .to_string();
        let api = LocalServer::at(format!("http://127.0.0.1:{port}"), None, None)?;
        let job = self
            .runtime
            .job(&self.program, limit)
            .without_env(&ACCESS_VARIABLES);
        let mut server = job
            .args(&self.arguments)
            .args(["--host", "127.0.0.1", "--port", &port])
            .start()?;

        while server.goes_on()? && !api.is_healthy() {}
        let client = ServerClient {
            api: &api,
            server: &server,
        };
        let complaint = match client.measure(self.depths.as_deref()) {
            Ok(speeds) => return server.end().map(|_| Ok(speeds)),
            Err(complaint) => complaint,
        };

        // A server that has crashed, or has run out of time, tells more than the request that it did not answer.
        std::thread::sleep(Duration::from_millis(200));
        let is_well = server.goes_on()?;
        let finished = server.end()?;
        let failure = match finished.success() {
            Err(failure) if !is_well => failure,
            _ => Failure::own(complaint),
        };
        Ok(Err(FailedRun {
            failure,
            log: finished.output(),
        }))
    }
}

#[derive(Deserialize)]
struct Timings {
    prompt_per_second: Option<f64>,
    predicted_per_second: Option<f64>,
}

/// The requests to one server. Each error says in words what went wrong.
struct ServerClient<'a> {
    api: &'a LocalServer,
    server: &'a Started,
}

impl ServerClient<'_> {
    fn measure(&self, depths: Option<&[u32]>) -> Result<Speeds, String> {
        let context: usize = self.ask("/props", None, "/default_generation_settings/n_ctx")?;
        let text: Vec<u32> = self.ask("/tokenize", Some(json!({ "content": PROSE })), "/tokens")?;
        let generated = GENERATED.min(context / 8);
        let prompt = PROMPT.min(context / 4);
        let own_depth = [DEEPEST.min(context / 2) as u32];

        // The first request pays for things that no later one does.
        self.complete(text.iter().rev().take(prompt.min(64)), 4)?;
        let mut speeds = Speeds::new();
        for (round, &n_depth) in depths.unwrap_or(&own_depth).iter().enumerate() {
            let depth = n_depth as usize;
            if depth + prompt + generated >= context {
                return Err(format!(
                    "its context of {context} tokens has no room for a depth of {depth}"
                ));
            }
            // Each depth starts at another word, so that nothing of an earlier one is reused.
            let tokens = text.iter().cycle().skip(round);
            if depth > 0 {
                self.complete(tokens.clone().take(depth), 1)?;
            }
            let timings = self.complete(tokens.take(depth + prompt), generated)?;
            let speed = |figure: Option<f64>| {
                figure
                    .filter(|speed| *speed > 0.0)
                    .ok_or("it reported no speed")
            };
            speeds.push((
                Test {
                    n_gen: 0,
                    n_depth,
                    n_prompt: prompt as u32,
                },
                speed(timings.prompt_per_second)?,
            ));
            speeds.push((
                Test {
                    n_gen: generated as u32,
                    n_depth,
                    n_prompt: 0,
                },
                speed(timings.predicted_per_second)?,
            ));
        }
        Ok(speeds)
    }

    /// The sampling stays the server's own, since it decides how much of a draft is kept.
    fn complete<'a>(
        &self,
        prompt: impl Iterator<Item = &'a u32>,
        length: usize,
    ) -> Result<Timings, String> {
        let prompt: Vec<_> = prompt.collect();
        let request = json!({ "prompt": prompt, "n_predict": length, "ignore_eos": true, "cache_prompt": true });
        self.ask("/completion", Some(request), "/timings")
    }

    /// Gives the part of the answer that `pointer` leads to.
    fn ask<T: serde::de::DeserializeOwned>(
        &self,
        path: &str,
        body: Option<Value>,
        pointer: &str,
    ) -> Result<T, String> {
        let answer: Value = self
            .api
            .ask(path, body.as_ref(), self.server.time_left())
            .map_err(|error| error.to_string())?;
        let part = answer
            .pointer(pointer)
            .and_then(|part| T::deserialize(part).ok());
        part.ok_or_else(|| format!("its answer to {path} has no {pointer}"))
    }
}
