//! Starts a build's llama-server with the user's own flags, at an address and with a key that only rocbake knows.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use super::PROGRAM;
use super::client::ServerClient;
use super::placement::{LoadLog, Placement};
use super::router::RoutedModel;
use super::workload::{TOOL_FLAGS, Workload, random_key};
use crate::base::error::Result;
use crate::base::flags::{self, ServerArgs};
use crate::base::process::{FailedRun, Failure, Started};
use crate::base::store::Build;
use crate::base::types::Check;
use crate::build::runtime::Runtime;

/// These say who may reach the server, and how it logs. They have no bearing on its answers or its speed.
const ACCESS_AND_LOG: [&str; 13] = [
    "--host",
    "--port",
    "--api-prefix",
    "--api-key-file",
    "--ssl-key-file",
    "--ssl-cert-file",
    "--sleep-idle-seconds",
    "--log-file",
    "--log-disable",
    "--log-jsonl",
    "--log-prompts-dir",
    "--verbose",
    "--verbosity",
];

const TIME_TO_READ_FLAGS: Duration = Duration::from_secs(60);
/// The server logs this if another program took the port after rocbake chose it.
const SIGN_OF_A_TAKEN_PORT: &str = "couldn't bind HTTP server socket";
const MOST_PORTS: usize = 3;

/// Dropping a private server ends its process.
pub struct PrivateServer {
    process: Started,
    pub client: ServerClient,
}

impl PrivateServer {
    /// Waits until the model is loaded. `limit` holds for the load, and then for each request.
    pub fn start(
        build: &Build,
        runtime: &Runtime,
        workload: &Workload,
        limit: Duration,
    ) -> Result<Result<Self, FailedRun>> {
        let mut ports = 1;
        loop {
            let mut server = Self::launch(build, runtime, workload, limit)?;
            if server.load()? {
                return Ok(Ok(server));
            }
            let run = server.failure_to_load()?;
            if ports == MOST_PORTS || !run.log.contains(SIGN_OF_A_TAKEN_PORT) {
                return Ok(Err(run));
            }
            ports += 1;
        }
    }

    fn launch(
        build: &Build,
        runtime: &Runtime,
        workload: &Workload,
        limit: Duration,
    ) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let key = random_key()?;
        let variables: Vec<_> = left_out().filter_map(flags::variable).collect();
        let process = runtime
            .job(&build.bin().join(PROGRAM), limit)
            .without_env(&variables)
            .env("LLAMA_API_KEY", &key)
            .args(arguments(workload).words())
            .args(["--host", "127.0.0.1", "--port", &port.to_string()])
            // Level 4 logs where the model lies.
            // Old and new servers read different variables, and ignore the other one.
            .env("LLAMA_ARG_LOG_VERBOSITY", "4")
            .env("LLAMA_LOG_VERBOSITY", "4")
            .start()?;
        let url = format!("http://127.0.0.1:{port}");
        let client = ServerClient::new(url, None, Some(key))?.for_workload(workload, limit);
        Ok(Self { process, client })
    }

    /// Lets no request last beyond the time limit, counted from the launch.
    pub fn keep_within_its_limit(&mut self) {
        self.client.deadline = Some(Instant::now() + self.process.time_left());
    }

    /// Waits until the model is loaded, and says whether it is.
    fn load(&mut self) -> Result<bool> {
        while self.process.goes_on()? {
            if self.client.is_healthy() {
                return Ok(self.client.load_model(self.process.time_left()));
            }
        }
        Ok(false)
    }

    pub fn placement(&self) -> Result<Option<Placement>> {
        let port = self
            .client
            .routed_model()
            .as_ref()
            .and_then(RoutedModel::port);
        let mut log = LoadLog::default();
        for line in self.process.first_output()?.lines() {
            log.read(line);
        }
        Ok(log.placement(port))
    }

    /// Waits until the process is gone, so that its memory is free.
    pub fn end(self) -> Result<()> {
        self.process.end()?;
        Ok(())
    }

    /// Ends a server that did not load its model.
    fn failure_to_load(self) -> Result<FailedRun> {
        if let Some(name) = self.client.model.clone()
            && self.client.is_healthy()
        {
            return self.failure_to_answer(Failure::own(format!("the router did not load {name}")));
        }
        let finished = self.process.end()?;
        let failure = finished.success().err();
        Ok(FailedRun {
            failure: failure.unwrap_or_else(|| Failure::own("it ended before it was ready")),
            log: finished.output(),
        })
    }

    /// Ends a server that did not answer. If it has crashed, the crash is reported in place of the failed request.
    pub fn failure_to_answer(mut self, complaint: Failure) -> Result<FailedRun> {
        std::thread::sleep(Duration::from_millis(200));
        self.process.goes_on()?;
        let finished = self.process.end()?;
        let failure = match finished.success() {
            Err(crash) if finished.status.is_some() => crash,
            _ => complaint,
        };
        Ok(FailedRun {
            failure,
            log: finished.output(),
        })
    }
}

/// Briefly starts a router, without loading a model, and returns its list of models.
pub fn list_models(
    build: &Build,
    runtime: &Runtime,
    router: &Workload,
) -> Result<Result<Vec<RoutedModel>, Failure>> {
    let limit = Check::default().time_limit();
    let server = match PrivateServer::start(build, runtime, router, limit)? {
        Ok(server) => server,
        Err(run) => return Ok(Err(run.failure)),
    };
    let listed = server.client.routed_models();
    server.end()?;
    Ok(Ok(listed))
}

/// Checks that the server accepts its flags. `--version` makes it exit before it loads or opens anything.
pub fn read_flags(
    build: &Build,
    runtime: &Runtime,
    workload: &Workload,
) -> Result<Result<(), Failure>> {
    let mut arguments = arguments(workload);
    // A machine that `--rpc` names serves one client at a time, and the service is that client.
    let unread = ["--model", "--rpc", "--device", "--override-tensor"];
    for flag in unread {
        arguments.remove(flag);
    }
    let variables = Vec::from_iter(left_out().chain(unread).filter_map(flags::variable));
    let job = runtime.job(&build.bin().join(PROGRAM), TIME_TO_READ_FLAGS);
    let job = job.without_env(&variables).args(arguments.words());
    Ok(job.arg("--version").run()?.success())
}

/// The flags that a private server does not get. They include the tools, since a question could make it run them.
pub fn left_out() -> impl Iterator<Item = &'static str> {
    ACCESS_AND_LOG.into_iter().chain(TOOL_FLAGS)
}

fn arguments(workload: &Workload) -> ServerArgs {
    let mut arguments = workload.command_args();
    for flag in left_out() {
        arguments.remove(flag);
    }
    // `args` may also hold what only llama-perplexity or llama-bench takes. The server has no `-p`.
    arguments.remove("--chunks");
    if arguments.has("-p") {
        for flag in ["-p", "-n", "-r", "-d"] {
            arguments.remove(flag);
        }
    }
    arguments
}
