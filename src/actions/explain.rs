//! `explain`: finds the log that is meant, and reads it.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;
use jiff::Timestamp;
use rustix::fs::FileType;

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::Distro;
use crate::base::types::text::join;
use crate::diagnose::{self, Diagnosis};
use crate::history::{Incident, Night, NightOutcome, ServiceRecord, nights};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0}")]
#[diagnostic(help("give a log file, or pipe one into `rocbake explain -`"))]
struct NoLog(String);

impl Problem for NoLog {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

/// What is to be explained.
pub enum Subject {
    StandardInput,
    File(PathBuf),
    /// The log of the last build that failed.
    LastLog(PathBuf),
    /// A night that went wrong, and left no build log.
    Night(Box<Night>),
    Incident(Box<Incident>),
}

impl Subject {
    /// `typed` is a file, or `-` for standard input.
    pub fn choose(cx: &Context, typed: Option<PathBuf>) -> Result<Self> {
        Ok(match typed {
            Some(path) if path == Path::new("-") => Self::StandardInput,
            Some(path) => Self::File(path),
            None if stdin_has_log()? => Self::StandardInput,
            None => last_failure(cx)?,
        })
    }

    pub fn explain(&self, cx: &Context) -> Result<Diagnosis> {
        let log = BufReader::with_capacity(1 << 18, DecodeReaderBytes::new(self.open()?));
        Ok(diagnose::explain(log, &Distro::of(&cx.host))?)
    }

    fn open(&self) -> Result<Box<dyn Read>> {
        Ok(match self {
            Self::StandardInput => Box::new(io::stdin()),
            Self::File(path) | Self::LastLog(path) => {
                Box::new(fs_err::File::open(path).map_err(|error| NoLog(error.to_string()))?)
            }
            Self::Night(night) => {
                let mut details = vec![&night.detail];
                details.extend(night.gates.iter().map(|gate| &gate.detail));
                Box::new(io::Cursor::new(join(details, "\n")))
            }
            Self::Incident(incident) => Box::new(io::Cursor::new(incident.log.join("\n"))),
        })
    }
}

/// Whether standard input is a pipe or a file with something in it.
fn stdin_has_log() -> Result<bool> {
    let mode = rustix::fs::fstat(io::stdin())?.st_mode;
    match FileType::from_raw_mode(mode) {
        FileType::Fifo | FileType::RegularFile => Ok(!io::stdin().lock().fill_buf()?.is_empty()),
        _ => Ok(false),
    }
}

/// The newest of the last failed build, the last night if that went wrong, and the last incident.
fn last_failure(cx: &Context) -> Result<Subject> {
    let store = &cx.store;
    let mut failures = Vec::new();
    if let Some(log) = store.last_failure() {
        let written = log.metadata()?.modified()?;
        failures.push((
            Timestamp::try_from(written).unwrap_or_default(),
            Subject::LastLog(log),
        ));
    }
    let incident = ServiceRecord::last_incident(store);
    // Going back from a build is recorded as a night, but the log is in the incident that caused it.
    let is_a_take_back =
        |night: &Night| night.outcome == NightOutcome::Held && night.gates.is_empty();
    if let Some(night) = nights::read(store, &[]).pop()
        && !night.outcome.is_good()
        && night.logs.is_empty()
        && !(is_a_take_back(&night) && incident.is_some())
    {
        failures.push((night.time, Subject::Night(Box::new(night))));
    }
    if let Some(incident) = incident {
        failures.push((incident.time, Subject::Incident(Box::new(incident))));
    }
    let newest = failures.into_iter().max_by_key(|(time, _)| *time);
    let (_, subject) = newest.ok_or(NoLog(
        "no build, night or server has failed in this store".into(),
    ))?;
    Ok(subject)
}
