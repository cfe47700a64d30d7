//! Runs real servers for the contests, each within its share of the time.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use super::candidate::{Candidate, CandidateFault, Run};
use super::contest::{self, BASELINE, Track, Winner};
use crate::base::context::Context;
use crate::base::types::{Check, Step};
use crate::judge::gates::{GateRunner, Transcript};
use crate::judge::measure::{CheckSetup, Measured, Runner, Tool};
use crate::server::workload::Purpose;

/// A run that takes this many times as long as the slowest good one, and a little more, is taken to hang.
const HANG_FACTOR: u32 = 4;
const HANG_SLACK: Duration = Duration::from_secs(20);

/// What lasts from one contest to the next.
pub struct Tuner<'a> {
    pub cx: &'a Context,
    pub check: &'a Check,
    /// The first is what the user has.
    pub candidates: Vec<Candidate>,
    pub slowest_run: Option<Duration>,
    pub trusted: TrustedOutput,
}

/// The output of what the user has, which the others' is held against.
pub enum TrustedOutput {
    NotMeasured,
    Unusable,
    Perplexity(f64),
    /// A server that writes no text has no perplexity.
    Answers(Transcript),
}

impl Tuner<'_> {
    /// What the user has must not win by giving wrong output, nor be the measure of right output then.
    pub fn examine_the_baseline(&mut self, time: Duration) {
        let start = Instant::now();
        let verdict = self.judge(BASELINE, time, |gates| gates.look_for_wrong_output());
        // A check that the end of the time has cut short shows nothing.
        if let Err(reason) = verdict
            && start.elapsed().as_secs() < time.as_secs()
        {
            self.candidates[BASELINE].fault = Some(CandidateFault::Refused(reason));
            self.trusted = TrustedOutput::Unusable;
        }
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

    fn measure_trusted_output(&self, limit: Duration) -> TrustedOutput {
        let measured = self.judge(BASELINE, limit, |gates| {
            if self.candidates[BASELINE].workload.purpose() == Purpose::Chat {
                return gates.perplexity().map(TrustedOutput::Perplexity);
            }
            gates.whole_transcript().map(TrustedOutput::Answers)
        });
        measured.unwrap_or(TrustedOutput::Unusable)
    }

    fn check_output(&self, index: usize, limit: Duration) -> Result<(), String> {
        self.judge(index, limit, |gates| match &self.trusted {
            TrustedOutput::Perplexity(figure) => gates.check_output(Some(*figure)),
            TrustedOutput::Answers(trusted) => {
                match gates.whole_transcript()?.loss_against(trusted) {
                    Some(loss) => Err(loss),
                    None => Ok(()),
                }
            }
            TrustedOutput::NotMeasured | TrustedOutput::Unusable => gates.check_output(None),
        })
    }

    fn judge<T>(
        &self,
        index: usize,
        limit: Duration,
        ask: impl FnOnce(&GateRunner<'_>) -> Result<T, String>,
    ) -> Result<T, String> {
        let candidate = &self.candidates[index];
        let _step = self
            .cx
            .progress
            .start(Step::Check, format!("the output of {}", candidate.label()));
        let setup = CheckSetup {
            check: Check {
                timeout: NonZeroU32::new(limit.as_secs().clamp(1, u32::MAX.into()) as u32),
                ..self.check.clone()
            },
            workload: candidate.workload.clone(),
        };
        ask(&GateRunner::new(self.cx, &candidate.build, &setup, None)
            .map_err(|error| error.to_string())?)
    }
}

struct Contest<'a, 'b> {
    tuner: &'a mut Tuner<'b>,
    entrants: &'a [usize],
    start: Instant,
    time: Duration,
}

impl Contest<'_, '_> {
    fn time_left(&self) -> Duration {
        self.time
            .saturating_sub(self.start.elapsed())
            .min(self.tuner.check.time_limit())
    }

    fn measure(&self, candidate: &Candidate) -> Result<Run, String> {
        let Tuner {
            cx,
            check,
            slowest_run,
            ..
        } = &*self.tuner;
        let what = format!("the speed of {}", candidate.label());
        let _step = cx.progress.start(Step::Measure, what);
        let timeout =
            slowest_run.map_or(Duration::MAX, |slowest| slowest * HANG_FACTOR + HANG_SLACK);
        let setup = CheckSetup {
            check: (*check).clone(),
            workload: candidate.workload.clone(),
        };
        let measured = Runner::new(cx, Tool::Server, &candidate.build, &setup, None)
            .and_then(|runner| runner.run_within(self.time_left().min(timeout)));
        match measured.map_err(|error| error.to_string())? {
            Measured::Speeds(speeds) => Ok(Run::of(&speeds)),
            Measured::Failed(failed_run) => match failed_run.diagnosis(&cx.host).findings.first() {
                Some(finding) => Err(format!("{} [{}]", finding.cause, finding.id)),
                None => Err(failed_run.failure.to_string()),
            },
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
        if let TrustedOutput::NotMeasured = self.tuner.trusted {
            self.tuner.trusted = self.tuner.measure_trusted_output(self.time_left());
        }
        let index = self.entrants[contestant];
        let verdict = self.tuner.check_output(index, self.time_left());
        if let Err(reason) = &verdict {
            self.tuner.candidates[index].fault = Some(CandidateFault::Refused(reason.clone()));
        }
        verdict.is_ok()
    }

    fn time_used(&self) -> f64 {
        self.start
            .elapsed()
            .div_duration_f64(self.time.max(Duration::from_nanos(1)))
    }
}
