//! Looks at one service, as cheaply as will do. It changes no server.
//!
//! An idle server costs one `/health`. Its slots are asked for only after it has logged something, since that question
//! fills the log and keeps a server awake. systemd is asked only once the process is gone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::day_of;
use crate::base::process::family;
use crate::base::store::{read_note, write_atomically};
use crate::base::types::BuildId;
use crate::deploy::systemd::{ActiveState, Ending};
use crate::deploy::vitals::{Vitals, now};
use crate::deploy::{START_MARK, Server, build_run_by};
use crate::history::ServiceRecord;
use crate::server::client::{Health, ServerClient};
use crate::server::pulse::{Stall, StallKind};
use crate::server::serving_log::{
    LEVEL_OF_PROMPTS, LEVEL_OF_REQUESTS, LogEvent, split_off_the_port, starts_a_message,
};

/// Reading the log starts a program, so it is done no more often than this, unless `stuck_after` is shorter.
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// How many idle looks in a row end the polling of the slots. One is too few, since a request may begin just after it.
const IDLE_LOOKS: u8 = 2;
/// How long to wait for the server to log the watch's own request, which it does just after answering.
const TIME_TO_LOG: Duration = Duration::from_millis(50);

pub enum Trouble {
    Stuck(Stall),
    LostDevice,
    /// The ending is `None` if systemd has already started the next process.
    Crashed(Option<Ending>),
    /// A router's model with this name has crashed. The router loads it again by itself.
    ModelCrashed(String),
}

pub enum Sighting {
    /// The `Run` is the process that had the trouble, if the watch knows it.
    Trouble(Trouble, Option<Run>),
    /// systemd has started a process by itself, perhaps on a machine that has changed.
    Started(Run),
    /// The wait after an incident is over.
    RestartIsDue(Run),
}

/// One process of a server.
#[derive(Clone)]
pub struct Run {
    pub process: PathBuf,
    pub build: Option<BuildId>,
    start: Option<String>,
    /// How often systemd had restarted the unit before.
    restarts: u32,
}

impl Run {
    pub fn goes_on(&self) -> bool {
        self.start.is_some() && family::start_time(&self.process) == self.start
    }
}

pub struct Watcher {
    pub server: Server,
    client: ServerClient,
    run: Option<Run>,
    /// Whether somebody has stopped the server directly through systemd.
    is_stopped: bool,
    bytes_logged: Option<u64>,
    ticks_used: u64,
    /// When the server last showed activity that the watch had not caused.
    stirred_at: Duration,
    looks_left: u8,
    has_unread_lines: bool,
    log_read_at: Duration,
}

impl Watcher {
    pub fn new(server: Server) -> Result<Self> {
        Ok(Self {
            client: server.client()?,
            server,
            run: None,
            is_stopped: false,
            bytes_logged: None,
            ticks_used: 0,
            stirred_at: Duration::ZERO,
            looks_left: IDLE_LOOKS,
            has_unread_lines: true,
            log_read_at: Duration::ZERO,
        })
    }

    pub fn look(&mut self, cx: &Context) -> Result<Option<Sighting>> {
        let Some(run) = self.run.clone().filter(Run::goes_on) else {
            if self.is_stopped && self.client.glance() == Health::Down {
                return Ok(None);
            }
            return self.ask_systemd(cx);
        };
        if self.may_be_at_work(&run.process) {
            self.look_at_the_slots(cx, &run.process);
        }
        let mut vitals = self.server.vitals(cx, &run.process);
        if !vitals.has_a_stint && self.server.claim_the_stint(cx, &run.process) {
            return Ok(Some(Sighting::Started(run)));
        }
        let interval = LOG_INTERVAL.min(cx.config.service.stuck_after());
        let is_time_to_read = self.has_unread_lines && now() >= self.log_read_at + interval;
        // The log may show progress that the slots do not.
        let stall = self.server.stall(cx, &run.process, &vitals);
        let new_stall = stall.filter(|_| vitals.restart_at.is_none());
        if let Some(stall) = &new_stall {
            self.count_unreadable_lines_as_progress(cx, &run.process, stall);
        }
        if is_time_to_read || new_stall.is_some() {
            if let Some(model) = self.read_the_log(cx, &run.process) {
                return Ok(Some(Sighting::Trouble(
                    Trouble::ModelCrashed(model),
                    Some(run),
                )));
            }
            vitals = self.server.vitals(cx, &run.process);
        }
        Ok(self.judge(cx, run, &vitals))
    }

    /// If the log cannot be read, recent writes to it count as progress. An older server answers no request during a
    /// long prompt, but logs each batch.
    fn count_unreadable_lines_as_progress(&self, cx: &Context, process: &Path, stall: &Stall) {
        let has_logged_lately = now() < self.stirred_at + stall.length / 2;
        if stall.kind == StallKind::Silence
            && has_logged_lately
            && !self.server.has_a_readable_log()
        {
            self.server.update_vitals(cx, process, |vitals| {
                vitals.pulse.note_progress(&stall.model, self.stirred_at);
            });
        }
    }

    fn judge(&self, cx: &Context, run: Run, vitals: &Vitals) -> Option<Sighting> {
        let trouble = if vitals.has_lost_its_device {
            Some(Trouble::LostDevice)
        } else {
            self.server
                .stall(cx, &run.process, vitals)
                .map(Trouble::Stuck)
        };
        match (trouble, vitals.restart_at) {
            (Some(trouble), None) => Some(Sighting::Trouble(trouble, Some(run))),
            (Some(_), Some(time)) => (now() >= time).then_some(Sighting::RestartIsDue(run)),
            (None, Some(_)) => {
                // The server has recovered by itself, so cancel the restart.
                self.server
                    .update_vitals(cx, &run.process, |vitals| vitals.restart_at = None);
                None
            }
            (None, None) => None,
        }
    }

    fn ask_systemd(&mut self, cx: &Context) -> Result<Option<Sighting>> {
        let unit = self.server.unit_state(&cx.host)?;
        self.is_stopped = matches!(unit.active, ActiveState::Inactive | ActiveState::Failed);
        let ended = self.run.take();
        if let Some(crash) = unit.crash {
            // The watch starts afresh after each incident, and must not take the same crash for another.
            let path = cx.store.last_crash_path(&self.server.name);
            if read_note(&path) == Some(crash.pid) {
                return Ok(None);
            }
            write_atomically(&path, crash.pid.to_string())?;
            return Ok(Some(Sighting::Trouble(
                Trouble::Crashed(Some(crash.ending)),
                ended,
            )));
        }
        if ended
            .as_ref()
            .is_some_and(|run| unit.restarts > run.restarts)
        {
            return Ok(Some(Sighting::Trouble(Trouble::Crashed(None), ended)));
        }
        if unit.active == ActiveState::Active
            && let Some(process) = unit.process
        {
            self.looks_left = IDLE_LOOKS;
            self.run = Some(Run {
                build: build_run_by(&process),
                start: family::start_time(&process),
                restarts: unit.restarts,
                process,
            });
        }
        Ok(None)
    }

    fn may_be_at_work(&mut self, process: &Path) -> bool {
        let logged = family::bytes_written(process);
        let mut has_stirred = logged != self.bytes_logged;
        if logged.is_none() || self.server.workload.log_level() < LEVEL_OF_REQUESTS {
            // The log does not show requests, so go by CPU time. Answering the watch takes less than one tick.
            let ticks = family::ticks_used(process);
            has_stirred |= ticks > std::mem::replace(&mut self.ticks_used, ticks) + 1;
        }
        if has_stirred {
            self.stirred_at = now();
            self.has_unread_lines = true;
            self.looks_left = IDLE_LOOKS;
        }
        self.looks_left > 0 || self.client.glance() == Health::Unresponsive
    }

    fn look_at_the_slots(&mut self, cx: &Context, process: &Path) {
        let looks = self.client.looks();
        self.server.note_looks(cx, process, &looks);
        if looks
            .iter()
            .any(|look| look.health >= Health::Busy || look.is_loading)
        {
            self.looks_left = IDLE_LOOKS;
        } else {
            self.looks_left = self.looks_left.saturating_sub(1);
        }
        std::thread::sleep(TIME_TO_LOG);
        self.bytes_logged = family::bytes_written(process);
    }

    /// Takes in the lines that are new. Gives a router's model that has crashed, if there is one.
    fn read_the_log(&mut self, cx: &Context, process: &Path) -> Option<String> {
        let read_before = std::mem::replace(&mut self.log_read_at, now());
        self.has_unread_lines = false;
        let events = self.new_events(cx);
        let mut crashed = None;
        let vitals = self.server.update_vitals(cx, process, |vitals| {
            let are_the_gates = vitals.asked_by_gates_until > Some(read_before);
            for (model, event) in &events {
                match event {
                    LogEvent::LostDevice => vitals.has_lost_its_device = true,
                    LogEvent::ModelCrashed(name) => {
                        // The router starts that model afresh.
                        vitals.has_lost_its_device = false;
                        crashed = Some(name.clone());
                    }
                    LogEvent::Request(_) if are_the_gates => {}
                    LogEvent::Request(_) => vitals.pulse.note_request(model, now()),
                    _ => vitals.pulse.note_progress(model, now()),
                }
            }
        });
        if !events.is_empty() && vitals.asked_by_gates_until <= Some(read_before) {
            let today = day_of(Timestamp::now());
            // A full disk must not end the watch.
            let _ = ServiceRecord::update(&cx.store, &self.server.name, |record| {
                for (model, event) in &events {
                    record.requests.note(model, event, today);
                }
            });
        }
        crashed
    }

    /// Each event of the present process, with its model's name.
    fn new_events(&self, cx: &Context) -> Vec<(String, LogEvent)> {
        let routed = self.client.routed_models();
        let names: BTreeMap<_, _> = routed.iter().map(|it| (it.port(), &it.name)).collect();
        let cursor = cx.store.log_cursor_path(&self.server.name);
        let from_the_cursor = format!("--cursor-file={}", cursor.display());
        let mut options = vec![from_the_cursor.as_str()];
        if !cursor.exists() {
            options.push("--lines=1000");
        }
        let holds_prompts = self.server.workload.log_level() >= LEVEL_OF_PROMPTS;
        let mut events = Vec::new();
        self.server.read_log(&options, |line| {
            let (port, text) = split_off_the_port(line);
            if line == START_MARK {
                events.clear();
            } else if let Some(event) = LogEvent::in_line(text)
                && (!holds_prompts || starts_a_message(text))
            {
                let name = names.get(&port).filter(|_| port.is_some());
                events.push((name.map(ToString::to_string).unwrap_or_default(), event));
            }
        });
        events
    }
}
