//! What can go wrong with a service.

use crate::diagnose::Diagnosis;
use crate::error::{Blame, Problem};
use crate::types::Name;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ServiceError {
    #[error("there is no service `{name}`")]
    #[diagnostic(help("{hint}"))]
    Unknown { name: String, hint: String },

    #[error("no service is installed")]
    #[diagnostic(help("to start one, run: rocbake service install --model MODEL.gguf"))]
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

    #[error("{reason}")]
    #[diagnostic(help("`systemctl --user status {unit}` may say more"))]
    Systemctl { reason: String, unit: String },

    #[error("the server {what}{}", diagnosis.culprit().map(|line| format!("\n{line}")).unwrap_or_default())]
    #[diagnostic(help("{}to read its log, run: rocbake service logs --name {name}", diagnosis.advice()))]
    Unhealthy {
        name: Name,
        what: String,
        diagnosis: Diagnosis,
    },
}

impl Problem for ServiceError {
    fn blame(&self) -> Blame {
        match self {
            Self::Unknown { .. } | Self::Several(_) | Self::BadName(_) => Blame::Usage,
            Self::NoneInstalled
            | Self::NoServer(_)
            | Self::AddressTaken(_)
            | Self::NoSystemd { .. }
            | Self::Systemctl { .. }
            | Self::Unhealthy { .. } => Blame::Machine,
        }
    }
}
