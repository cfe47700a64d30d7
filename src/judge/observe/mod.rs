//! Runs a build's programs and notes what they do. Nothing here judges.

mod ask;
mod bench;
mod breakdown;
mod depth;
mod fit;
mod grading;
mod observation;
mod ops;
mod perplexity;
mod programs;
mod questions;
mod server;
mod speedometer;
mod transcript;

use std::time::Instant;

pub use ask::{Answer, time_to_hang};
pub use breakdown::Breakdown;
pub use grading::Grade;
#[cfg(test)]
pub use grading::Graded;
pub use observation::*;
pub use ops::{OpsReport, PROGRAM as OPS_PROGRAM};
pub use perplexity::PROGRAM as PERPLEXITY_PROGRAM;
pub use programs::CANNOT_TELL;
pub use questions::{Kind, Question, WAYS};
pub use transcript::Transcript;

use super::{Figures, GateSettings, Tool};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::{Running, Step};
use crate::build::runtime::Runtime;
use crate::server::workload::Workload;
use server::Loaded;

/// Real text, for perplexity and for a server's prompt.
const PROSE: &str = include_str!("prose.txt");

/// A build with a workload.
pub struct Subject {
    /// What progress calls it, such as "the new build".
    pub name: String,
    pub build: Build,
    pub workload: Workload,
}

pub struct Observer<'a> {
    cx: &'a Context,
    settings: &'a GateSettings,
    pub subject: Subject,
    pub seen: Observation,
    /// A server stays loaded for as long as the probes are for it.
    loaded: Option<Loaded>,
    shown: Option<(Step, Running<'a>)>,
    pub is_silent: bool,
}

impl<'a> Observer<'a> {
    pub fn new(cx: &'a Context, settings: &'a GateSettings, side: Side, subject: Subject) -> Self {
        Self {
            seen: Observation {
                side,
                facts: subject.facts(),
                remembered: Figures::recall(cx, &subject, settings),
                ..Observation::default()
            },
            cx,
            settings,
            subject,
            loaded: None,
            shown: None,
            is_silent: false,
        }
    }

    /// Runs one probe, and adds its result to `seen`. Returns an error only if rocbake itself cannot go on.
    pub fn observe(&mut self, probe: Probe) -> Result<()> {
        if !probe.is_for_a_loaded_server() {
            self.unload()?;
        }
        match probe {
            Probe::Starts => self.seen.starts = Some(self.start_each_program()?),
            Probe::Devices => self.seen.devices = Some(self.list_devices()?),
            Probe::Command => self.seen.command = Some(self.run_the_command()?),
            Probe::Load => self.load_and_keep()?,
            Probe::Request(request) => self.replay_the_request(&request)?,
            Probe::Answer(question, limit) => self.ask(question, limit)?,
            Probe::Depth(depth) => self.go_deep(depth)?,
            Probe::Run => self.measure_once_more()?,
            Probe::Lap(lap) => self.run_a_lap(lap)?,
            Probe::Ops(run) => {
                let report = self.test_operations(&run)?;
                self.seen.ops.insert(run, report);
            }
            Probe::Perplexity(on) => {
                let figure = self.measure_perplexity(&on)?;
                self.seen.perplexity.insert(on, figure);
            }
        }
        Ok(())
    }

    /// Changes what is kept of this build for a later check.
    pub fn remember(&self, change: impl FnOnce(&mut Figures)) {
        let before = Figures::recall(self.cx, &self.subject, self.settings);
        let mut figures = before.clone();
        change(&mut figures);
        if figures != before {
            figures.remember(self.cx, &self.subject, self.settings);
        }
    }

    pub fn start_over(&mut self) {
        self.seen = Observation {
            side: self.seen.side,
            facts: self.subject.facts(),
            remembered: self.seen.remembered.clone(),
            ..Observation::default()
        };
    }

    /// Ends the step that progress shows.
    pub fn rest(&mut self) {
        self.shown = None;
    }

    fn run_a_lap(&mut self, lap: Lap) -> Result<()> {
        self.show(Step::Measure, format!("the speed of {}", self.subject.name));
        let mut workload = self.subject.workload.without_its_router();
        if let Some(devices) = &lap.devices {
            workload.args.set("--device", devices);
        }
        let start = Instant::now();
        let measured = match self.settings.speed.tool {
            Tool::Server => self.lap_of_the_server(&workload, lap.repetitions)?,
            Tool::Bench => self.lap_of_bench(&workload)?,
        };
        let laps = self.seen.laps.entry(lap).or_default();
        laps.time += start.elapsed();
        match measured {
            Ok(speeds) => laps.runs.push(speeds),
            Err(breakdown) => laps.breakdown = Some(breakdown),
        }
        Ok(())
    }

    /// Many probes in a row are shown as one step.
    fn show(&mut self, step: Step, what: String) {
        if !self.is_silent && self.shown.as_ref().is_none_or(|(shown, _)| *shown != step) {
            self.rest();
            self.shown = Some((step, self.cx.progress.start(step, what)));
        }
    }

    fn runtime(&self) -> Result<Runtime> {
        self.subject.workload.runtime(self.cx, &self.subject.build)
    }
}

impl Drop for Observer<'_> {
    fn drop(&mut self) {
        // Only reading the server's log can fail here, and the log is no longer needed.
        let _ = self.unload();
    }
}

impl Subject {
    fn facts(&self) -> Facts {
        let Self {
            build, workload, ..
        } = self;
        Facts {
            id: build.id().to_string(),
            programs: build.programs().map(str::to_owned).collect(),
            backend: build.manifest.recipe.main_backend(),
            model: match &workload.model {
                None => ModelFile::NotSet,
                Some(path) if path.is_file() => ModelFile::Present,
                Some(path) => ModelFile::Missing(path.clone()),
            },
            purpose: workload.purpose(),
            has_a_projector: workload.value("--mmproj").is_some(),
            has_chosen_devices: workload.value("--device").is_some(),
        }
    }
}
