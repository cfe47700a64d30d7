//! Makes an incident from a `Trouble` and the end of the server's log.

use jiff::Timestamp;
use rustix::process::Signal;

use super::watcher::Trouble;
use crate::base::context::Context;
use crate::base::error::Blame;
use crate::base::host::Distro;
use crate::base::types::BuildId;
use crate::deploy::systemd::{Ending, signal_in_words};
use crate::deploy::{START_MARK, Server};
use crate::diagnose::{self, Diagnosis};
use crate::history::{Incident, IncidentKind};
use crate::server::pulse::StallKind;
use crate::server::serving_log::{self, LEVEL_OF_PROMPTS, LogEvent, split_off_the_port};

const LINES_TO_READ: &str = "--lines=1000";
const LINES_TO_KEEP: usize = 30;
/// The signals that a program raises when it crashes. Any other signal comes from outside.
const OWN_SIGNALS: [Signal; 6] = [
    Signal::ABORT,
    Signal::SEGV,
    Signal::BUS,
    Signal::ILL,
    Signal::FPE,
    Signal::TRAP,
];

/// The log from the last request on, or from the last start.
#[derive(Clone, Default)]
struct LogEnd {
    lines: Vec<String>,
    /// The size of that request's prompt, unless the request came to its end.
    depth: Option<u32>,
    /// Whether the log shows a start, and no request after it.
    has_only_started: bool,
}

pub fn incident(cx: &Context, server: &Server, build: BuildId, trouble: &Trouble) -> Incident {
    let end = LogEnd::of(server, trouble);
    let text = end.lines.join("\n");
    let diagnosis = diagnose::explain(text.as_bytes(), &Distro::of(&cx.host)).unwrap_or_default();
    let (kind, model, depth) = match trouble {
        Trouble::Stuck(stall) => {
            let depth = stall.depth.and_then(|depth| u32::try_from(depth).ok());
            (
                IncidentKind::Stuck,
                stall.model.as_str(),
                depth.max(end.depth),
            )
        }
        Trouble::LostDevice => (IncidentKind::LostDevice, "", end.depth),
        Trouble::Crashed(_) => (IncidentKind::Crash, "", end.depth),
        Trouble::ModelCrashed(model) => (IncidentKind::Crash, model.as_str(), end.depth),
    };
    let mut log = Vec::new();
    let mut cause = None;
    if server.workload.log_level() < LEVEL_OF_PROMPTS {
        log.extend(
            end.lines
                .iter()
                .filter_map(|line| serving_log::fit_to_keep(line)),
        );
        log.drain(..log.len().saturating_sub(LINES_TO_KEEP));
        cause.clone_from(&diagnosis.cause_of_failure);
    }
    let mut subject = format!("The server {}", server.name);
    if !model.is_empty() {
        subject = format!("The model {model} of the server {}", server.name);
    }
    let mut detail = format!("{subject} {}", what_happened(trouble, &end));
    if let Some(depth) = depth {
        detail += &format!(", at a request of {depth} tokens");
    }
    Incident {
        time: Timestamp::now(),
        service: server.name.clone(),
        kind,
        build,
        detail: detail + ".",
        model: (!model.is_empty()).then(|| model.to_owned()),
        depth,
        diagnosis: cause,
        blames_no_build: blames_no_build(trouble, &end, &diagnosis),
        log,
    }
}

impl LogEnd {
    /// If a router's model has crashed, the lines that the router logged after the crash are left out.
    fn of(server: &Server, trouble: &Trouble) -> Self {
        let mut end = Self::default();
        let mut at_the_crash = None;
        server.read_log(&[LINES_TO_READ], |line| {
            let event = LogEvent::in_line(split_off_the_port(line).1);
            if line == START_MARK {
                end = Self::default();
                end.has_only_started = true;
            } else if let Some(LogEvent::Request(depth)) = event {
                end = Self::default();
                end.depth = Some(depth);
            } else if let Some(LogEvent::Done(_)) = event {
                end.depth = None;
            }
            end.lines.push(line.to_owned());
            if let (Some(LogEvent::ModelCrashed(_)), Trouble::ModelCrashed(_)) = (event, trouble) {
                at_the_crash = Some(end.clone());
            }
        });
        at_the_crash.unwrap_or(end)
    }
}

fn what_happened(trouble: &Trouble, end: &LogEnd) -> String {
    match trouble {
        Trouble::Stuck(stall) => match (stall.kind, stall.length.as_secs()) {
            (StallKind::Request, seconds) => format!("made no progress for {seconds} s"),
            (StallKind::Silence, seconds) => format!("gave no answer for {seconds} s"),
            (StallKind::Load, seconds) => format!("had not finished loading after {seconds} s"),
        },
        Trouble::LostDevice => "lost its GPU".to_owned(),
        Trouble::Crashed(Some(Ending::Signal(signal))) if is_own_signal(*signal) => {
            format!("crashed with {}", signal_in_words(*signal))
        }
        Trouble::Crashed(Some(Ending::Signal(signal))) => format!(
            "was killed from outside with {}, perhaps for lack of memory",
            signal_in_words(*signal)
        ),
        Trouble::Crashed(Some(Ending::ExitCode(0))) => "was ended from outside".to_owned(),
        Trouble::Crashed(Some(Ending::ExitCode(code))) if end.has_only_started => {
            format!("did not start, and ended with exit code {code}")
        }
        Trouble::Crashed(Some(Ending::ExitCode(code))) => format!("ended with exit code {code}"),
        Trouble::Crashed(None) | Trouble::ModelCrashed(_) => "ended".to_owned(),
    }
}

fn blames_no_build(trouble: &Trouble, end: &LogEnd, diagnosis: &Diagnosis) -> bool {
    if diagnosis.blame() == Blame::Machine {
        return true;
    }
    match trouble {
        Trouble::Stuck(stall) => stall.kind == StallKind::Load,
        Trouble::LostDevice => false,
        Trouble::Crashed(Some(Ending::ExitCode(0))) => true,
        Trouble::Crashed(Some(Ending::Signal(signal))) => !is_own_signal(*signal),
        // A failed start is not the build's fault. The build has loaded this model before, so a file or the machine has
        // changed.
        Trouble::Crashed(Some(Ending::ExitCode(_))) => end.has_only_started,
        // With no exit status, only the log can tell a crash from a kill.
        Trouble::Crashed(None) | Trouble::ModelCrashed(_) => {
            end.depth.is_none() || diagnosis.culprit().is_none()
        }
    }
}

fn is_own_signal(number: i32) -> bool {
    OWN_SIGNALS.iter().any(|signal| signal.as_raw() == number)
}
