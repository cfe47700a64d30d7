//! The one error type that crosses module borders. It carries any module's own error enum, unchanged.

mod blame;
mod place;

use std::any::Any;
use std::path::Path;
use std::{fmt, io};

use miette::Diagnostic;

use crate::base::types::{Advice, Invalid, text};

pub use blame::Blame;
pub use place::Place;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A module's error. Its `help(..)` says what to do.
pub trait Problem: Diagnostic + Any + Send + Sync {
    /// Whose fault the error is. There is no default, so that whoever adds an error has to decide.
    fn blame(&self) -> Blame;

    /// The lines of the hint, for an error that advises a `rocbake build` command. Such an error has no `help(..)`.
    fn advice(&self) -> Vec<Advice> {
        Vec::new()
    }

    /// The dotted recipe key at fault, so that the message can point at its line.
    fn key(&self) -> Option<String> {
        None
    }

    /// The log with the details of the failure.
    fn log(&self) -> Option<&Path> {
        None
    }

    /// Whether a build was made and its programs do not start, which the `starts` gate would fail.
    fn is_failure_to_start(&self) -> bool {
        false
    }
}

#[derive(Debug)]
pub struct Error {
    problem: Box<dyn Problem>,
    place: Option<Box<Place>>,
    /// The variant that the error is about, as it is typed after `rocbake build`.
    subject: Option<Box<str>>,
}

impl Error {
    pub fn at(self, place: Option<Place>) -> Self {
        Self {
            place: self.place.or(place.map(Box::new)),
            ..self
        }
    }

    pub fn place(&self) -> Option<&Place> {
        self.place.as_deref()
    }

    pub fn key(&self) -> Option<String> {
        self.problem.key()
    }

    pub fn about(self, words: &str) -> Self {
        Self {
            subject: Some(words.into()),
            ..self
        }
    }

    pub fn hint(&self) -> Option<String> {
        let advice = self.problem.advice();
        if advice.is_empty() {
            return self.problem.help().map(|help| help.to_string());
        }
        let lines = advice.into_iter().map(|line| match &self.subject {
            Some(words) => line.about(words),
            None => line,
        });
        Some(text::join(lines, "\n"))
    }

    /// The message, and below it what to do.
    pub fn with_hint(&self) -> String {
        match self.hint() {
            Some(hint) => format!("{self}\n{hint}"),
            None => self.to_string(),
        }
    }

    pub fn log(&self) -> Option<&Path> {
        self.problem.log()
    }

    pub fn blame(&self) -> Blame {
        self.problem.blame()
    }

    pub fn is_failure_to_start(&self) -> bool {
        self.problem.is_failure_to_start()
    }

    pub fn downcast<P: Problem>(&self) -> Option<&P> {
        (self.problem.as_ref() as &dyn Any).downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem.fmt(f)
    }
}

impl<P: Problem> From<P> for Error {
    fn from(problem: P) -> Self {
        Self {
            problem: Box::new(problem),
            place: None,
            subject: None,
        }
    }
}

impl Problem for Invalid {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

/// A failure of the disk. `fs_err` has already put the path into the message.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{error}")]
pub struct IoError {
    pub error: io::Error,
    #[help]
    hint: Option<&'static str>,
}

impl Problem for IoError {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let hint = match error.kind() {
            StorageFull | QuotaExceeded => Some(
                "free some space (`rocbake gc` removes what nothing needs), or set ROCBAKE_HOME to a larger disk",
            ),
            PermissionDenied | ReadOnlyFilesystem => Some(
                "check who owns that path; if it is in the store, set ROCBAKE_HOME to a folder you can write to",
            ),
            _ => None,
        };
        IoError { error, hint }.into()
    }
}

impl From<walkdir::Error> for Error {
    fn from(error: walkdir::Error) -> Self {
        io::Error::from(error).into()
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        io::Error::from(error).into()
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}
