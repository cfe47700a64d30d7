//! Tries to make one server fail. Like a gate's rule this is pure, and names the probe that it needs next.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::observe::{
    Breakdown, CommandSaid, Grade, Kind, Need, Observation, Probe, Question, WAYS,
};
use super::{Fault, speeds};
use crate::base::process::Symptom;
use crate::history::Speed;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Exercise {
    Load,
    /// The user's own request.
    Request,
    /// One question of a kind. If the answer is not right, the kind's other questions follow.
    Questions(Kind),
    /// One question of a kind that the model is too weak for. Only a crash or a stall counts.
    HardQuestion(Kind),
    /// All the questions of a kind.
    AllWays(Kind),
    Depth(u32),
    /// The user's own command.
    Command,
    /// One measurement, which cannot fail the workout.
    Speed,
}

pub struct Workout<'a> {
    pub exercises: &'a [Exercise],
    /// The round's number. It decides which question of each kind is asked first.
    pub round: usize,
    pub request: Option<&'a Value>,
    /// A question that takes longer has stalled.
    pub time_to_answer: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MishapKind {
    Crash,
    Stall,
    Error,
    WrongAnswers,
    OutOfMemory,
    /// The server was killed, or the disk failed.
    Disturbed,
    /// There was no clear result. This never counts as the failure that `troubleshoot` is looking for.
    Unclear,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mishap {
    pub kind: MishapKind,
    pub exercise: Exercise,
    pub detail: String,
}

/// What a server did, up to its first mishap.
#[derive(Default)]
pub struct Performance {
    pub mishap: Option<Mishap>,
    /// The kinds of question that the server mostly got wrong.
    /// Only a control run shows whether the model is just too weak.
    pub wrong: Vec<Mishap>,
    /// The kinds of question in which every answer was right.
    pub right: Vec<Kind>,
    /// The kinds in which the server refused a question.
    pub refused: Vec<Kind>,
    pub context: Option<usize>,
    pub is_on_a_gpu: Option<bool>,
    pub depth_reached: Option<u32>,
    pub speed: Option<Speed>,
}

impl Workout<'_> {
    pub(super) fn performance_of(&self, seen: &Observation) -> Result<Performance, Need> {
        let mut performance = Performance::default();
        for &exercise in self.exercises {
            if let Err((kind, detail)) = self.attempt(exercise, seen, &mut performance)? {
                performance.mishap = Some(Mishap {
                    kind,
                    exercise,
                    detail,
                });
                break;
            }
        }
        let visit = &seen.server;
        Ok(Performance {
            context: visit.context,
            is_on_a_gpu: visit.placement.as_ref().map(|it| it.bytes_on_gpu > 0),
            depth_reached: visit.depth_reached,
            speed: speeds::at_the_greatest_depth(&visit.runs),
            ..performance
        })
    }

    fn attempt(
        &self,
        exercise: Exercise,
        seen: &Observation,
        performance: &mut Performance,
    ) -> Result<Attempt, Need> {
        let visit = &seen.server;
        Ok(match exercise {
            Exercise::Load => seen
                .of_the_server(visit.context, || Probe::Load)?
                .map(drop)
                .map_err(mishap_of),
            Exercise::Request => {
                let probe = || Probe::Request(self.request.cloned().unwrap_or_default());
                match seen.of_the_server(visit.is_its_reply_garbage, probe)? {
                    Ok(false) => Ok(()),
                    Ok(true) => Err((
                        MishapKind::WrongAnswers,
                        "the answer to your request is garbage".into(),
                    )),
                    Err(breakdown) => Err(mishap_of(breakdown)),
                }
            }
            Exercise::Questions(kind) | Exercise::HardQuestion(kind) | Exercise::AllWays(kind) => {
                self.ask(exercise, kind, seen, performance)?
            }
            Exercise::Depth(depth) => seen.depth_reached(depth)?.map(drop).map_err(mishap_of),
            Exercise::Command => match seen
                .command
                .as_ref()
                .ok_or_else(|| seen.needs(Probe::Command))?
            {
                Ok(CommandSaid::Good) => Ok(()),
                Ok(CommandSaid::CannotTell) => {
                    Err((MishapKind::Unclear, "the command could not tell".into()))
                }
                Err(breakdown) => Err(mishap_of(breakdown)),
            },
            Exercise::Speed => {
                let _ = seen.of_the_server(visit.runs.first(), || Probe::Run)?;
                Ok(())
            }
        })
    }

    fn ask(
        &self,
        exercise: Exercise,
        kind: Kind,
        seen: &Observation,
        performance: &mut Performance,
    ) -> Result<Attempt, Need> {
        let mut lost = Vec::new();
        for turn in 0..WAYS {
            let way = (self.round + turn) % WAYS;
            let question = Question { kind, way };
            let graded = match seen.answer(question, Some(self.time_to_answer))? {
                Ok(answer) => &answer.graded,
                Err(breakdown) => return Ok(Err(mishap_of(breakdown))),
            };
            // Any model can take the simplest question, so refusing it is the server's error.
            if graded.grade == Grade::Unusable && kind == Question::first(seen.facts.purpose).kind {
                return Ok(Err((MishapKind::Error, graded.text.clone())));
            }
            if graded.grade == Grade::Unusable {
                performance.refused.push(kind);
            }
            if graded.grade < Grade::Right {
                lost.push((question, graded));
            }
            match exercise {
                Exercise::HardQuestion(_) => return Ok(Ok(())),
                Exercise::Questions(_) if lost.is_empty() => break,
                _ => {}
            }
        }
        match lost[..] {
            [] => performance.right.push(kind),
            [_] => {}
            [(question, graded), ..] => performance.wrong.push(Mishap {
                kind: MishapKind::WrongAnswers,
                exercise: Exercise::Questions(kind),
                detail: format!(
                    "to \"{}\" it answers {}",
                    question.text(),
                    graded.in_one_line()
                ),
            }),
        }
        Ok(Ok(()))
    }
}

type Attempt = Result<(), (MishapKind, String)>;

fn mishap_of(breakdown: &Breakdown) -> (MishapKind, String) {
    let kind = match (breakdown.fault, breakdown.symptom) {
        (Fault::OutOfMemory, _) => MishapKind::OutOfMemory,
        (Fault::Disturbed, _) => MishapKind::Disturbed,
        (Fault::Unclear, _) => MishapKind::Unclear,
        (_, Symptom::Crash) => MishapKind::Crash,
        (_, Symptom::Stall) => MishapKind::Stall,
        (_, Symptom::Error) => MishapKind::Error,
    };
    (kind, breakdown.detail.clone())
}

impl Exercise {
    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Questions(kind) | Self::HardQuestion(kind) | Self::AllWays(kind) => Some(kind),
            _ => None,
        }
    }
}

impl Mishap {
    /// Whether two mishaps count as the same.
    /// The request does not matter, but a mishap in the load differs from a later one.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_in_the_load = |mishap: &Self| mishap.exercise == Exercise::Load;
        self.kind == other.kind && is_in_the_load(self) == is_in_the_load(other)
    }
}

impl fmt::Display for MishapKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Crash => "a crash",
            Self::Stall => "a stall",
            Self::Error => "an error",
            Self::WrongAnswers => "wrong answers",
            Self::OutOfMemory => "a lack of GPU memory",
            Self::Disturbed => "a fault of the machine",
            Self::Unclear => "no clear result",
        })
    }
}

impl fmt::Display for Exercise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Load => f.write_str("loading the model"),
            Self::Request => f.write_str("your request"),
            Self::Questions(kind) | Self::HardQuestion(kind) | Self::AllWays(kind) => kind.fmt(f),
            Self::Depth(depth) => write!(f, "a chat of {depth} tokens"),
            Self::Command => f.write_str("your command"),
            Self::Speed => f.write_str("measuring the speed"),
        }
    }
}
