//! `[check]`, resolved once to what it means.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use jiff::Timestamp;
use serde::Serialize;

use super::Hooks;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::Build;
use crate::base::types::{Check, Gate, Name, ShellLine};
use crate::server::workload::Workload;

/// Dense models spend most of their time in `MUL_MAT`, and mixtures of experts in `MUL_MAT_ID`.
const DEFAULT_OPERATIONS: [&str; 3] = ["MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT"];
const DEFAULT_ROUNDS: usize = 3;
/// The noise cannot be estimated from one round.
const FEWEST_ROUNDS: usize = 2;
const DEFAULT_THRESHOLD_PERCENT: f64 = 10.0;

/// What to run, how to judge it, and the user's hooks.
pub struct Setup {
    pub workload: Workload,
    pub settings: GateSettings,
    pub hooks: Hooks,
}

#[derive(Clone, Serialize)]
pub struct GateSettings {
    /// The gates to run. The required ones are among them.
    pub gates: BTreeSet<Gate>,
    /// The gates that fail if they cannot run.
    pub required: BTreeSet<Gate>,
    /// The gates that the user has chosen by name.
    pub named: BTreeSet<Gate>,
    /// How long one program, one load or one request may take.
    pub time_limit: Duration,
    pub operations: Vec<String>,
    /// Further operations that the models use. A build may lack these, or leave them to the CPU.
    pub operations_of_the_models: BTreeSet<String>,
    pub has_chosen_operations: bool,
    /// The text for perplexity, where that is not the built-in one.
    pub text: Option<PathBuf>,
    /// In per cent. With `None`, the tolerance depends on the model's perplexity.
    pub perplexity_tolerance: Option<f64>,
    /// Whether a much lower perplexity may pass.
    /// An upgrade can lower it by fixing a fault, but other flags or another back end should not.
    pub allows_a_better_perplexity: bool,
    pub speed: SpeedSettings,
    pub command: Option<ShellLine>,
    /// Whether `answers` is to go as deep as the service's real requests have gone.
    #[serde(skip)]
    pub goes_as_deep_as_users: bool,
    /// The length in tokens of the long chat in `answers`.
    #[serde(skip)]
    pub depth_to_reach: Option<u32>,
    /// The old build's workload, if it uses another file of the model than the new build.
    #[serde(skip)]
    pub old_workload: Option<Workload>,
    /// The rules read no clock, so this tells them which figures are recent.
    #[serde(skip)]
    pub now: Timestamp,
}

#[derive(Clone, Serialize)]
pub struct SpeedSettings {
    pub tool: Tool,
    /// If this is empty, the depth follows from the size of the context.
    pub depths: Vec<u32>,
    /// No more of the context than this is used, so that servers with different contexts get the same test.
    pub largest_context: usize,
    pub rounds: usize,
    /// The loss that fails, as a fraction.
    pub threshold: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Tool {
    Server,
    Bench,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0} has no {1}")]
#[diagnostic(help("build it again without the options that turn llama.cpp's tools off"))]
struct NoProgram(Name, &'static str);

impl Problem for NoProgram {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

impl Tool {
    pub fn require_in(self, build: &Build) -> Result<()> {
        if build.program(self.program()).is_none() {
            return Err(NoProgram(build.variant.clone(), self.program()).into());
        }
        Ok(())
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Server => crate::server::PROGRAM,
            Self::Bench => "llama-bench",
        }
    }
}

impl GateSettings {
    pub fn of(check: &Check) -> Self {
        let required = BTreeSet::from_iter(check.require.iter().flatten().copied());
        let chosen = check.gates.as_deref().unwrap_or(Gate::value_variants());
        let operations = match &check.ops {
            Some(operations) if !operations.is_empty() => operations.clone(),
            _ => DEFAULT_OPERATIONS.map(str::to_owned).into(),
        };
        Self {
            gates: chosen.iter().chain(&required).copied().collect(),
            required,
            named: check.gates.iter().flatten().copied().collect(),
            time_limit: check.time_limit(),
            operations,
            operations_of_the_models: BTreeSet::new(),
            has_chosen_operations: check.ops.iter().any(|ops| !ops.is_empty()),
            text: check.text.clone(),
            perplexity_tolerance: check.perplexity_tolerance,
            allows_a_better_perplexity: true,
            speed: SpeedSettings::of(check),
            command: check.command.clone(),
            goes_as_deep_as_users: false,
            depth_to_reach: None,
            old_workload: None,
            now: Timestamp::now(),
        }
    }

    pub fn wants(&self, gate: Gate) -> bool {
        self.gates.contains(&gate)
    }

    pub fn require(&mut self, gate: Gate) {
        self.gates.insert(gate);
        self.required.insert(gate);
    }

    /// The same settings for those of the gates that are `among` these.
    pub fn limited_to(&self, among: &[Gate]) -> Self {
        let mut settings = self.clone();
        settings.gates.retain(|gate| among.contains(gate));
        settings
    }

    pub fn measures_the_server(&self) -> bool {
        self.wants(Gate::Speed) && self.speed.tool == Tool::Server
    }
}

impl SpeedSettings {
    fn of(check: &Check) -> Self {
        let rounds = check
            .rounds
            .map_or(DEFAULT_ROUNDS, |rounds| rounds.get() as usize);
        Self {
            tool: match check.server {
                Some(false) => Tool::Bench,
                Some(true) | None => Tool::Server,
            },
            depths: check.depths.clone().unwrap_or_default(),
            largest_context: usize::MAX,
            rounds: rounds.max(FEWEST_ROUNDS),
            threshold: check.speed_threshold.unwrap_or(DEFAULT_THRESHOLD_PERCENT) / 100.0,
        }
    }
}
