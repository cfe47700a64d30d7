use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use console::style;

use super::{App, print};
use crate::diagnose::{self, Diagnosis};
use crate::error::{Blame, Problem, Result};
use crate::host::Distro;

/// Name the cause and the fix for a build or run log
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
        Blame::Call
    }
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let diagnosis = diagnose::explain(
            BufReader::with_capacity(1 << 18, self.open(app)?),
            &Distro::of(&app.cx.host),
        )?;
        app.report(&diagnosis, || in_words(&diagnosis))
    }

    fn open(self, app: &App) -> Result<Box<dyn Read>> {
        let path = match self.log {
            Some(path) if path == Path::new("-") => return Ok(Box::new(io::stdin())),
            Some(path) => path,
            None if is_fed() => return Ok(Box::new(io::stdin())),
            None => {
                let last = app
                    .cx
                    .store
                    .last_failure()
                    .ok_or_else(|| NoLog("no build has failed in this store".into()))?;
                app.cx
                    .progress
                    .note(format!("reading {}", app.short(&last)));
                last
            }
        };
        Ok(Box::new(
            fs_err::File::open(path).map_err(|error| NoLog(error.to_string()))?,
        ))
    }
}

/// Whether a log is being piped in. Under ssh or a script, standard input is often a pipe that never speaks.
fn is_fed() -> bool {
    let (answer, asked) = mpsc::channel();
    !io::stdin().is_terminal() && {
        std::thread::spawn(move || {
            answer.send(
                io::stdin()
                    .lock()
                    .fill_buf()
                    .is_ok_and(|start| !start.is_empty()),
            )
        });
        asked.recv_timeout(Duration::from_secs(3)) == Ok(true)
    }
}

fn in_words(
    Diagnosis {
        findings,
        first_error,
        ..
    }: &Diagnosis,
) {
    for (index, finding) in findings.iter().enumerate() {
        out!(
            "{}{}",
            if index == 0 { "" } else { "\n" },
            style(&finding.id).red().bold()
        );
        let lines = [
            ("line", finding.line.as_ref()),
            ("cause", Some(&finding.cause)),
            ("fix", Some(&finding.fix)),
            ("report", finding.report.as_ref()),
        ];
        for (label, text) in lines {
            text.inspect(|text| {
                out!(
                    "{}",
                    print::labelled(style(format!("  {label:7}")).dim(), text)
                )
            });
        }
    }
    let is_shown = |error: &str| {
        findings
            .iter()
            .filter_map(|it| it.line.as_ref())
            .any(|line| error.contains(line))
    };
    match (first_error, findings.is_empty()) {
        (Some(error), true) => {
            out!("rocbake does not know this failure. The first error is:\n  {error}")
        }
        (Some(error), false) if !is_shown(error) => out!("\nThe log's first error is:\n  {error}"),
        (None, true) => out!("This log shows no error that rocbake can find."),
        (_, false) => {}
    }
}
