//! What has been seen of one build with one workload. It is plain data, so a test can write one by hand.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::ops::OpsReport;
use super::{Answer, Breakdown, Kind, Question, Transcript};
use crate::base::types::Backend;
use crate::judge::Figures;
use crate::judge::speeds::Speeds;
use crate::server::placement::Placement;
use crate::server::workload::Purpose;

/// A probe's result. A crash or a hang is a result too, and not an error of rocbake's.
pub type Seen<T> = Result<T, Breakdown>;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Side {
    /// The build that is judged.
    #[default]
    New,
    /// The build that the new build is compared with.
    Old,
}

/// What a rule has to see before it can go on.
#[derive(Debug, Clone, PartialEq)]
pub struct Need {
    pub side: Side,
    pub probe: Probe,
}

/// One thing that can be found out.
#[derive(Debug, Clone, PartialEq)]
pub enum Probe {
    Starts,
    Devices,
    Ops(OpsRun),
    /// Only loads the model. Any other probe of the server does that too.
    Load,
    /// A request of the user's own.
    Request(Value),
    /// One question and its time limit. `None` means the usual limit.
    Answer(Question, Option<Duration>),
    /// One chat that grows until it has this many tokens.
    Depth(u32),
    /// One more speed measurement, on the same loaded server that answers the questions.
    Run,
    Lap(Lap),
    Perplexity(ComputedOn),
    Command,
}

/// One run of test-backend-ops.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpsRun {
    pub device: String,
    /// An operation, or one case as the program prints it.
    pub tests: String,
    /// Tells repeated runs of the same tests apart. Tests are repeated because their data is random.
    pub attempt: usize,
}

/// A speed measurement for which the model is loaded afresh.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lap {
    /// The devices, separated by commas. With `None`, the workload's flags choose them.
    pub devices: Option<String>,
    /// The server is measured this many times, and the median counts. llama-bench does its own repetitions.
    pub repetitions: usize,
}

impl Probe {
    pub fn is_for_a_loaded_server(&self) -> bool {
        matches!(
            self,
            Self::Load | Self::Request(_) | Self::Answer(..) | Self::Depth(_) | Self::Run
        )
    }
}

impl Lap {
    pub const SHORT: Self = Self {
        devices: None,
        repetitions: 1,
    };
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ComputedOn {
    WhatTheFlagsChoose,
    /// The devices, separated by commas.
    Devices(String),
    Cpu,
}

#[derive(Default)]
pub struct Observation {
    pub side: Side,
    pub facts: Facts,
    /// What an earlier check found of this build.
    pub remembered: Figures,
    /// The programs that started.
    pub starts: Option<Seen<Vec<&'static str>>>,
    pub devices: Option<Listing>,
    pub ops: BTreeMap<OpsRun, Seen<OpsReport>>,
    /// What the build did as a private server.
    pub server: Visit,
    /// What the build did as the running service, if the service was asked.
    pub service: Option<Visit>,
    pub laps: BTreeMap<Lap, Laps>,
    /// Each figure is finite.
    pub perplexity: BTreeMap<ComputedOn, Seen<f64>>,
    pub command: Option<Seen<CommandSaid>>,
}

/// What is known without starting anything.
#[derive(Clone, Default)]
pub struct Facts {
    pub id: String,
    pub programs: BTreeSet<String>,
    /// The main GPU back end. `None` for a CPU-only build.
    pub backend: Option<Backend>,
    pub model: ModelFile,
    pub purpose: Purpose,
    pub has_a_projector: bool,
    pub has_chosen_devices: bool,
}

#[derive(Clone, Default)]
pub enum ModelFile {
    #[default]
    NotSet,
    Missing(PathBuf),
    Present,
}

/// The GPUs that a build lists, beside what the machine has.
pub struct Listing {
    pub gpus: Seen<Gpus>,
    pub machine: MachineGpu,
}

pub struct Gpus {
    /// The GPUs' names, grouped by back end. Never empty.
    pub by_back_end: Vec<Vec<String>>,
    /// Whether the build's main back end offers an AMD GPU.
    pub has_amds: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MachineGpu {
    Absent,
    /// No build could use the GPU, for this reason.
    Unusable(&'static str),
    Usable,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CommandSaid {
    Good,
    CannotTell,
}

/// What a server did, up to its first breakdown.
#[derive(Default)]
pub struct Visit {
    /// How many tokens one chat may have. Only [`Probe::Load`] finds that out.
    pub context: Option<usize>,
    /// What [`Probe::Request`] has found.
    pub is_its_reply_garbage: Option<bool>,
    pub placement: Option<Placement>,
    /// Whether the server refused a request without the key. Only a private server is tested for this.
    pub refuses_strangers: Option<bool>,
    pub answers: Transcript,
    /// How many tokens a growing chat reached, within the limits of the context and the time.
    pub depth_reached: Option<u32>,
    pub runs: Vec<Speeds>,
    /// How many of those runs wrote garbage.
    pub garbled_runs: usize,
    /// How many runs were discarded because somebody else's request overlapped them, and would make
    /// the server look slow.
    pub spoilt_runs: usize,
    pub breakdown: Option<Breakdown>,
}

/// The laps up to the first breakdown.
#[derive(Default)]
pub struct Laps {
    pub runs: Vec<Speeds>,
    pub time: Duration,
    pub breakdown: Option<Breakdown>,
}

static NO_LAPS: Laps = Laps {
    runs: Vec::new(),
    time: Duration::ZERO,
    breakdown: None,
};

impl Observation {
    pub fn has(&self, program: &str) -> bool {
        self.facts.programs.contains(program)
    }

    /// The kinds of question that this server is there for.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        let kinds = Kind::all_for(self.facts.purpose).iter().copied();
        kinds.filter(|kind| *kind != Kind::Picture || self.facts.has_a_projector)
    }

    /// The most reliable speed runs: those of a race, else those of the service, else those of the private server.
    pub fn runs(&self) -> &[Speeds] {
        let in_laps = self.laps.values().map(|laps| &laps.runs);
        let as_the_service = self.service.iter().map(|visit| &visit.runs);
        let mut all = in_laps.chain(as_the_service).chain([&self.server.runs]);
        all.find(|runs| !runs.is_empty()).map_or(&[], Vec::as_slice)
    }

    pub fn needs(&self, probe: Probe) -> Need {
        Need {
            side: self.side,
            probe,
        }
    }

    pub fn needs_a_lap(&self, lap: &Lap) -> Need {
        self.needs(Probe::Lap(lap.clone()))
    }

    pub fn laps(&self, lap: &Lap) -> &Laps {
        self.laps.get(lap).unwrap_or(&NO_LAPS)
    }

    pub fn listing(&self) -> Result<&Listing, Need> {
        self.devices
            .as_ref()
            .ok_or_else(|| self.needs(Probe::Devices))
    }

    pub fn ops(&self, run: OpsRun) -> Result<&Seen<OpsReport>, Need> {
        self.ops
            .get(&run)
            .ok_or_else(|| self.needs(Probe::Ops(run)))
    }

    pub fn perplexity(&self, on: ComputedOn) -> Result<&Seen<f64>, Need> {
        self.perplexity
            .get(&on)
            .ok_or_else(|| self.needs(Probe::Perplexity(on)))
    }

    pub fn answer(
        &self,
        question: Question,
        limit: Option<Duration>,
    ) -> Result<Result<&Answer, &Breakdown>, Need> {
        self.of_the_server(self.server.answers.get(question), || {
            Probe::Answer(question, limit)
        })
    }

    pub fn depth_reached(&self, wanted: u32) -> Result<Result<u32, &Breakdown>, Need> {
        self.of_the_server(self.server.depth_reached, || Probe::Depth(wanted))
    }

    /// What a probe of the server has found, or the breakdown that came first.
    pub fn of_the_server<T>(
        &self,
        found: Option<T>,
        probe: impl FnOnce() -> Probe,
    ) -> Result<Result<T, &Breakdown>, Need> {
        match (found, &self.server.breakdown) {
            (Some(found), _) => Ok(Ok(found)),
            (None, Some(breakdown)) => Ok(Err(breakdown)),
            (None, None) => Err(self.needs(probe())),
        }
    }

    pub fn figures(&self) -> Figures {
        let perplexity = self.perplexity.get(&ComputedOn::WhatTheFlagsChoose);
        Figures {
            perplexity: perplexity.and_then(|seen| seen.as_ref().ok()).copied(),
            placement: self.server.placement.clone(),
            ..Figures::default()
        }
    }
}

impl Visit {
    pub fn whole(&self) -> Result<&Self, &Breakdown> {
        match &self.breakdown {
            Some(breakdown) => Err(breakdown),
            None => Ok(self),
        }
    }

    /// Whether most runs wrote garbage.
    /// A small model that is forced to keep writing does so now and then, on any build.
    pub fn mostly_writes_garbage(&self) -> bool {
        2 * self.garbled_runs > self.runs.len()
    }

    /// Whether the server broke down, or refused every question.
    pub fn is_of_no_use(&self) -> bool {
        self.breakdown.is_some() || self.answers.refusal().is_some()
    }
}

impl Gpus {
    pub fn names(&self) -> Vec<String> {
        self.by_back_end.concat()
    }
}
