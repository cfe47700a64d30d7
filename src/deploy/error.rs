//! What can go wrong with a service.

use super::Server;
use super::suspects::Suspects;
use crate::base::context::Context;
use crate::base::error::{Blame, Error, Problem, Result};
use crate::base::types::Name;
use crate::deploy::systemd::{SystemctlError, signal_in_words};
use crate::diagnose::Diagnosis;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ServiceError {
    #[error("there is no service `{name}`")]
    #[diagnostic(help("{hint}"))]
    Unknown { name: String, hint: String },

    #[error("no service is installed")]
    #[diagnostic(help("to start one, run: rocbake service install --model FILE_OR_NAME"))]
    NoneInstalled,

    #[error("there are several services: {0}")]
    #[diagnostic(help("say which with --name"))]
    Several(String),

    #[error("`{0}` cannot be a service's name")]
    #[diagnostic(help("use letters, digits and hyphens, and a name other than `nightly`"))]
    BadName(String),

    #[error("the build {0} has no llama-server")]
    #[diagnostic(help("build it again without the options that turn llama.cpp's tools off"))]
    NoServer(Name),

    #[error("another server already answers at {0}")]
    #[diagnostic(help(
        "stop it, or choose another port by ending the command with `-- --port 8081`"
    ))]
    AddressTaken(String),

    #[error("systemd does not answer, so nothing here can keep a server running\n{reason}")]
    #[diagnostic(help("to start the server yourself, run: {command}"))]
    NoSystemd { reason: String, command: String },

    #[error("systemd does not answer, so rocbake cannot tell whether the server runs\n{0}")]
    #[diagnostic(help(
        "log in as the user who installed the service, without `su` or `sudo`, and try again"
    ))]
    StateUnknown(SystemctlError),

    #[error(transparent)]
    #[diagnostic(help("`systemctl --user status` may say more"))]
    Systemctl(#[from] SystemctlError),

    #[error("the server does not end, even when it is killed")]
    #[diagnostic(help("it is most likely stuck in the GPU's driver; restart the machine"))]
    WillNotStop,

    #[error("the server has a key, and does not refuse a request without it")]
    #[diagnostic(help("this build is not safe to serve; `rocbake list` shows the others"))]
    IgnoresItsKey,

    #[error("the server {what}{}{}", diagnosis.culprit().map(|line| format!("\n{line}")).unwrap_or_default(), suspects.in_words())]
    #[diagnostic(help("{}to read its log, run: journalctl --user-unit {unit} -e\n{}", diagnosis.advice(), suspects.command()))]
    Unhealthy {
        unit: String,
        what: StartFailure,
        diagnosis: Box<Diagnosis>,
        suspects: Box<Suspects>,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum StartFailure {
    #[error("could not start: {0}")]
    Refused(Error),
    #[error("stopped before it was ready")]
    Ended,
    #[error("was ended by {} before it was ready", signal_in_words(*.0))]
    Signalled(i32),
    #[error("was not ready after {0} s")]
    TimedOut(u64),
    #[error("is up, but none of its models answers")]
    NoModelAnswers,
}

impl Problem for ServiceError {
    fn blame(&self) -> Blame {
        match self {
            Self::Unknown { .. } | Self::Several(_) | Self::BadName(_) => Blame::Usage,
            Self::NoneInstalled
            | Self::NoServer(_)
            | Self::AddressTaken(_)
            | Self::NoSystemd { .. }
            | Self::StateUnknown(_)
            | Self::Systemctl(_)
            | Self::WillNotStop
            | Self::IgnoresItsKey
            | Self::Unhealthy { .. } => Blame::Machine,
        }
    }
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Busy {
    #[error("the server {0} was still answering after {1} s")]
    #[diagnostic(help(
        "`wait_for_answers` under [service] in config.toml sets how long rocbake waits"
    ))]
    StillAnswering(Name, u64),
    #[error("the server {0} was in use all night, and never went {1} s without a request")]
    #[diagnostic(help("`quiet_for` under [service] in config.toml sets how long that must be"))]
    NeverQuiet(Name, u64),
}

impl Busy {
    pub fn new(cx: &Context, server: &Server) -> Self {
        Self::StillAnswering(
            server.name.clone(),
            cx.config.service.wait_for_answers().as_secs(),
        )
    }

    pub fn never_quiet(cx: &Context, server: &Server) -> Self {
        Self::NeverQuiet(server.name.clone(), cx.config.service.quiet_for().as_secs())
    }
}

impl Problem for Busy {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// How an undo went.
#[derive(Debug)]
pub enum Restored {
    /// No server had been stopped or started.
    NothingToDo,
    NoServerRan,
    Back,
    /// All is as it was, but the old server does not start.
    NotBack(Error),
    /// The undo stopped halfway. The undo record stays, so that a later rocbake can finish the work.
    NotUndone(Error),
}

impl Restored {
    /// Returns an error if the undo did not finish, or a paused server did not start again.
    pub(super) fn into_result(self) -> Result<()> {
        match self {
            Self::NotBack(reason) => Err(NotBack(reason).into()),
            Self::NotUndone(reason) => Err(reason),
            Self::NothingToDo | Self::NoServerRan | Self::Back => Ok(()),
        }
    }
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the server is not back after its pause: {0}")]
#[diagnostic(help("{}", _0.hint().unwrap_or_default()))]
struct NotBack(Error);

impl Problem for NotBack {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// A change that failed, and how far it could be taken back.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{failure}\n{}", self.sequel())]
#[diagnostic(help("{}", failure.hint().unwrap_or_default()))]
pub struct Undone {
    pub failure: Error,
    pub restored: Restored,
}

impl Undone {
    pub(super) fn wrap(failure: Error, restored: Restored) -> Error {
        match restored {
            Restored::NothingToDo => failure,
            restored => Self { failure, restored }.into(),
        }
    }

    /// Whether the stable paths lead to the old build again, and no server runs the new one.
    pub fn is_old_build_in_place(&self) -> bool {
        !matches!(self.restored, Restored::NotUndone(_))
    }

    fn sequel(&self) -> String {
        match &self.restored {
            Restored::NothingToDo | Restored::NoServerRan => "Nothing was changed.".into(),
            Restored::Back => "The change was undone, and the old server is back.".into(),
            Restored::NotBack(reason) => {
                format!("The change was undone, but the old server is not back: {reason}")
            }
            Restored::NotUndone(reason) => format!(
                "The change could not be undone, so what is new may still be in use: {reason}\n\
                 Once that is mended, run: rocbake recover"
            ),
        }
    }
}

impl Problem for Undone {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}
