//! Holds one contest among the builds, and then one for each flag, all within the time that there is.

use std::path::Path;
use std::time::{Duration, Instant};

use super::knobs::{Knob, Load};
use super::recent::Findings;
use super::tuner::Tuner;
use super::{Candidate, CandidateFault};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::judge::GateSettings;
use crate::server::PROGRAM;
use crate::server::help::Help;
use crate::server::models::{Memory, gguf};
use crate::server::workload::Purpose;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("no build could be measured with this model{reasons}")]
#[diagnostic(help("{hint}"))]
struct NothingMeasured {
    reasons: String,
    hint: &'static str,
}

impl Problem for NothingMeasured {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// The first of the `entrants` is the user's present setup.
pub fn run(
    cx: &Context,
    settings: &GateSettings,
    model: &Path,
    entrants: Vec<Candidate>,
    time: Duration,
) -> Result<Findings> {
    let load = Load {
        shape: gguf::examine(model)?,
        memory: Memory::of(&cx.host, entrants[0].build.manifest.recipe.main_backend())
            .gpu
            .filter(|bytes| *bytes > 0),
    };
    let workload = &entrants[0].workload;
    // Tune flags only for chat. For embeddings the micro-batch limits the input's length, which `tune` must not change.
    let mut knobs = Vec::new();
    if workload.purpose() == Purpose::Chat {
        knobs = Knob::all_for(&load, &workload.args);
    }
    let mut clock = Clock {
        start: Instant::now(),
        time,
        contests_left: knobs.len() as u32 + 1,
        ran_out: false,
    };
    let mut tuner = Tuner {
        cx,
        settings,
        candidates: entrants,
        slowest_run: None,
        trusted: None,
    };

    tuner.examine_the_baseline(time / 4)?;
    let builds: Vec<_> = (0..tuner.candidates.len()).collect();
    let winner = clock.share(|time| tuner.hold_contest(&builds, time));
    let Some(mut winner) = winner.filter(|it| !tuner.candidates[it.place].runs.is_empty()) else {
        let reasons = reasons(&tuner.candidates);
        let hint = if reasons.is_empty() {
            "the time ran out, so give it more with --minutes"
        } else {
            "to see the server's own words, run: rocbake run llama-server -m MODEL.gguf"
        };
        return Err(NothingMeasured { reasons, hint }.into());
    };
    let Candidate { build, runtime, .. } = &tuner.candidates[winner.place];
    let help = Help::of(&build.bin().join(PROGRAM), runtime, settings.time_limit)?;
    for knob in knobs {
        let best = tuner.candidates[winner.place].clone();
        let mut entrants = vec![winner.place];
        for arguments in knob.alternatives(&load, &best.workload.args, &help) {
            entrants.push(tuner.candidates.len());
            tuner.candidates.push(best.with(arguments));
        }
        if entrants.len() == 1 {
            continue;
        }
        cx.progress
            .note(format!("trying {} on {}", knob.name, best.label()));
        if let Some(next) = clock.share(|time| tuner.hold_contest(&entrants, time)) {
            winner.place = next.place;
            winner.in_doubt = winner.in_doubt.or(next.in_doubt);
        }
    }
    Ok(Findings {
        candidates: tuner.candidates,
        winner,
        ran_out_of_time: clock.ran_out,
        time,
    })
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
