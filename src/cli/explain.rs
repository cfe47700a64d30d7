//! `explain`.

use std::path::PathBuf;

use console::style;
use serde::Serialize;

use super::nightly::{print_next_step, print_night};
use super::{App, print};
use crate::actions::explain::Subject;
use crate::base::error::Result;
use crate::diagnose::{Diagnosis, Finding, TRY_TROUBLESHOOT};
use crate::history::{Incident, Night};

/// Read a log, and name the cause and the fix
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake explain              The last failed build, night or server
  rocbake explain cmake.log
  journalctl --user -u llama | rocbake explain -")]
pub struct Args {
    /// A file, or - for standard input [default: the last failed build, night or server]
    log: Option<PathBuf>,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    diagnosis: &'a Diagnosis,
    #[serde(skip_serializing_if = "Option::is_none")]
    night: Option<&'a Night>,
    #[serde(skip_serializing_if = "Option::is_none")]
    incident: Option<&'a Incident>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let subject = Subject::choose(&app.cx, self.log)?;
        if let Subject::LastLog(log) = &subject {
            app.cx.progress.note(format!("reading {}", app.short(log)));
        }
        let diagnosis = subject.explain(&app.cx)?;
        let (night, incident) = match &subject {
            Subject::Night(night) => (Some(&**night), None),
            Subject::Incident(incident) => (None, Some(&**incident)),
            _ => (None, None),
        };
        let json = Json {
            diagnosis: &diagnosis,
            night,
            incident,
        };
        app.report(&json, || match &subject {
            Subject::Night(night) => night_in_words(night, &diagnosis),
            Subject::Incident(incident) => incident_in_words(incident, &diagnosis),
            _ => {
                in_words(&diagnosis);
                if let Some(step) = diagnosis.next_step() {
                    out!("\n{step}");
                }
            }
        })
    }
}

fn incident_in_words(incident: &Incident, diagnosis: &Diagnosis) {
    let time = incident.time.strftime("%F %R UTC");
    out!(
        "The last incident, of {time}, was on the build {}:",
        incident.build
    );
    out!("{}", print::labelled(" ", &incident.detail));
    for finding in &diagnosis.findings {
        out!("\n{}", finding_in_words(finding));
    }
    match (
        &diagnosis.findings[..],
        &incident.diagnosis,
        diagnosis.culprit(),
    ) {
        ([_, ..], ..) => {}
        ([], Some(cause), _) => say!("\n{cause}"),
        ([], None, Some(error)) => out!("\nThe log's first error is:\n  {error}"),
        ([], None, None) => out!("\nIts log shows no cause that rocbake knows."),
    }
    out!("\n{TRY_TROUBLESHOOT}");
}

fn night_in_words(night: &Night, diagnosis: &Diagnosis) {
    out!(
        "The last upgrade, of {}, ended like this:",
        night.time.strftime("%F %R UTC")
    );
    print_night(night);
    for finding in &diagnosis.findings {
        out!("\n{}", finding_in_words(finding));
    }
    print_next_step(night);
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
    let (causes, survived) = findings.split_at(diagnosis.causes().len());
    let mut parts = Vec::from_iter(causes.iter().map(finding_in_words));
    let mut shown = findings.iter().filter_map(|finding| finding.line.as_ref());
    if let Some(error) = &diagnosis.first_error
        && !shown.any(|line| error.contains(line))
    {
        parts.push(format!("The log's first error is:\n  {error}"));
    }
    parts.extend(survived.iter().map(finding_in_words));
    out!("{}", parts.join("\n\n"));
}

fn finding_in_words(finding: &Finding) -> String {
    let fix = finding.fix.to_string();
    let parts = [
        ("line", finding.line.as_ref()),
        ("cause", Some(&finding.cause)),
        ("fix", Some(&fix)),
        ("report", finding.report.as_ref()),
    ];
    let mut lines = vec![style(&finding.id).red().bold().to_string()];
    for (label, text) in parts {
        let label = style(format!("  {label:7}")).dim();
        lines.extend(text.map(|text| print::labelled(label, text)));
    }
    lines.join("\n")
}
