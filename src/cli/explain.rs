//! `explain`.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use console::style;
use rustix::fs::FileType;

use super::{App, print};
use crate::diagnose::{self, Diagnosis, Finding};
use crate::error::{Blame, Problem, Result};
use crate::host::Distro;

/// Read a log, and name the cause and the fix
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake explain                                    The last build that failed
  rocbake explain cmake.log
  journalctl --user -u llama | rocbake explain -")]
pub struct Args {
    /// A file, or - for standard input [default: the last failed build's log]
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

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let log = BufReader::with_capacity(1 << 18, self.open(app)?);
        let diagnosis = diagnose::explain(log, &Distro::of(&app.cx.host))?;
        app.report(&diagnosis, || in_words(&diagnosis))
    }

    fn open(self, app: &App) -> Result<Box<dyn Read>> {
        let path = match self.log {
            Some(path) if path == Path::new("-") => return Ok(Box::new(io::stdin())),
            Some(path) => path,
            None if stdin_has_log()? => return Ok(Box::new(io::stdin())),
            None => last_failure(app)?,
        };
        let file = fs_err::File::open(path).map_err(|error| NoLog(error.to_string()))?;
        Ok(Box::new(file))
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

fn last_failure(app: &App) -> Result<PathBuf> {
    let Some(log) = app.cx.store.last_failure() else {
        return Err(NoLog("no build has failed in this store".into()).into());
    };
    app.cx.progress.note(format!("reading {}", app.short(&log)));
    Ok(log)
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
