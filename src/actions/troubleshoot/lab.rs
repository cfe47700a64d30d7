//! Runs the search's trials with real servers, through the one function that observes a build.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::case::Case;
use super::notes::{Ability, Notes, Trial};
use super::search::{Change, Edit, Lab, Outcome};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::types::Step;
use crate::build::runtime::Devices;
use crate::judge::workout::{Exercise, Mishap, MishapKind, Performance, Workout};
use crate::judge::{GateSettings, Gpu, Kind, Pair};

pub enum Stop {
    OutOfTime,
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub struct ServerLab<'a, 'gpu, 'cx> {
    pub cx: &'a Context,
    pub case: &'a Case,
    pub gpu: &'a mut Gpu<'gpu, 'cx>,
    pub notes: Notes,
    deadline: Instant,
    /// How often the search has asked for each change. A request is answered from the notes if they hold that trial.
    asked: BTreeMap<Change, usize>,
    /// Whether the unchanged setup should use a GPU. If so, a change that runs on the CPU is not a remedy.
    expects_a_gpu: bool,
}

impl<'a, 'gpu, 'cx> ServerLab<'a, 'gpu, 'cx> {
    pub fn new(
        cx: &'a Context,
        case: &'a Case,
        gpu: &'a mut Gpu<'gpu, 'cx>,
        notes: Notes,
        time: Duration,
    ) -> Result<Self> {
        let runtime = case.workload.runtime(cx, &case.build)?;
        let lists_a_gpu = Devices::of(&case.build, &runtime, case.settings.time_limit)?.is_ok();
        Ok(Self {
            expects_a_gpu: lists_a_gpu && !case.workload.asks_for_the_cpu(),
            deadline: Instant::now() + time,
            asked: BTreeMap::new(),
            cx,
            case,
            gpu,
            notes,
        })
    }

    pub fn time_left(&self) -> Result<Duration, Stop> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(Stop::OutOfTime);
        }
        Ok(left)
    }

    /// Measures the unchanged setup, so that a remedy's cost can be told.
    pub fn measure_the_unchanged(&mut self) -> Result<(), Stop> {
        if self.notes.ability.is_none() && self.case.workload.model.is_some() {
            let performance = self.perform(&Change::new(), &[Exercise::Load, Exercise::Speed])?;
            self.notes.ability = Some(ability_of(&performance));
            self.notes.save(self.cx);
        }
        Ok(())
    }

    fn perform(&mut self, change: &Change, exercises: &[Exercise]) -> Result<Performance, Stop> {
        let cx = self.cx;
        let settings = GateSettings {
            time_limit: self.case.settings.time_limit.min(self.time_left()?),
            ..self.case.settings.clone()
        };
        let subject = self.case.changed(cx, change)?;
        self.gpu.free()?;
        let number = self.notes.trials.len() + 1;
        let _step = cx
            .progress
            .start(Step::Try, format!("{} (trial {number})", subject.name));
        let workout = Workout {
            exercises,
            round: self.notes.trials_of(change).count(),
            request: self.case.request.as_ref(),
            time_to_answer: cx.config.service.stuck_after(),
        };
        let performance = Pair::new(cx, &settings, subject, None)
            .in_silence()
            .work_out(&workout)?;
        // A trial that the deadline cut short looks like a stall, so stop here if the time is up.
        if performance.mishap.is_some() {
            self.time_left()?;
        }
        Ok(performance)
    }

    /// The first trials look for anything that goes wrong.
    fn discover(&mut self) -> Result<(Outcome, Option<String>), Stop> {
        let performance = self.perform(&Change::new(), &self.whole_workout())?;
        self.notes.context = performance
            .context
            .and_then(|context| u32::try_from(context).ok());
        for kind in performance.right {
            if !self.notes.right.contains(&kind) {
                self.notes.right.push(kind);
            }
        }
        self.notes.failure = match performance.mishap {
            Some(mishap) if mishap.kind == MishapKind::Unclear => {
                return Ok((Outcome::Other, Some(mishap.detail)));
            }
            Some(mishap) => Some(mishap),
            None => self.what_a_control_gets_right(performance.wrong)?,
        };
        Ok(match self.notes.failure {
            Some(_) => (Outcome::Failed, None),
            None => (Outcome::Passed, None),
        })
    }

    /// Finds a wrong answer that a control gets right, which shows that the model can do better. The controls are
    /// another build, the same build without the user's flags, and last the CPU, which is slow.
    fn what_a_control_gets_right(
        &mut self,
        mut wrong: Vec<Mishap>,
    ) -> Result<Option<Mishap>, Stop> {
        if wrong.is_empty() {
            return Ok(None);
        }
        let kinds = Vec::from_iter(wrong.iter().filter_map(kind_of));
        let exercises = Vec::from_iter(kinds.iter().copied().map(Exercise::AllWays));
        let other_build = self.case.other_builds(self.cx)?.concat().into_iter().next();
        let bare = Change::from_iter(self.case.drops());
        let mut controls = Vec::from_iter(other_build.map(|id| Change::from([Edit::Build(id)])));
        controls.extend([bare.clone(), &bare | &Change::from([Edit::Cpu])]);
        for control in controls.iter().filter(|control| !control.is_empty()) {
            let right = self.perform(control, &exercises)?.right;
            if let Some(place) = kinds.iter().position(|kind| right.contains(kind)) {
                return Ok(Some(wrong.swap_remove(place)));
            }
        }
        self.notes.too_hard.extend(kinds);
        Ok(None)
    }

    fn whole_workout(&self) -> Vec<Exercise> {
        let ease = |exercise| match exercise {
            Exercise::Questions(kind) if self.notes.too_hard.contains(&kind) => {
                Exercise::HardQuestion(kind)
            }
            exercise => exercise,
        };
        self.case.exercises().into_iter().map(ease).collect()
    }

    /// The exercises that confirm a remedy. A user's command does not show which device runs the model or how fast, so
    /// a load and a question are added to it.
    fn inspection(&self) -> Vec<Exercise> {
        let mut exercises = self.whole_workout();
        if exercises == [Exercise::Command] {
            if self.case.workload.model.is_none() {
                return exercises;
            }
            let easiest = Kind::all_for(self.case.workload.purpose())[0];
            exercises.extend([Exercise::Load, Exercise::Questions(easiest)]);
        }
        exercises.push(Exercise::Speed);
        exercises
    }

    /// Whether a change has broken plain chat. Any change flips some answers that a model is unsure of, so only this
    /// easiest kind of question counts against a remedy.
    fn has_lost_the_plain_chat(
        &mut self,
        change: &Change,
        performance: &Performance,
    ) -> Result<bool, Stop> {
        if !performance
            .wrong
            .iter()
            .any(|mishap| kind_of(mishap) == Some(Kind::Chat))
        {
            return Ok(false);
        }
        if self.notes.right.contains(&Kind::Chat) {
            return Ok(true);
        }
        // The unchanged setup never got the chat right, so a run on the CPU must show whether the model can.
        let mut control = change.clone();
        control.extend(self.case.drops().into_iter().chain([Edit::Cpu]));
        Ok(!self
            .perform(&control, &[Exercise::AllWays(Kind::Chat)])?
            .right
            .is_empty())
    }

    /// Only the exercise that caused the failure. If the unchanged setup has not failed every time, the whole workout.
    fn focused_workout(&self, failure: &Mishap) -> Vec<Exercise> {
        let unchanged = Change::new();
        let mut exercises = self.whole_workout();
        if self
            .notes
            .trials_of(&unchanged)
            .all(|trial| trial.outcome == Outcome::Failed)
        {
            // Ask at least one question, since only an answer shows which device runs the model.
            let first_question = exercises
                .iter()
                .find_map(|it| it.kind())
                .map(Exercise::HardQuestion);
            exercises.retain(|exercise| [Exercise::Load, failure.exercise].contains(exercise));
            if exercises.len() == 1 {
                exercises.extend(first_question);
            }
        }
        exercises
    }

    /// The trial's outcome, with a description if it failed in a different way.
    fn weigh(
        &self,
        change: &Change,
        failure: &Mishap,
        performance: &Performance,
    ) -> (Outcome, Option<String>) {
        let other = |words: String| (Outcome::Other, Some(words));
        if let Some(mishap) = &performance.mishap {
            if mishap.is_like(failure) {
                return (Outcome::Failed, None);
            }
            return other(format!("{} in {}", mishap.kind, mishap.exercise));
        }
        let wrong = Vec::from_iter(performance.wrong.iter().filter_map(kind_of));
        if failure.kind == MishapKind::WrongAnswers
            && kind_of(failure).is_some_and(|kind| wrong.contains(&kind))
        {
            return (Outcome::Failed, None);
        }
        if change.is_empty() {
            return (Outcome::Passed, None);
        }
        let matters = |kind: &&Kind| {
            self.notes.right.contains(kind) || failure.exercise.kind() == Some(**kind)
        };
        if let Some(kind) = performance.refused.iter().find(matters) {
            return other(format!("it refuses {kind}"));
        }
        if self.expects_a_gpu
            && performance.is_on_a_gpu == Some(false)
            && !change.contains(&Edit::Cpu)
        {
            return other("it runs on the CPU".to_owned());
        }
        if let (Exercise::Depth(wanted), Some(reached)) =
            (failure.exercise, performance.depth_reached)
            && reached < wanted.min(self.notes.context.unwrap_or(wanted)) / 10 * 8
        {
            return other(format!("it got only to {reached} tokens"));
        }
        (Outcome::Passed, None)
    }

    fn trial(&mut self, change: &Change, scope: Scope) -> Result<Outcome, Stop> {
        let asked = self.asked.entry(change.clone()).or_default();
        *asked += 1;
        if let Some(trial) = self.notes.trials_of(change).nth(*asked - 1) {
            return Ok(trial.outcome);
        }
        let mut trial = Trial {
            change: change.clone(),
            outcome: Outcome::Passed,
            detail: None,
            ability: None,
        };
        match self.notes.failure.clone() {
            None => (trial.outcome, trial.detail) = self.discover()?,
            Some(failure) => {
                let exercises = match scope {
                    Scope::Whole => self.inspection(),
                    Scope::Focused => self.focused_workout(&failure),
                };
                let performance = self.perform(change, &exercises)?;
                (trial.outcome, trial.detail) = self.weigh(change, &failure, &performance);
                if let (Scope::Whole, Outcome::Passed) = (scope, trial.outcome) {
                    trial.ability = Some(ability_of(&performance));
                    if self.has_lost_the_plain_chat(change, &performance)? {
                        (trial.outcome, trial.detail) =
                            (Outcome::Other, Some("wrong answers".to_owned()));
                    }
                }
            }
        }
        let outcome = trial.outcome;
        self.notes.trials.push(trial);
        self.notes.save(self.cx);
        Ok(outcome)
    }
}

#[derive(Clone, Copy)]
enum Scope {
    Focused,
    Whole,
}

impl Lab for ServerLab<'_, '_, '_> {
    type Stop = Stop;

    fn run(&mut self, change: &Change) -> Result<Outcome, Stop> {
        self.trial(change, Scope::Focused)
    }

    fn inspect(&mut self, change: &Change) -> Result<Outcome, Stop> {
        self.trial(change, Scope::Whole)
    }
}

fn kind_of(mishap: &Mishap) -> Option<Kind> {
    mishap.exercise.kind()
}

fn ability_of(performance: &Performance) -> Ability {
    Ability {
        context: performance.context,
        speed: performance.speed,
    }
}
