//! `rocbake tune`

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::check::given;
use super::{App, Network, chart, print, typed_model};
use crate::actions::tune::{Candidate, CandidateFault, Run, TuneCommand, Tuned};
use crate::base::error::Result;
use crate::base::host::file_name;
use crate::base::store::write_atomically;
use crate::base::types::{BuildId, Check, Invalid, ModelChoice, Name};
use crate::judge::statistics::TOO_NOISY;

/// Find the fastest build and settings for your model
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake tune                                With the service's model
  rocbake tune --model my.gguf --minutes 60 --apply -- -c 65536")]
pub struct Args {
    /// Builds, or BUILD:DEVICE, to try besides the one in use [default: each variant's newest]
    #[arg(value_name = "BUILD")]
    builds: Vec<String>,
    /// The model to measure with [default: the service's]
    #[arg(short, long, value_name = "FILE|NAME")]
    model: Option<ModelChoice>,
    /// How long it may take
    #[arg(long, value_name = "N", default_value = "30", value_parser = minutes)]
    minutes: Duration,
    /// Measure with this many tokens already in the context [default: half of it, at most 8192]
    #[arg(long = "depth", value_name = "N", value_delimiter = ',')]
    depths: Vec<u32>,
    /// Switch the build and the service to the winner
    #[arg(long)]
    apply: bool,
    /// Also write a chart
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    network: Network,
    /// Flags for llama-server, on top of the service's
    #[arg(last = true, value_name = "SERVER ARGS")]
    args: Vec<String>,
}

pub fn minutes(typed: &str) -> Result<Duration, Invalid> {
    let time = typed
        .parse()
        .ok()
        .and_then(|minutes: f64| Duration::try_from_secs_f64(minutes * 60.0).ok());
    time.filter(|time| !time.is_zero() && time.as_secs() <= u32::MAX.into())
        .ok_or_else(|| Invalid::new(typed, "a number of minutes above 0"))
}

#[derive(Serialize)]
struct Json<'a> {
    model: &'a Path,
    winner: ResultJson<'a>,
    results: Vec<ResultJson<'a>>,
    changed: bool,
    out_of_time: bool,
    verdict: String,
    command: String,
    preset: Option<String>,
    undo: &'a [String],
}

#[derive(Serialize)]
struct ResultJson<'a> {
    build: &'a BuildId,
    variant: &'a Name,
    label: String,
    args: Vec<String>,
    status: ResultStatus,
    detail: Option<&'a str>,
    #[serde(flatten)]
    speeds: Option<Run>,
    runs: usize,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum ResultStatus {
    Measured,
    Untried,
    Failed,
    Refused,
}

impl<'a> Json<'a> {
    fn new(tuned: &'a Tuned) -> Self {
        Self {
            model: &tuned.model,
            winner: ResultJson::new(tuned.best()),
            results: tuned.candidates.iter().map(ResultJson::new).collect(),
            changed: tuned.is_a_change(),
            out_of_time: tuned.ran_out_of_time,
            verdict: verdict(tuned),
            command: tuned.command(),
            preset: tuned.preset_lines(),
            undo: &tuned.undo,
        }
    }
}

impl<'a> ResultJson<'a> {
    fn new(candidate: &'a Candidate) -> Self {
        let (status, detail) = match &candidate.fault {
            Some(CandidateFault::Failed(reason)) => (ResultStatus::Failed, Some(reason.as_str())),
            Some(CandidateFault::Refused(reason)) => (ResultStatus::Refused, Some(reason.as_str())),
            None if candidate.runs.is_empty() => (ResultStatus::Untried, None),
            None => (ResultStatus::Measured, None),
        };
        Self {
            build: candidate.build.id(),
            variant: &candidate.build.variant,
            label: candidate.label(),
            args: candidate.workload.args.words(),
            speeds: candidate.mean(),
            runs: candidate.runs.len(),
            status,
            detail,
        }
    }
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        self.network.apply(&mut app.cx);
        let cx = &app.cx;
        let flags = Check {
            model: typed_model(&cx.host, &self.model),
            depths: given(&self.depths),
            args: given(&self.args),
            ..Check::default()
        };
        let command = TuneCommand {
            builds: &self.builds,
            flags,
            time: self.minutes,
            applies: self.apply,
        };
        let tuned = command.run(cx, |tuned| {
            if !app.json {
                print_results(tuned);
            }
            match &self.svg {
                Some(path) => write_chart(&cx.host.anchor(&cx.host.cwd, path), tuned),
                None => Ok(()),
            }
        })?;
        app.report(&Json::new(&tuned), || {
            let preset = tuned.preset_lines();
            if let Some(lines) = &preset {
                say!("\nFor those flags, put this into the file that --models-preset names:");
                out!("  {}", lines.replace('\n', "\n  "));
            }
            if let Some(command) = tuned.command_for_the_typed_flags() {
                say!("\nThe flags that you typed are not faster. To set them all the same, run:");
                out!("  {command}");
            }
            if !tuned.undo.is_empty() {
                let what = if preset.is_some() {
                    "That build"
                } else {
                    "That"
                };
                out!("\n{what} is now in use. To undo it, run:");
                out!("  {}", tuned.undo.join("\n  "));
            } else if tuned.is_a_change() && !self.apply {
                out!("\n`--apply` would switch to it.");
            }
        })
    }
}

fn write_chart(path: &Path, tuned: &Tuned) -> Result<()> {
    let json = Json::new(tuned);
    let mut speeds = Vec::new();
    for result in &json.results {
        if let (ResultStatus::Measured, Some(run)) = (result.status, result.speeds) {
            speeds.push((result.label.as_str(), run));
        }
    }
    let chart = chart::ranking(file_name(&tuned.model), &speeds, &json.winner.label);
    Ok(write_atomically(path, chart)?)
}

fn gain(tuned: &Tuned, candidate: &Candidate) -> Option<f64> {
    Some((candidate.mean()?.score() / tuned.candidates[0].mean()?.score() - 1.0) * 100.0)
}

fn verdict(tuned: &Tuned) -> String {
    let best = tuned.best().label();
    let mut verdict = match gain(tuned, tuned.best()) {
        _ if !tuned.is_a_change() => {
            format!("Keep {best}: nothing that was tried is clearly faster.")
        }
        Some(gain) => format!("{best} is the fastest, by {gain:.0}% over what you have."),
        None => format!("{best} is the fastest, and what you have does not work."),
    };
    if let Some(index) = tuned.in_doubt {
        let other = tuned.candidates[index].label();
        let doubt = format!("rocbake could not tell whether {other} is faster: {TOO_NOISY}.");
        verdict = if tuned.is_a_change() {
            format!("{verdict} {doubt}")
        } else {
            format!("Keep {best} for now. {doubt}")
        };
    }
    if tuned.ran_out_of_time {
        verdict += " The time ran out, so more --minutes could show more.";
    }
    verdict
}

fn print_results(tuned: &Tuned) {
    let heading = ["  TOKENS A SECOND", "PROMPT", "GENERATION", "RUNS", ""];
    let rows = (0..tuned.candidates.len()).map(|index| row(tuned, index));
    print::table(&heading, rows);
    for candidate in &tuned.candidates {
        let label = candidate.label();
        match &candidate.fault {
            Some(CandidateFault::Failed(reason)) => say!("\n{label} failed: {reason}"),
            Some(CandidateFault::Refused(reason)) => say!("\n{label} was refused: {reason}"),
            None => {}
        }
    }
    say!("\n{}", verdict(tuned));
    if tuned.service.is_none() {
        out!("To start that server, run:\n  {}", tuned.command());
    }
}

fn row(tuned: &Tuned, index: usize) -> [String; 5] {
    let candidate = &tuned.candidates[index];
    let result = ResultJson::new(candidate);
    let outcome = match (result.status, gain(tuned, candidate)) {
        (ResultStatus::Failed, _) => "failed".to_owned(),
        (ResultStatus::Refused, _) => "refused".to_owned(),
        (ResultStatus::Untried, _) => "untried".to_owned(),
        (ResultStatus::Measured, _) if index == 0 => "in use".to_owned(),
        (ResultStatus::Measured, Some(gain)) => format!("{gain:+.0}%"),
        (ResultStatus::Measured, None) => String::new(),
    };
    let speed = |of: fn(Run) -> Option<f64>| match result.speeds.and_then(of) {
        Some(speed) => format!("{speed:.1}"),
        None => String::new(),
    };
    let mark = if index == tuned.winner { '*' } else { ' ' };
    [
        format!("{mark} {}", result.label),
        speed(|run| Some(run.prompt)),
        speed(|run| run.generation),
        result.runs.to_string(),
        outcome,
    ]
}
