//! `tune`: finds the fastest build for a model, and then the fastest settings of a few flags.

mod apply;
mod candidate;
mod contest;
mod knobs;
mod tuner;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use candidate::{Candidate, CandidateFault, Run};

use super::setup;
use crate::context::Context;
use crate::deploy::{Policy, Server, Transaction};
use crate::error::{Blame, Problem, Result};
use crate::gates::{Hooks, ModelError, refuse_missing_model};
use crate::host::Host;
use crate::measure::gguf::Shape;
use crate::measure::help::Help;
use crate::measure::{CheckSetup, server};
use crate::store::{Build, PauseReason};
use crate::types::Check;
use crate::workload::{ServerArgs, Workload};
use knobs::{Knob, Load};
use tuner::{BaselinePerplexity, Tuner};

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
    /// The commands that take back what was applied.
    pub undo: Vec<String>,
}

pub struct TuneCommand<'a> {
    /// The builds to try besides the one in use. Without any, every variant's newest is tried.
    pub builds: &'a [String],
    /// The keys of `[check]` that the command line sets.
    pub flags: Check,
    pub time: Duration,
    pub applies: bool,
}

impl TuneCommand<'_> {
    /// `show` gets the results before they are applied, so that half an hour's work is seen even if that fails.
    pub fn run(&self, cx: &Context, show: impl FnOnce(&Tuned) -> Result<()>) -> Result<Tuned> {
        let start = Instant::now();
        let service = self.service(cx)?;
        let baseline = match &service {
            Some(server) => server.build(&cx.store)?,
            None => cx.store.find_build(None)?,
        };
        let CheckSetup { check, workload } = self.setup(cx, &baseline, service.as_ref())?;
        refuse_missing_model(workload.model.as_deref())?;
        let model = workload.model.clone().ok_or(ModelError::NoModel {
            what: "tune".into(),
            otherwise: "",
        })?;
        let load = Load {
            shape: Shape::of(&model),
            memory: gpu_memory(&cx.host),
        };
        let knobs = Knob::all_for(&load, &workload.args);

        let variant = baseline.variant.clone();
        let mut tuner = Tuner {
            cx,
            model: &model,
            check: &check,
            candidates: Candidate::all(cx, baseline, self.builds, &workload)?,
            slowest_run: None,
            perplexity: BaselinePerplexity::NotMeasured,
        };
        let mut clock = Clock {
            start,
            time: self.time,
            contests_left: knobs.len() as u32 + 1,
            ran_out: false,
        };
        let tune = |transaction: &mut Transaction<'_>| {
            transaction.pause(PauseReason::Tune)?;
            let winner = search(&mut tuner, &mut clock, &knobs, &load)?;
            let mut tuned = Tuned {
                model: model.clone(),
                candidates: tuner.candidates,
                winner,
                ran_out_of_time: clock.ran_out,
                service,
                undo: Vec::new(),
            };
            show(&tuned)?;
            if self.applies {
                tuned.undo = tuned.apply(cx, transaction)?;
            }
            Ok(tuned)
        };
        let hooks = Hooks {
            cx,
            check: &check,
            variant: &variant,
        };
        hooks
            .around(|| Transaction::run(cx, Policy::Restart, tune))?
            .done()
    }

    /// The service that runs the model which was named, or else the first.
    fn service(&self, cx: &Context) -> Result<Option<Server>> {
        let mut servers = Server::all(&cx.store, &cx.store.state()?).into_iter();
        let named = &self.flags.model;
        Ok(servers.find(|server| named.is_none() || server.workload.model == *named))
    }

    /// The flags on the command line are merged into the service's, so that what is measured can be applied.
    fn setup(
        &self,
        cx: &Context,
        baseline: &Build,
        service: Option<&Server>,
    ) -> Result<CheckSetup> {
        let mut setup = setup::for_stored_variant(cx, &baseline.variant, self.flags.clone())?;
        if let Some(server) = service {
            let mut typed = ServerArgs::parse(self.flags.args.as_deref().unwrap_or_default());
            if server.service.folder != cx.host.cwd {
                typed = typed.anchored(&cx.host.cwd);
            }
            setup.workload = Workload {
                env: setup.workload.env,
                ..server.workload.clone()
            };
            setup.workload.args.merge(&typed.without_secrets());
        }
        Ok(setup)
    }
}

/// The builds first, then each flag on whatever has won so far.
fn search(tuner: &mut Tuner<'_>, clock: &mut Clock, knobs: &[Knob], load: &Load) -> Result<usize> {
    tuner.examine_the_baseline((clock.time / 4).min(tuner.check.time_limit()));
    let builds: Vec<_> = (0..tuner.candidates.len()).collect();
    let winner = clock.share(|time| tuner.hold_contest(&builds, time));
    let Some(mut best) = winner.filter(|best| !tuner.candidates[*best].runs.is_empty()) else {
        return Err(NothingMeasured(reasons(&tuner.candidates)).into());
    };
    let Candidate { build, runtime, .. } = &tuner.candidates[best];
    let help = Help::of(
        &build.bin().join(server::PROGRAM),
        runtime,
        tuner.check.time_limit(),
    )?;
    for knob in knobs {
        let baseline = tuner.candidates[best].clone();
        let mut entrants = vec![best];
        for arguments in knob.alternatives(load, &baseline.workload.args, &help) {
            entrants.push(tuner.candidates.len());
            tuner.candidates.push(baseline.with(arguments));
        }
        if entrants.len() > 1 {
            tuner
                .cx
                .progress
                .note(format!("trying {} on {}", knob.name, baseline.label()));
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
            lines += &format!("\n{}: {reason}", candidate.label());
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

fn gpu_memory(host: &Host) -> Option<u64> {
    let (gpus, _) = host.chosen_gpus();
    gpus.iter()
        .map(|gpu| host.usable_memory(gpu))
        .sum::<Option<u64>>()
        .filter(|bytes| *bytes > 0)
}
