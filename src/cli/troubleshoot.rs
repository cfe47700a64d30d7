//! `rocbake troubleshoot`

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::{App, Exit, Resources, doctor, print, tune, typed_model};
use crate::actions::troubleshoot::{Findings, Remedy, Tried, TroubleshootCommand, read_request};
use crate::base::error::Result;
use crate::base::types::text::join;
use crate::base::types::{ModelChoice, ShellLine};
use crate::judge::workout::{Mishap, MishapKind};

/// Make a failure happen, and find what helps by trying
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake troubleshoot                     The service, or a build that was held
  rocbake troubleshoot --apply
  rocbake troubleshoot --request bad.json
  rocbake troubleshoot --model my.gguf --depth 60000 -- -c 65536")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the build that the last night held, else the one in use]
    build: Option<String>,
    /// The model that fails [default: the service's]
    #[arg(short, long, value_name = "FILE|NAME")]
    model: Option<ModelChoice>,
    /// A file with the JSON of a request that goes wrong
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// A shell line of your own that fails where the fault shows
    #[arg(long, value_name = "LINE", conflicts_with_all = ["request", "depth"])]
    command: Option<String>,
    /// Try a chat of this many tokens [default: as in the last incident]
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    /// How long it may take
    #[arg(long, value_name = "N", default_value = "30", value_parser = tune::minutes)]
    minutes: Duration,
    /// Put the best remedy to use
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    resources: Resources,
    /// Flags for llama-server, on top of the service's
    #[arg(last = true, value_name = "SERVER ARGS")]
    args: Vec<String>,
}

#[derive(Serialize)]
struct Json<'a> {
    reproduced: bool,
    failure: Option<FailureJson<'a>>,
    remedies: &'a [Remedy],
    tried: &'a [Tried],
    clues: &'a [String],
    only_as_a_service: Option<&'a [String]>,
    out_of_time: bool,
    bisect: Option<&'a str>,
    applied: bool,
    undo: &'a [String],
    report: &'a str,
}

#[derive(Serialize)]
struct FailureJson<'a> {
    kind: MishapKind,
    during: String,
    detail: &'a str,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<Exit> {
        self.resources.apply(&mut app.cx);
        let cx = &app.cx;
        let command = TroubleshootCommand {
            build: self.build.as_deref(),
            model: typed_model(&cx.host, &self.model),
            args: &self.args,
            request: self.request.as_deref().map(read_request).transpose()?,
            command: self.command.as_ref().map(ShellLine::new),
            depth: self.depth,
            time: self.minutes,
            applies: self.apply,
        };
        let findings = command.run(cx, |findings| {
            if !app.json {
                print_findings(findings);
            }
        })?;
        app.report(&Json::new(&findings), || {
            self.print_what_was_applied(&findings)
        })?;
        Ok(Exit::of(findings.is_good()))
    }

    fn print_what_was_applied(&self, findings: &Findings) {
        match (findings.undo.as_deref(), findings.remedies.first()) {
            (_, None) => {}
            (Some([]), _) => out!("\nThe first remedy is in use already."),
            (Some(undo), _) => out!(
                "\nThe first remedy is now in use. To undo it, run:\n  {}",
                undo.join("\n  ")
            ),
            (None, Some(best)) if best.is_by_hand && self.apply => {
                say!("\nNothing was applied, since only you can make that change.")
            }
            (None, Some(best)) if best.is_by_hand => {}
            (None, Some(_)) => {
                say!("\nWith --apply, the same command puts the first one to use at once.")
            }
        }
    }
}

impl<'a> Json<'a> {
    fn new(findings: &'a Findings) -> Self {
        Self {
            reproduced: findings.failure.is_some(),
            failure: findings.failure.as_ref().map(|mishap| FailureJson {
                kind: mishap.kind,
                during: mishap.exercise.to_string(),
                detail: &mishap.detail,
            }),
            remedies: &findings.remedies,
            tried: &findings.tried,
            clues: &findings.clues,
            only_as_a_service: findings.only_as_a_service.as_deref(),
            out_of_time: findings.ran_out_of_time,
            bisect: findings.bisect_line.as_deref(),
            applied: findings.undo.is_some(),
            undo: findings.undo.as_deref().unwrap_or_default(),
            report: &findings.report,
        }
    }
}

fn print_findings(findings: &Findings) {
    match &findings.failure {
        Some(failure) => print_search(findings, failure),
        None => print_no_failure(findings),
    }
    if findings.ran_out_of_time {
        say!(
            "\nThe time ran out. The same command goes on from here, and --minutes gives it longer."
        );
    }
}

fn print_no_failure(findings: &Findings) {
    let outcome = findings
        .tried
        .first()
        .map_or("no trial came to its end", |it| &it.outcome);
    if !findings.has_passed {
        return say!("rocbake could not tell whether the server fails: {outcome}.");
    }
    say!("The failure did not happen, and nothing was changed. The trials: {outcome}.");
    say!("Each tried {}.", join(&findings.exercises, ", "));
    for clue in &findings.clues {
        say!("{clue}");
    }
    if let Some(differences) = &findings.only_as_a_service {
        say!("\nSo it fails only as a service, which differs in this:");
        for difference in differences {
            out!("{}", print::labelled("  -", difference));
        }
        return out!("To read its log, run: rocbake service logs");
    }
    out!("\nTo make it happen, give this command one of these:");
    print::facts([
        (
            "--request FILE",
            "the JSON of a request that goes wrong".to_owned(),
        ),
        (
            "--depth N",
            "how many tokens the chat had when it failed".to_owned(),
        ),
        ("--command LINE", "a test of your own".to_owned()),
    ]);
}

fn print_search(findings: &Findings, failure: &Mishap) {
    out!("To report this upstream, paste:\n\n{}\n", findings.report);
    say!("The failure is {} in {}.", failure.kind, failure.exercise);
    if let Some(line) = &findings.bisect_line {
        out!("To find the version that brought it, run:\n  {line}");
    }
    if findings.remedies.is_empty() {
        say!("Nothing that was tried is a sure remedy.");
    } else {
        out!("\nThis helps, the best first:");
    }
    for (place, remedy) in findings.remedies.iter().enumerate() {
        let label = format!("{}.", place + 1);
        out!(
            "{}",
            print::labelled(label, &format!("{} {}", remedy.change, remedy.cost))
        );
        if !remedy.command.is_empty() {
            out!("     {}", remedy.command);
        }
    }
    for clue in &findings.clues {
        say!("{clue}");
    }
    for finding in &findings.of_the_machine {
        doctor::print_finding(finding);
    }
}
