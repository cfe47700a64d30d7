//! Runs real servers for the contests, each within its share of the time.

use std::time::{Duration, Instant};

use super::candidate::{Candidate, CandidateFault, Run};
use super::contest::{self, BASELINE, Track, Winner};
use crate::base::context::Context;
use crate::base::error::{Blame, Result};
use crate::base::types::{Gate, Step};
use crate::history::proven;
use crate::judge::{Figures, GateResult, GateSettings, GateStatus, Lap, Pair};
use crate::server::workload::Purpose;

/// A run that takes this many times as long as the slowest good one, and a little more, is taken to hang.
const HANG_FACTOR: u32 = 4;
const HANG_SLACK: Duration = Duration::from_secs(20);

/// What lasts from one contest to the next.
pub struct Tuner<'a> {
    pub cx: &'a Context,
    pub settings: &'a GateSettings,
    /// The first candidate is the user's present setup.
    pub candidates: Vec<Candidate>,
    pub slowest_run: Option<Duration>,
    /// The baseline's figures, which the other candidates are compared with. `None` if the baseline's output is wrong.
    pub trusted: Option<Figures>,
}

impl Tuner<'_> {
    /// Checks the baseline's output, so that the baseline cannot win with wrong output.
    pub fn examine_the_baseline(&mut self, time: Duration) -> Result<()> {
        let start = Instant::now();
        let (result, figures) = self.judge_output(BASELINE, Gate::Perplexity, time)?;
        // A check that the end of the time has cut short shows nothing.
        if result.blame() == Some(Blame::Versions) && start.elapsed() < time {
            self.candidates[BASELINE].fault = Some(refusal(&result));
        } else {
            self.trusted = Some(figures);
        }
        Ok(())
    }

    /// Gives the winner among these candidates, of which the first is the one to beat.
    pub fn hold_contest(&mut self, entrants: &[usize], time: Duration) -> Option<Winner> {
        let mut stage = Contest {
            tuner: self,
            entrants,
            start: Instant::now(),
            time,
        };
        let winner = contest::winner(entrants.len(), &mut stage)?;
        Some(Winner {
            place: entrants[winner.place],
            in_doubt: winner.in_doubt.map(|place| entrants[place]),
        })
    }

    /// Another build must also answer as the one in use does, since it may go into the service.
    fn fault_in_the_output(&self, index: usize, limit: Duration) -> Option<CandidateFault> {
        let candidate = &self.candidates[index];
        let is_another_build = candidate.build.id() != self.candidates[BASELINE].build.id();
        let is_proven =
            proven::is_proven(&self.cx.store, candidate.build.id(), &candidate.workload);
        let gates: &[Gate] = match candidate.workload.purpose() {
            Purpose::Chat if is_another_build && !is_proven => &[Gate::Perplexity, Gate::Answers],
            Purpose::Chat => &[Gate::Perplexity],
            Purpose::Embeddings | Purpose::Ranking => &[Gate::Answers],
        };
        gates
            .iter()
            .find_map(|gate| match self.judge_output(index, *gate, limit) {
                Ok((result, _)) if result.status == GateStatus::Passed => None,
                // If `answers` is skipped because the model gets no question right, the perplexity alone decides.
                Ok((result, _)) if result.status == GateStatus::Skipped && *gate != gates[0] => {
                    None
                }
                Ok((result, _)) => Some(refusal(&result)),
                Err(error) => Some(CandidateFault::Refused(error.to_string())),
            })
    }

    fn judge_output(
        &self,
        index: usize,
        gate: Gate,
        limit: Duration,
    ) -> Result<(GateResult, Figures)> {
        let candidate = &self.candidates[index];
        let _step = self
            .cx
            .progress
            .start(Step::Check, format!("the output of {}", candidate.label()));
        let settings = self.settings_within(limit).limited_to(&[gate]);
        let baseline = self
            .trusted
            .as_ref()
            .map(|_| self.candidates[BASELINE].subject());
        let mut pair = Pair::new(self.cx, &settings, candidate.subject(), baseline);
        pair.trust(self.trusted.clone().unwrap_or_default());
        Ok((pair.judge(gate)?, pair.new_figures()))
    }

    fn settings_within(&self, limit: Duration) -> GateSettings {
        GateSettings {
            time_limit: limit.min(self.settings.time_limit),
            ..self.settings.clone()
        }
    }
}

fn refusal(result: &GateResult) -> CandidateFault {
    CandidateFault::Refused(format!("{}: {}", result.name, result.detail))
}

struct Contest<'a, 'b> {
    tuner: &'a mut Tuner<'b>,
    entrants: &'a [usize],
    start: Instant,
    time: Duration,
}

impl Contest<'_, '_> {
    fn time_left(&self) -> Duration {
        self.time.saturating_sub(self.start.elapsed())
    }

    fn measure(&self, candidate: &Candidate) -> Result<Run, String> {
        let tuner = &*self.tuner;
        let until_it_hangs = tuner
            .slowest_run
            .map_or(Duration::MAX, |slowest| slowest * HANG_FACTOR + HANG_SLACK);
        let settings = tuner.settings_within(self.time_left().min(until_it_hangs));
        let mut alone = Pair::new(tuner.cx, &settings, candidate.subject(), None);
        let [_, laps] = alone
            .race(&Lap::SHORT, 1)
            .map_err(|error| error.to_string())?;
        match laps.breakdown.clone() {
            Some(breakdown) => Err(breakdown.cause.unwrap_or(breakdown.detail)),
            None => Ok(Run::of(&laps.runs.concat())),
        }
    }
}

impl Track for Contest<'_, '_> {
    fn run(&mut self, contestant: usize) -> Option<f64> {
        let index = self.entrants[contestant];
        if self.tuner.candidates[index].fault.is_some() {
            return None;
        }
        let start = Instant::now();
        let measured = self.measure(&self.tuner.candidates[index]);
        let has_time = self.time_used() < 1.0;
        let candidate = &mut self.tuner.candidates[index];
        match measured {
            Ok(run) => {
                candidate.runs.push(run);
                self.tuner.slowest_run = self.tuner.slowest_run.max(Some(start.elapsed()));
                return Some(run.score());
            }
            Err(reason) if has_time => candidate.fault = Some(CandidateFault::Failed(reason)),
            Err(_) => {}
        }
        None
    }

    fn is_fit(&mut self, contestant: usize) -> bool {
        if self.time_used() >= 1.0 {
            return false;
        }
        let index = self.entrants[contestant];
        let Some(fault) = self.tuner.fault_in_the_output(index, self.time_left()) else {
            return true;
        };
        self.tuner.candidates[index].fault = Some(fault);
        false
    }

    fn time_used(&self) -> f64 {
        self.start
            .elapsed()
            .div_duration_f64(self.time.max(Duration::from_nanos(1)))
    }
}
