//! `tune`: finds the fastest build for a model, and then the fastest settings of a few flags.

mod apply;
mod candidate;
mod contest;
mod knobs;
mod tuner;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use candidate::{Candidate, CandidateFault, Run};

use super::check::settings_for;
use super::service::{self, Server};
use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::gates::{Hooks, ModelError, refuse_missing_model};
use crate::host::Host;
use crate::measure::gguf::Shape;
use crate::measure::help::Help;
use crate::measure::model_args::ModelArgs;
use crate::measure::{server, time_limit};
use crate::types::Check;
use knobs::{Knob, Load};
use tuner::Tuner;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("no build could be measured with this model{0}")]
#[diagnostic(help(
    "give it more time with --minutes, or, to see whether it works at all, run: rocbake run llama-server -m MODEL.gguf"
))]
struct NothingMeasured(String);

impl Problem for NothingMeasured {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub struct Tuned {
    pub model: PathBuf,
    /// The first is what the user has.
    pub candidates: Vec<Candidate>,
    pub winner: usize,
    /// Whether some contest ended for lack of time.
    pub ran_out_of_time: bool,
    /// The service whose model this is.
    pub service: Option<Server>,
}

/// `builds` are those to try besides the one in use. Without any, every variant's newest is tried.
pub fn run(cx: &Context, builds: &[String], flags: Check, time: Duration) -> Result<Tuned> {
    let start = Instant::now();
    let service = service_of(cx, &flags)?;
    let baseline = match &service {
        Some(server) => server.build(&cx.store)?,
        None => cx.store.find_build(None)?,
    };
    let mut flags = flags;
    if let Some(server) = &service {
        flags
            .model
            .get_or_insert_with(|| server.service.model.clone());
        flags
            .args
            .get_or_insert_with(|| server.service.args.clone());
    }
    let variant = baseline.variant.clone();
    let check = settings_for(cx, &variant, flags)?.check;
    refuse_missing_model(&check)?;
    let model = check.model.clone().ok_or(ModelError::NoModel {
        what: "tune".into(),
        otherwise: "",
    })?;
    let arguments = ModelArgs::parse(check.args.as_deref().unwrap_or_default());
    let load = Load {
        shape: Shape::of(&model),
        memory: gpu_memory(&cx.host),
    };
    let knobs = Knob::all_for(&load, &arguments);

    let candidates = Candidate::all(cx, baseline, builds, &arguments)?;
    let mut tuner = Tuner {
        cx,
        model: &model,
        check: &check,
        candidates,
        slowest_run: None,
        trusted: None,
    };
    let mut clock = Clock {
        start,
        time,
        contests_left: knobs.len() as u32 + 1,
        ran_out: false,
    };
    let hooks = Hooks {
        cx,
        check: &service::stopping_them(&cx.store, check.clone())?,
        variant: &variant,
    };
    let winner = hooks
        .around(|| search(&mut tuner, &mut clock, &knobs, &load))?
        .done()?;
    Ok(Tuned {
        candidates: tuner.candidates,
        winner,
        ran_out_of_time: clock.ran_out,
        service,
        model,
    })
}

/// The builds first, then each flag on whatever has won so far.
fn search(tuner: &mut Tuner<'_>, clock: &mut Clock, knobs: &[Knob], load: &Load) -> Result<usize> {
    tuner.examine_the_baseline((clock.time / 4).min(time_limit(tuner.check)));
    let builds: Vec<_> = (0..tuner.candidates.len()).collect();
    let winner = clock.share(|time| tuner.hold_contest(&builds, time));
    let Some(mut best) = winner.filter(|best| !tuner.candidates[*best].runs.is_empty()) else {
        return Err(NothingMeasured(reasons(&tuner.candidates)).into());
    };
    let Candidate { build, runtime, .. } = &tuner.candidates[best];
    let help = Help::of(
        &build.bin().join(server::PROGRAM),
        runtime,
        time_limit(tuner.check),
    )?;
    for knob in knobs {
        let baseline = tuner.candidates[best].clone();
        let mut entrants = vec![best];
        for arguments in knob.alternatives(load, &baseline.arguments, &help) {
            entrants.push(tuner.candidates.len());
            tuner.candidates.push(baseline.with(arguments));
        }
        if entrants.len() > 1 {
            tuner
                .cx
                .progress
                .note(format!("trying {} on {}", knob.name, baseline.label));
            best = clock
                .share(|time| tuner.hold_contest(&entrants, time))
                .unwrap_or(best);
        }
    }
    Ok(best)
}

fn reasons(candidates: &[Candidate]) -> String {
    let mut lines = String::new();
    for candidate in candidates {
        if let Some(CandidateFault::Failed(reason) | CandidateFault::Refused(reason)) =
            &candidate.fault
        {
            lines += &format!("\n{}: {reason}", candidate.label);
        }
    }
    lines
}

struct Clock {
    start: Instant,
    time: Duration,
    contests_left: u32,
    ran_out: bool,
}

impl Clock {
    /// Gives a contest its part of the time that is left. What it does not use goes to the later ones.
    fn share<T>(&mut self, contest: impl FnOnce(Duration) -> T) -> T {
        let part = self.time.saturating_sub(self.start.elapsed()) / self.contests_left.max(1);
        self.contests_left = self.contests_left.saturating_sub(1);
        let start = Instant::now();
        let outcome = contest(part);
        self.ran_out |= start.elapsed() >= part;
        outcome
    }
}

/// The service that runs the model which was named, or else the first.
fn service_of(cx: &Context, flags: &Check) -> Result<Option<Server>> {
    let mut servers = service::all(&cx.store)?;
    servers.retain(|server| {
        flags
            .model
            .as_ref()
            .is_none_or(|model| *model == server.service.model)
    });
    Ok(servers
        .into_iter()
        .min_by_key(|server| &*server.name != service::DEFAULT_NAME))
}

fn gpu_memory(host: &Host) -> Option<u64> {
    let (gpus, _) = host.chosen_gpus();
    gpus.iter()
        .map(|gpu| host.usable_memory(gpu))
        .sum::<Option<u64>>()
        .filter(|bytes| *bytes > 0)
}
