//! One build with one list of arguments, and what its runs have shown.

use serde::{Deserialize, Serialize};

use super::contest::mean;
use crate::actions::adoption::name_of_build;
use crate::actions::compare::Side;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::store::Build;
use crate::base::types::Check;
use crate::build::recipe;
use crate::build::runtime::{self, Devices, Runtime};
use crate::judge::speeds::Speeds;
use crate::judge::{Subject, Tool};
use crate::server::PROGRAM;
use crate::server::workload::Workload;

/// A score is based on the time for a typical exchange, which reads `READ` tokens and writes `WRITTEN` tokens.
const READ: f64 = 2000.0;
const WRITTEN: f64 = 500.0;

#[derive(Clone)]
pub struct Candidate {
    pub build: Build,
    /// The name to type for the build in a command.
    pub build_name: String,
    pub workload: Workload,
    pub runtime: Runtime,
    /// The devices that it was put on, where the build offers a choice.
    devices: Option<String>,
    /// The flags that the tuning has set.
    pub tuned_flags: ServerArgs,
    pub runs: Vec<Run>,
    pub fault: Option<CandidateFault>,
}

/// What a tuning has found of a candidate, in a form to store.
#[derive(Serialize, Deserialize)]
pub struct CandidateRecord {
    build_name: String,
    devices: Option<String>,
    args: Vec<String>,
    tuned_flags: Vec<String>,
    runs: Vec<Run>,
    fault: Option<CandidateFault>,
}

/// Tokens a second.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Run {
    pub prompt: f64,
    /// A server for embeddings or ranking writes nothing.
    pub generation: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum CandidateFault {
    /// It crashed, hung or ran out of memory.
    Failed(String),
    /// Its output is wrong, or could not be shown to be right.
    Refused(String),
}

impl Run {
    pub fn of(speeds: &Speeds) -> Self {
        let of_kind = |is_prompt: bool| {
            let alike = speeds
                .iter()
                .filter(|(test, _)| (test.n_gen == 0) == is_prompt);
            mean(&alike.map(|(_, speed)| *speed).collect::<Vec<_>>())
        };
        Self {
            prompt: of_kind(true),
            generation: Some(of_kind(false)).filter(|speed| *speed > 0.0),
        }
    }

    /// Exchanges a second.
    pub fn score(self) -> f64 {
        let writing = self.generation.map_or(0.0, |speed| WRITTEN / speed);
        1.0 / (READ / self.prompt + writing)
    }
}

impl Candidate {
    pub fn new(cx: &Context, build: Build, workload: &Workload) -> Result<Self> {
        Tool::Server.require_in(&build)?;
        let state = cx.store.state()?;
        let settings = recipe::settings_of(cx, &build.variant, &state)?;
        let workload = workload.with_env(&settings.env);
        Ok(Self {
            runtime: workload.runtime(cx, &build)?,
            build_name: name_of_build(&state, &build.variant, build.id()),
            workload,
            devices: None,
            tuned_flags: ServerArgs::default(),
            runs: Vec::new(),
            fault: None,
            build,
        })
    }

    /// The baseline first, and then the builds that were named or else each variant's newest, once for each back end.
    ///
    /// The baseline keeps the flags that it has. All the others get the `typed` flags on top of those.
    pub fn all(
        cx: &Context,
        baseline: Build,
        named: &[String],
        workload: &Workload,
        typed: &ServerArgs,
    ) -> Result<Vec<Self>> {
        let mut arguments = workload.args.clone();
        arguments.merge(typed);
        let baseline = Self::new(cx, baseline, workload)?;
        let mut all = vec![baseline.clone()];
        if !arguments.mean_the_same_as(&workload.args) {
            all.push(baseline.with(arguments.clone()));
        }
        let names = if named.is_empty() {
            &runnable_variants(cx)?
        } else {
            named
        };
        for name in names {
            let Side { build, device, .. } = Side::find(cx, name)?;
            let plain = Self::new(cx, build, workload)?.with(arguments.clone());
            let each = match device {
                Some(device) => vec![plain.on(device)],
                None => plain.on_each_back_end()?,
            };
            for candidate in each {
                if !all.iter().any(|known| known.is_the_same_as(&candidate)) {
                    all.push(candidate);
                }
            }
        }
        Ok(all)
    }

    fn on_each_back_end(mut self) -> Result<Vec<Self>> {
        let Ok(devices) = Devices::of(&self.build, &self.runtime, Check::default().time_limit())?
        else {
            return Ok(vec![self]);
        };
        let back_ends: Vec<_> = devices.by_back_end().collect();
        // If the user has chosen among one back end's cards, keep that choice for that back end.
        let chosen = self.workload.value("--device").map(str::to_owned);
        let has_chosen_from = |names: &[String]| {
            chosen
                .iter()
                .flat_map(|list| list.split(','))
                .any(|name| names.iter().any(|own| own.eq_ignore_ascii_case(name)))
        };
        if let [only] = back_ends[..] {
            if chosen.as_deref() != Some("none") && !has_chosen_from(only) {
                self.workload.args.remove("--device");
            }
            return Ok(vec![self]);
        }
        let on = |names: &[String]| match &chosen {
            Some(chosen) if has_chosen_from(names) => self.on(chosen),
            _ => self.on(&names.join(",")),
        };
        Ok(back_ends.into_iter().map(on).collect())
    }

    fn on(&self, devices: &str) -> Self {
        let mut candidate = self.clone();
        if self.workload.value("--device") != Some(devices) {
            candidate.workload.args.set("--device", devices);
        }
        candidate.devices = Some(devices.to_owned());
        candidate
    }

    /// The same build with other arguments, before any run.
    pub fn with(&self, arguments: ServerArgs) -> Self {
        let mut candidate = self.clone();
        candidate
            .tuned_flags
            .merge(&arguments.not_in(&self.workload.args));
        candidate.workload.args = arguments;
        candidate.runs.clear();
        candidate
    }

    /// What sets it apart, in a few words.
    pub fn label(&self) -> String {
        let mut label = self.build_name.clone();
        if let Some(devices) = &self.devices {
            label += &format!(":{devices}");
        }
        if !self.tuned_flags.is_empty() {
            label += &format!(" {}", self.tuned_flags);
        }
        label
    }

    pub fn subject(&self) -> Subject {
        Subject {
            name: self.label(),
            build: self.build.clone(),
            workload: self.workload.clone(),
        }
    }

    pub fn record(&self) -> CandidateRecord {
        CandidateRecord {
            build_name: self.build_name.clone(),
            devices: self.devices.clone(),
            args: self.workload.args.words(),
            tuned_flags: self.tuned_flags.words(),
            runs: self.runs.clone(),
            fault: self.fault.clone(),
        }
    }

    /// Restores a candidate from the entrant with the same build and devices. `entrants` are the candidates before any
    /// flag is tried.
    pub fn from_record(record: CandidateRecord, entrants: &[Self]) -> Option<Self> {
        let is_its_origin =
            |it: &&Self| it.build_name == record.build_name && it.devices == record.devices;
        let mut candidate = entrants.iter().find(is_its_origin)?.clone();
        candidate.workload.args = ServerArgs::parse(&record.args);
        candidate.tuned_flags = ServerArgs::parse(&record.tuned_flags);
        candidate.runs = record.runs;
        candidate.fault = record.fault;
        Some(candidate)
    }

    fn is_the_same_as(&self, other: &Self) -> bool {
        let (own, others) = (&self.workload, &other.workload);
        self.build.id() == other.build.id()
            && own.env == others.env
            && own.args.mean_the_same_as(&others.args)
    }

    pub fn mean(&self) -> Option<Run> {
        let prompts: Vec<_> = self.runs.iter().map(|run| run.prompt).collect();
        let generations: Vec<_> = self.runs.iter().filter_map(|run| run.generation).collect();
        (!prompts.is_empty()).then(|| Run {
            prompt: mean(&prompts),
            generation: (!generations.is_empty()).then(|| mean(&generations)),
        })
    }
}

fn runnable_variants(cx: &Context) -> Result<Vec<String>> {
    let state = cx.store.state()?;
    let mut names = Vec::new();
    for (name, variant) in &state.variants {
        if let Some(head) = variant.head()
            && let Ok(Some(build)) = cx.store.build(&head.id, name)
            && build.program(PROGRAM).is_some()
            && (build.manifest.recipe.main_backend().is_some() || !cx.host.has_amd_gpu())
            && runtime::can_run_here(&cx.host, &build, &variant.settings.env)
        {
            names.push(name.to_string());
        }
    }
    Ok(names)
}
