//! `troubleshoot`: makes a failure happen, and finds what helps by trying.

mod case;
mod lab;
mod new_builds;
mod notes;
mod remedy;
mod report;
mod request;
mod safe_settings;
mod search;

use std::time::Duration;

use serde_json::Value;

pub use remedy::Remedy;
pub use report::Tried;
pub use request::read_request;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::file_name;
use crate::base::store::PauseReason;
use crate::base::types::{ModelChoice, Sha256, ShellLine};
use crate::deploy::{Activity, Policy, ServiceStatus};
use crate::diagnose::{self, Finding, Level};
use crate::judge::workout::{Exercise, Mishap};
use crate::judge::{GpuRequest, Kind, with_the_gpu};
use case::Case;
use lab::{ServerLab, Stop};
use new_builds::Idea;
use notes::Notes;
use search::{Change, Edit, Outcome, Search};

pub struct TroubleshootCommand<'a> {
    pub build: Option<&'a str>,
    pub model: Option<ModelChoice>,
    pub args: &'a [String],
    pub request: Option<Value>,
    pub command: Option<ShellLine>,
    pub depth: Option<u32>,
    pub time: Duration,
    pub applies: bool,
}

#[derive(Default)]
pub struct Findings {
    pub failure: Option<Mishap>,
    /// What each load of the unchanged setup was put through.
    pub exercises: Vec<Exercise>,
    /// Whether any trial has passed. If none has, a search that found no failure has shown nothing.
    pub has_passed: bool,
    /// The best comes first.
    pub remedies: Vec<Remedy>,
    pub tried: Vec<Tried>,
    /// Sentences on what else the trials have shown.
    pub clues: Vec<String>,
    /// What `doctor` finds wrong with the machine, where that is the suspect.
    pub of_the_machine: Vec<Finding>,
    /// How the service differs, where it fails and a private server does not.
    pub only_as_a_service: Option<Vec<String>>,
    pub ran_out_of_time: bool,
    pub bisect_line: Option<String>,
    pub report: String,
    /// The commands that undo the applied remedy. `None` if no remedy was applied.
    pub undo: Option<Vec<String>>,
}

impl Findings {
    pub fn is_good(&self) -> bool {
        match self.failure {
            Some(_) => !self.remedies.is_empty(),
            None => self.only_as_a_service.is_none() && self.has_passed,
        }
    }
}

impl TroubleshootCommand<'_> {
    /// `show` gets the findings before a remedy is applied, so that they are seen even if that fails.
    pub fn run(&self, cx: &Context, show: impl FnOnce(&Findings)) -> Result<Findings> {
        let case = Case::of(cx, self)?;
        let is_the_service_failing = match &case.service {
            Some(server) => ServiceStatus::of(cx, server)?.state == Activity::Failing,
            None => false,
        };
        let request = GpuRequest {
            hooks: &case.hooks,
            policy: Policy::Restart,
            reason: PauseReason::Troubleshoot,
        };
        with_the_gpu(cx, &request, |gpu| {
            let notes = Notes::open(cx, &case, self.applies);
            let mut search = Search::new(ServerLab::new(cx, &case, gpu, notes, self.time)?);
            let mut findings = Findings::default();
            match investigate(&mut search, &mut findings) {
                Ok(()) => search.lab.notes.is_finished = true,
                Err(Stop::OutOfTime) => findings.ran_out_of_time = true,
                Err(Stop::Error(error)) => return Err(error),
            }
            let notes = search.lab.notes;
            notes.save(cx);
            findings.conclude(cx, &case, &notes, &search.remedies)?;
            if is_the_service_failing && findings.failure.is_none() && findings.has_passed {
                findings.only_as_a_service = Some(report::differences_of_the_service(cx, &case));
            }
            show(&findings);
            if let Some(best) = findings
                .remedies
                .first()
                .filter(|it| self.applies && !it.is_by_hand)
            {
                findings.undo = Some(best.adoption(cx, &case)?.carry_out(cx, gpu.transaction)?);
            }
            Ok(findings)
        })
    }
}

impl Findings {
    fn conclude(
        &mut self,
        cx: &Context,
        case: &Case,
        notes: &Notes,
        remedies: &[Change],
    ) -> Result<()> {
        self.failure.clone_from(&notes.failure);
        self.exercises = case.exercises();
        self.has_passed = notes
            .trials
            .iter()
            .any(|trial| trial.outcome == Outcome::Passed);
        self.remedies = Remedy::all(cx, case, notes, remedies)?;
        self.tried.splice(0..0, report::table(cx, case, notes));
        self.bisect_line = report::bisect_line(case, notes, &self.remedies);
        self.report = report::for_upstream(cx, case, notes, &self.tried);
        if self.remedies.is_empty() && !self.of_the_machine.is_empty() {
            self.clues
                .push("`doctor` finds this on your machine:".to_owned());
        } else {
            self.of_the_machine.clear();
        }
        Ok(())
    }
}

fn investigate(
    search: &mut Search<ServerLab<'_, '_, '_>>,
    findings: &mut Findings,
) -> Result<(), Stop> {
    if !search.reproduce()? {
        mention_a_model_that_knows_nothing(&search.lab, findings)?;
        return Ok(());
    }
    try_the_cheap_things(search)?;
    if search.remedies.is_empty() && look_for_the_culprit(search, findings)? == Culprit::Unknown {
        try_new_builds(search, findings)?;
    }
    if !search.remedies.is_empty() {
        search.lab.measure_the_unchanged()?;
    }
    Ok(())
}

/// Adds a clue if the model fails plain chat in every control. No build or flag causes that, but a damaged file may.
fn mention_a_model_that_knows_nothing(
    lab: &ServerLab<'_, '_, '_>,
    findings: &mut Findings,
) -> Result<()> {
    if let Some(model) = &lab.case.workload.model
        && lab.notes.too_hard.contains(&Kind::Chat)
    {
        let clue =
            "The model answers plain questions wrongly, also on the CPU and without your flags.";
        findings
            .clues
            .extend([clue.to_owned(), examine_the_file(model)?.0]);
    }
    Ok(())
}

/// Tries the stored builds, dropped flags and safe settings. It goes on after a remedy is found, so that the user can
/// choose between a build and a flag.
fn try_the_cheap_things(search: &mut Search<ServerLab<'_, '_, '_>>) -> Result<(), Stop> {
    let (cx, case) = (search.lab.cx, search.lab.case);
    for group in case.other_builds(cx)? {
        for id in group {
            if search.try_alone(Edit::Build(id))? {
                break;
            }
        }
    }
    search.try_together(&case.drops())?;

    let (alone, together): (Vec<_>, Vec<_>) =
        case.safe_settings.iter().partition(|setting| setting.alone);
    search.try_together(&Vec::from_iter(
        together.iter().map(|it| Edit::Add(it.words())),
    ))?;
    for setting in alone {
        search.try_alone(Edit::Add(setting.words()))?;
    }
    Ok(())
}

#[derive(PartialEq)]
enum Culprit {
    DamagedModel,
    Unknown,
}

/// Finds out whether the GPU is the cause, by a trial on the CPU. If it may not be, checks the model's file.
fn look_for_the_culprit(
    search: &mut Search<ServerLab<'_, '_, '_>>,
    findings: &mut Findings,
) -> Result<Culprit, Stop> {
    let (cx, case) = (search.lab.cx, search.lab.case);
    if let Some(backend) = case.build.manifest.recipe.main_backend() {
        findings.of_the_machine = diagnose::host::all_findings(&cx.host, &cx.store, backend);
        findings
            .of_the_machine
            .retain(|finding| finding.level != Level::Ok);
    }
    match search.screen(&Change::from([Edit::Cpu]))? {
        Outcome::Passed => {
            let clue = "It does not happen on the CPU, so the cause lies with the GPU, its driver or the code for it.";
            findings.clues.push(clue.to_owned());
            return Ok(Culprit::Unknown);
        }
        // A command of the user's may pay no heed to the flags.
        Outcome::Failed if case.settings.command.is_some() => {}
        Outcome::Failed => {
            findings
                .clues
                .push("It happens on the CPU too, so the GPU is not the cause.".to_owned());
            findings.of_the_machine.clear();
        }
        Outcome::Other => {}
    }
    let Some(model) = &case.workload.model else {
        return Ok(Culprit::Unknown);
    };
    let (clue, culprit) = examine_the_file(model)?;
    findings.clues.push(clue);
    Ok(culprit)
}

/// Checks the model's file against its hash, which is the file's name in Hugging Face's cache.
fn examine_the_file(model: &std::path::Path) -> Result<(String, Culprit)> {
    let hash = Sha256::of_reader(fs_err::File::open(model)?)?;
    Ok(
        match file_name(&fs_err::canonicalize(model)?).parse::<Sha256>() {
            Ok(expected) if expected == hash => {
                ("The model's file is whole.".to_owned(), Culprit::Unknown)
            }
            Ok(_) => (
                format!(
                    "The model's file is damaged. Delete {}, and download it again.",
                    fs_err::canonicalize(model)?.display()
                ),
                Culprit::DamagedModel,
            ),
            Err(_) => (
                format!(
                    "The model's SHA-256 is {hash}. If its download page gives another, the file is damaged."
                ),
                Culprit::Unknown,
            ),
        },
    )
}

/// Makes new builds and tries them. The services run while the compiler does. A build that has begun is finished, even
/// after the deadline.
fn try_new_builds(
    search: &mut Search<ServerLab<'_, '_, '_>>,
    findings: &mut Findings,
) -> Result<(), Stop> {
    let (cx, case) = (search.lab.cx, search.lab.case);
    if cx
        .store
        .state()?
        .variants
        .get(&case.build.variant)
        .is_some_and(|it| it.selection.publisher().is_some())
    {
        return Ok(());
    }
    for idea in Idea::ALL {
        search.lab.time_left()?;
        search.lab.gpu.transaction.resume()?;
        match idea.build(cx, case) {
            Ok(Some(id)) if search.try_alone(Edit::Build(id.clone()))? => break,
            Ok(_) => {}
            Err(error) => findings.tried.push(Tried {
                change: idea.words().to_owned(),
                outcome: format!(
                    "could not be built: {}",
                    error.to_string().lines().next().unwrap_or_default()
                ),
            }),
        }
    }
    Ok(())
}
