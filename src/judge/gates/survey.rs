//! Learns all that the gates want of a server in one load: its answers, its speed and where its model lies.

use super::answers::{Kind, Transcript, Unanswered};
use super::error::GateError;
use super::{GateRunner, speed};
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::{Gate, Step};
use crate::build::runtime::Devices;
use crate::judge::measure::bench::Speeds;
use crate::judge::measure::speedometer::{SpeedError, Speedometer};
use crate::server::FailedRun;
use crate::server::client::ServerClient;
use crate::server::placement::Placement;
use crate::server::private::{PROGRAM, PrivateServer};

/// What a gate that is not wanted would need is left empty.
#[derive(Clone)]
pub struct Survey {
    pub placement: Option<Placement>,
    pub answers: Result<Transcript, Breakdown>,
    pub speeds: Result<Vec<Speeds>, Breakdown>,
    /// The kind of question that it failed at, or lost against the last good build.
    suspect: Option<Kind>,
}

/// How a server failed, and at what.
#[derive(Clone)]
pub struct Breakdown {
    what: String,
    run: FailedRun,
    /// The answers that it gave first.
    before: Transcript,
}

impl Survey {
    fn broken(what: String, run: FailedRun, before: Transcript) -> Self {
        let breakdown = Breakdown { what, run, before };
        Self {
            placement: None,
            answers: Err(breakdown.clone()),
            speeds: Err(breakdown),
            suspect: None,
        }
    }

    /// Its answers as far as it got.
    pub fn answers_given(&self) -> &Transcript {
        match &self.answers {
            Ok(transcript) => transcript,
            Err(breakdown) => &breakdown.before,
        }
    }

    pub fn transcript(&self, gates: &GateRunner<'_>) -> Result<&Transcript, GateError> {
        let answers = self.answers.as_ref();
        answers.map_err(|broken| gates.error_for(&broken.what, &broken.run))
    }

    pub fn runs(&self, gates: &GateRunner<'_>) -> Result<&[Speeds], GateError> {
        let speeds = self.speeds.as_deref();
        speeds.map_err(|broken| gates.error_for(&broken.what, &broken.run))
    }
}

/// Whose server is asked, and why.
#[derive(Clone, Copy)]
enum Role<'a> {
    /// The last good build's, which the other will be held against.
    Reference,
    Candidate {
        reference: Option<&'a Survey>,
    },
    /// The last good build's, asked only for what the `new` one has failed at.
    Control {
        new: &'a Survey,
    },
}

impl GateRunner<'_> {
    pub(super) fn require_server(&self) -> Result<(), GateError> {
        self.model()?;
        self.program(PROGRAM)?;
        Ok(())
    }

    /// Asks the service, which has the last good build loaded already. If that goes wrong, a private start will tell.
    pub(super) fn survey_the_service(&self, client: &ServerClient) -> Result<()> {
        let Some(baseline) = self.baseline else {
            return Ok(());
        };
        let placement = self.stored_figures(baseline).placement;
        if placement.is_none() && self.is_wanted(Gate::Answers) && self.lists_a_gpu(baseline)? {
            // Only a private start shows where the model lies, and that one can answer the questions too.
            return Ok(());
        }
        if let Ok(answers) = self.ask_questions(client, "the running server", Role::Reference)
            && let Ok(speeds) = self.measure(client, "the running server", Role::Reference)
        {
            self.service_survey.get_or_init(|| Survey {
                placement,
                answers: Ok(answers),
                speeds: Ok(speeds),
                suspect: None,
            });
        }
        Ok(())
    }

    fn lists_a_gpu(&self, build: &Build) -> Result<bool> {
        let runtime = self.setup.workload.runtime(self.cx, build)?;
        Ok(Devices::of(build, &runtime, self.limit)?.is_ok())
    }

    /// What the last good build does, if there is one with a server.
    pub(super) fn reference(&self) -> Result<Option<&Survey>, GateError> {
        if let Some(survey) = self.service_survey.get() {
            return Ok(Some(survey));
        }
        if self
            .baseline
            .is_none_or(|build| build.program(PROGRAM).is_none())
        {
            return Ok(None);
        }
        self.old_survey().map(Some)
    }

    /// What the last good build does when it is started just as the new one is.
    pub(super) fn old_survey(&self) -> Result<&Survey, GateError> {
        if let Some(survey) = self.old_survey.get() {
            return Ok(survey);
        }
        let build = self
            .baseline
            .ok_or_else(|| GateError::cannot_run("there is no earlier build"))?;
        let role = match self.new_survey.get() {
            Some(new) => Role::Control { new },
            None => Role::Reference,
        };
        let survey = self.survey(build, "the old build", role)?;
        self.remember_placement(build, survey.placement.clone());
        Ok(self.old_survey.get_or_init(|| survey))
    }

    /// Whether the last good build has been tried with this model too, and did not run it.
    pub fn has_seen_the_baseline_fail(&self) -> bool {
        let fails = |survey: &Survey| match &survey.answers {
            Ok(transcript) => transcript.refusal().is_some(),
            Err(_) => true,
        };
        self.old_survey.get().is_some_and(fails)
    }

    pub(super) fn new_survey(&self) -> Result<&Survey, GateError> {
        if let Some(survey) = self.new_survey.get() {
            return Ok(survey);
        }
        let reference = self.reference()?;
        let name = if reference.is_some() {
            "the new build"
        } else {
            "the build"
        };
        let survey = self.survey(self.build, name, Role::Candidate { reference })?;
        Ok(self.new_survey.get_or_init(|| survey))
    }

    /// Every answer of this build's, for others to be held against.
    pub fn whole_transcript(&self) -> Result<Transcript, String> {
        let survey = self.survey(self.build, "the build", Role::Reference);
        let survey = survey.map_err(|error| error.to_string())?;
        survey
            .transcript(self)
            .cloned()
            .map_err(|error| error.to_string())
    }

    fn survey(&self, build: &Build, name: &str, role: Role<'_>) -> Result<Survey> {
        let workload = &self.setup.workload;
        let runtime = workload.runtime(self.cx, build)?;
        let loading = self
            .cx
            .progress
            .start(Step::Load, format!("the model with {name}"));
        let mut server = PrivateServer::launch(build, &runtime, workload, self.limit)?;
        if !server.load()? {
            return Ok(Survey::broken(
                "the server did not start".into(),
                server.failure_to_load()?,
                Transcript::default(),
            ));
        }
        drop(loading);

        let answers = match self.ask_questions(&server.client, name, role) {
            Ok(answers) => answers,
            Err(Unanswered {
                question,
                error,
                before,
            }) => {
                let what = format!(
                    "the server failed at {} (\"{}\")",
                    question.kind,
                    question.text()
                );
                let run = server.failure_to_answer(&error.to_string())?;
                return Ok(Survey {
                    suspect: Some(question.kind),
                    ..Survey::broken(what, run, before)
                });
            }
        };
        let placement = server.placement()?;
        let mut suspect = None;
        if let Role::Candidate {
            reference: Some(old),
        } = role
        {
            suspect = answers.kind_lost_against(old.answers_given());
        }
        let is_speed_of_interest = match role {
            Role::Control { new } => new.answers.is_ok() && new.speeds.is_err(),
            Role::Reference | Role::Candidate { .. } => suspect.is_none(),
        };
        let mut measured = Ok(Vec::new());
        if is_speed_of_interest {
            measured = self.measure(&server.client, name, role);
        }
        let speeds = match measured {
            Ok(speeds) => {
                server.end()?;
                Ok(speeds)
            }
            Err(error) => Err(Breakdown {
                what: PROGRAM.into(),
                before: Transcript::default(),
                run: server.failure_to_answer(&error.to_string())?,
            }),
        };
        Ok(Survey {
            placement,
            answers: Ok(answers),
            speeds,
            suspect,
        })
    }

    fn ask_questions(
        &self,
        client: &ServerClient,
        name: &str,
        role: Role<'_>,
    ) -> Result<Transcript, Unanswered> {
        if !self.is_wanted(Gate::Answers) {
            return Ok(Transcript::default());
        }
        let step = self.cx.progress.start(Step::Ask, name);
        match role {
            Role::Reference => Transcript::whole(client, Kind::all_for(client.purpose), &step),
            Role::Control { new } => Transcript::whole(client, new.suspect.as_slice(), &step),
            Role::Candidate {
                reference: Some(old),
            } => Transcript::brief(client, old.answers_given(), &step),
            Role::Candidate { reference: None } => {
                Transcript::brief(client, &Transcript::default(), &step)
            }
        }
    }

    /// Runs are cheap once the model is loaded, so this goes on until they are enough to judge by.
    fn measure(
        &self,
        client: &ServerClient,
        name: &str,
        role: Role<'_>,
    ) -> Result<Vec<Speeds>, SpeedError> {
        let check = &self.setup.check;
        let mut runs = Vec::new();
        if !self.measures_the_server() {
            return Ok(runs);
        }
        let step = self
            .cx
            .progress
            .start(Step::Measure, format!("the speed of {name}"));
        let mut speedometer = Speedometer::new(client, check.depths.as_deref())?;
        let most = speed::most_runs_in_one_load(check);
        for done in 0..most {
            step.advance(done.into(), Some(most.into()));
            let run = speedometer.run()?;
            // Somebody else's request would make the service look slow, and so excuse a slow new build.
            if !client.is_busy() {
                runs.push(run);
            }
            let is_enough = match role {
                Role::Control { .. } => true,
                Role::Reference => speed::is_steady(check, &runs),
                Role::Candidate { reference } => match reference.map(|survey| &survey.speeds) {
                    Some(Ok(old)) => speed::is_decided(check, old, &runs),
                    _ => !runs.is_empty(),
                },
            };
            if is_enough {
                break;
            }
        }
        Ok(runs)
    }
}
