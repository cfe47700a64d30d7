//! `explain`.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use console::style;
use encoding_rs_io::DecodeReaderBytes;
use rustix::fs::FileType;
use serde::Serialize;

use super::nightly::print_night;
use super::{App, print};
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::Distro;
use crate::base::types::text::join;
use crate::diagnose::{self, Diagnosis, Finding};
use crate::history::{Night, nights};

/// Read a log, and name the cause and the fix
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake explain              The last failed build or night
  rocbake explain cmake.log
  journalctl --user -u llama | rocbake explain -")]
pub struct Args {
    /// A file, or - for standard input [default: the last failed build or night]
    log: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0}")]
#[diagnostic(help("give a log file, or pipe one into `rocbake explain -`"))]
struct NoLog(String);

impl Problem for NoLog {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    diagnosis: &'a Diagnosis,
    #[serde(skip_serializing_if = "Option::is_none")]
    night: Option<&'a Night>,
}

/// What is to be explained.
enum Subject {
    StandardInput,
    File(PathBuf),
    /// A night that went wrong with no build's log to show for it.
    Night(Box<Night>),
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let subject = match self.log {
            Some(path) if path == Path::new("-") => Subject::StandardInput,
            Some(path) => Subject::File(path),
            None if stdin_has_log()? => Subject::StandardInput,
            None => last_failure(app)?,
        };
        let text = DecodeReaderBytes::new(subject.open()?);
        let log = BufReader::with_capacity(1 << 18, text);
        let diagnosis = diagnose::explain(log, &Distro::of(&app.cx.host))?;
        let night = match &subject {
            Subject::Night(night) => Some(&**night),
            Subject::StandardInput | Subject::File(_) => None,
        };
        let json = Json {
            diagnosis: &diagnosis,
            night,
        };
        app.report(&json, || match night {
            Some(night) => night_in_words(night, &diagnosis),
            None => in_words(&diagnosis),
        })
    }
}

impl Subject {
    fn open(&self) -> Result<Box<dyn Read>> {
        Ok(match self {
            Self::StandardInput => Box::new(io::stdin()),
            Self::File(path) => {
                Box::new(fs_err::File::open(path).map_err(|error| NoLog(error.to_string()))?)
            }
            Self::Night(night) => {
                let mut details = vec![&night.detail];
                details.extend(night.gates.iter().map(|gate| &gate.detail));
                Box::new(io::Cursor::new(join(details, "\n")))
            }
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

/// The last night if it went wrong, or the last build that failed, whichever came later.
fn last_failure(app: &App) -> Result<Subject> {
    let store = &app.cx.store;
    let log = store.last_failure();
    let written = log
        .as_deref()
        .and_then(|log| log.metadata().ok())
        .map(|it| it.mtime());
    if let Some(night) = nights::read(store, &[]).pop()
        && !night.outcome.is_good()
        && night.logs.is_empty()
        && written < Some(night.time.as_second() + 1)
    {
        return Ok(Subject::Night(Box::new(night)));
    }
    let Some(log) = log else {
        return Err(NoLog("no build has failed in this store".into()).into());
    };
    app.cx.progress.note(format!("reading {}", app.short(&log)));
    Ok(Subject::File(log))
}

fn night_in_words(night: &Night, diagnosis: &Diagnosis) {
    out!(
        "The last upgrade, of {}, ended like this:",
        night.time.strftime("%F %R UTC")
    );
    print_night(night);
    for finding in &diagnosis.findings {
        out!();
        print_finding(finding);
    }
}

fn in_words(diagnosis: &Diagnosis) {
    let findings = &diagnosis.findings;
    if findings.is_empty() {
        match &diagnosis.first_error {
            Some(error) => {
                out!(
                    "rocbake does not know this failure. The first line that looks like an error is:\n  {error}"
                )
            }
            None => out!("This log shows no error that rocbake can find."),
        }
        return;
    }
    for (index, finding) in findings.iter().enumerate() {
        if index > 0 {
            out!();
        }
        print_finding(finding);
    }
    let mut shown = findings.iter().filter_map(|finding| finding.line.as_ref());
    if let Some(error) = &diagnosis.first_error
        && !shown.any(|line| error.contains(line))
    {
        out!("\nThe log's first error is:\n  {error}");
    }
}

fn print_finding(finding: &Finding) {
    out!("{}", style(&finding.id).red().bold());
    if let Some(line) = &finding.line {
        print_part("line", line);
    }
    print_part("cause", &finding.cause);
    print_part("fix", &finding.fix.to_string());
    if let Some(report) = &finding.report {
        print_part("report", report);
    }
}

fn print_part(label: &str, text: &str) {
    let label = style(format!("  {label:7}")).dim();
    out!("{}", print::labelled(label, text));
}
