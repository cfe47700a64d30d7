//! The probes of a running llama-server. One load serves any number of them.

use std::time::Duration;

use serde_json::Value;

use super::depth::GrowingChat;
use super::grading::is_garbage_in_any_language;
use super::speedometer::{SpeedError, Speedometer};
use super::{Breakdown, Observer, Question, Seen, ask};
use crate::base::error::Result;
use crate::base::process::Failure;
use crate::base::types::Step;
use crate::judge::Fault;
use crate::judge::speeds::{Speeds, medians};
use crate::server::PROGRAM;
use crate::server::client::{Health, ServerClient};
use crate::server::private::PrivateServer;
use crate::server::workload::Workload;

const DID_NOT_START: &str = "the server did not start";

pub struct Loaded {
    server: Server,
    speedometer: Speedometer,
}

enum Server {
    Private(Box<PrivateServer>),
    Service(Box<ServerClient>),
}

impl Loaded {
    fn new(server: Server) -> Self {
        Self {
            server,
            speedometer: Speedometer::default(),
        }
    }

    fn client(&self) -> &ServerClient {
        self.server.client()
    }
}

impl Server {
    fn client(&self) -> &ServerClient {
        match self {
            Self::Private(server) => &server.client,
            Self::Service(client) => client,
        }
    }
}

impl Observer<'_> {
    /// Puts the next questions and runs to the service, in place of a private server.
    pub fn attach(&mut self, service: ServerClient) {
        self.loaded = Some(Loaded::new(Server::Service(service.into())));
    }

    /// Moves what the service did to `seen.service`.
    /// If the service broke down, its results are dropped, since it runs under other limits than a private server.
    pub fn detach(&mut self) {
        self.loaded = None;
        let mut visit = std::mem::take(&mut self.seen.server);
        if visit.breakdown.is_none() {
            // Only a private server shows where the model lies, so use the remembered placement.
            visit.placement.clone_from(&self.seen.remembered.placement);
            self.seen.service = Some(visit);
        }
    }

    /// Waits until a private server is gone, so that its memory is free.
    pub fn unload(&mut self) -> Result<()> {
        self.rest();
        match self.loaded.take().map(|loaded| loaded.server) {
            Some(Server::Private(server)) => server.end(),
            Some(Server::Service(_)) | None => Ok(()),
        }
    }

    pub(super) fn load_and_keep(&mut self) -> Result<()> {
        let Some(loaded) = self.take_loaded()? else {
            return Ok(());
        };
        match loaded.client().context() {
            Ok(context) => {
                self.seen.server.context = Some(context);
                self.loaded = Some(loaded);
                Ok(())
            }
            Err(error) => self.note_breakdown(loaded, DID_NOT_START, error.to_failure()),
        }
    }

    pub(super) fn replay_the_request(&mut self, request: &Value) -> Result<()> {
        let Some(loaded) = self.take_loaded()? else {
            return Ok(());
        };
        self.show(Step::Ask, self.name_of(&loaded));
        match loaded.client().replay(request) {
            Ok(text) => {
                self.seen.server.is_its_reply_garbage = Some(is_garbage_in_any_language(&text));
                self.keep(loaded)
            }
            Err(error) => self.note_breakdown(
                loaded,
                "the server failed at your request",
                error.to_failure(),
            ),
        }
    }

    pub(super) fn ask(&mut self, question: Question, limit: Option<Duration>) -> Result<()> {
        let Some(loaded) = self.take_loaded()? else {
            return Ok(());
        };
        self.show(Step::Ask, self.name_of(&loaded));
        let client = loaded.client();
        match ask::ask(client, question, limit.unwrap_or(client.limit)) {
            Ok(answer) => {
                self.seen.server.answers.insert(question, answer);
                self.keep(loaded)
            }
            Err(error) => {
                let what = format!(
                    "the server failed at {} (\"{}\")",
                    question.kind,
                    question.text()
                );
                self.note_breakdown(loaded, &what, error.to_failure())
            }
        }
    }

    pub(super) fn go_deep(&mut self, wanted: u32) -> Result<()> {
        let Some(loaded) = self.take_loaded()? else {
            return Ok(());
        };
        self.rest();
        let what = format!("{} a chat of {wanted} tokens", self.name_of(&loaded));
        self.show(Step::Ask, what);
        let mut chat = GrowingChat::default();
        match chat.grow_to(loaded.client(), wanted) {
            Ok(()) => {
                self.seen.server.depth_reached = Some(chat.depth);
                self.keep(loaded)
            }
            Err(error) => {
                let what = format!(
                    "the server failed in a long chat, beyond {} tokens",
                    chat.depth
                );
                self.note_breakdown(loaded, &what, error.to_failure())
            }
        }
    }

    pub(super) fn measure_once_more(&mut self) -> Result<()> {
        let Some(mut loaded) = self.take_loaded()? else {
            return Ok(());
        };
        self.show(
            Step::Measure,
            format!("the speed of {}", self.name_of(&loaded)),
        );
        let client = loaded.server.client();
        match loaded.speedometer.run(client, &self.settings.speed) {
            Ok(run) => {
                let is_shared = matches!(loaded.server, Server::Service(_));
                if is_shared && client.health() >= Health::Busy {
                    self.seen.server.spoilt_runs += 1;
                } else {
                    self.seen.server.garbled_runs += usize::from(run.is_garbled);
                    self.seen.server.runs.push(run.speeds);
                }
                self.keep(loaded)
            }
            Err(error) => {
                self.note_breakdown(loaded, PROGRAM, Failure::own(error.to_string()))?;
                self.seen.server.breakdown =
                    self.seen.server.breakdown.take().map(|it| error.weigh(it));
                Ok(())
            }
        }
    }

    pub(super) fn lap_of_the_server(
        &self,
        workload: &Workload,
        repetitions: usize,
    ) -> Result<Seen<Speeds>> {
        let mut server = match self.load(workload)? {
            Ok(server) => server,
            Err(breakdown) => return Ok(Err(breakdown)),
        };
        server.keep_within_its_limit();
        let mut speedometer = Speedometer::default();
        let runs = (0..repetitions).map(|_| {
            Ok(speedometer
                .run(&server.client, &self.settings.speed)?
                .speeds)
        });
        match runs.collect::<Result<Vec<_>, SpeedError>>() {
            Ok(runs) => {
                server.end()?;
                Ok(Ok(medians(&runs)))
            }
            Err(error) => {
                let run = server.failure_to_answer(Failure::own(error.to_string()))?;
                Ok(Err(error.weigh(self.breakdown(PROGRAM, &run))))
            }
        }
    }

    fn load(&self, workload: &Workload) -> Result<Seen<PrivateServer>> {
        let limit = self.settings.time_limit;
        let started = PrivateServer::start(&self.subject.build, &self.runtime()?, workload, limit)?;
        Ok(started.map_err(|run| self.breakdown(DID_NOT_START, &run)))
    }

    /// Takes the loaded server, or starts one. If the model does not load, notes the breakdown and returns `None`.
    fn take_loaded(&mut self) -> Result<Option<Loaded>> {
        if self.loaded.is_some() {
            return Ok(self.loaded.take());
        }
        self.show(Step::Load, format!("the model with {}", self.subject.name));
        match self.load(&self.subject.workload)? {
            Ok(server) => Ok(Some(Loaded::new(Server::Private(server.into())))),
            Err(breakdown) => {
                self.seen.server.breakdown = Some(breakdown);
                Ok(None)
            }
        }
    }

    /// Keeps the server for the next probe. It has answered by now, so its log fully shows where the model lies.
    fn keep(&mut self, loaded: Loaded) -> Result<()> {
        if let Server::Private(server) = &loaded.server {
            let visit = &mut self.seen.server;
            if visit.placement.is_none() {
                visit.placement = server.placement()?;
            }
            if visit.refuses_strangers.is_none() {
                visit.refuses_strangers = server.client.refuses_strangers();
            }
        }
        self.loaded = Some(loaded);
        Ok(())
    }

    fn note_breakdown(&mut self, loaded: Loaded, what: &str, complaint: Failure) -> Result<()> {
        let breakdown = match loaded.server {
            Server::Private(server) => self.breakdown(what, &server.failure_to_answer(complaint)?),
            Server::Service(_) => Breakdown::new(Fault::Unclear, complaint.to_string()),
        };
        self.seen.server.breakdown = Some(breakdown);
        Ok(())
    }

    fn name_of(&self, loaded: &Loaded) -> String {
        match loaded.server {
            Server::Private(_) => self.subject.name.clone(),
            Server::Service(_) => "the running server".to_owned(),
        }
    }
}
