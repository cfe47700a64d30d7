//! Builds one version, and decides whether it is good or bad.

use serde::{Deserialize, Serialize};

use super::{BisectError, Bisection, Version, ends};
use crate::base::error::{Blame, Error, Result};
use crate::base::store::{Build, PauseReason};
use crate::base::types::{Gate, Pins, Recipe, Settings};
use crate::build::pipeline::{BuildRequest, Refresh};
use crate::judge::{Fault, GateResult, GateRun, GateStatus, GpuRequest, Occasion, with_the_gpu};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BisectVerdict {
    Good,
    Bad,
    Skipped,
}

impl BisectVerdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Skipped => "skipped",
        }
    }

    fn because(self, detail: String) -> Test {
        Test {
            verdict: self,
            detail,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Test {
    pub verdict: BisectVerdict,
    pub detail: String,
}

impl Bisection<'_> {
    pub(super) fn test(&self, base: &Pins, version: &Version) -> Result<Test> {
        let recipe = ends::asking_for(&self.template, base, self.project, &version.to_string())?;
        let build = match self.resolve_and_build(base, &recipe) {
            Ok(build) => build,
            Err(error) if !error.blame().is_outside() => return Ok(self.unbuildable(&error)),
            Err(error) => return Err(error),
        };
        let mut baseline = None;
        let compares = [Gate::Answers, Gate::Perplexity, Gate::Speed];
        if self.setup.workload.has_a_model() && compares.into_iter().any(|gate| self.runs(gate)) {
            baseline = Some(self.build(self.good.clone())?);
        }
        let gate_run = GateRun {
            cx: self.cx,
            build: &build,
            baseline: baseline.as_ref(),
            setup: &self.setup,
            occasion: Occasion::Inquiry,
        };
        let request = GpuRequest {
            hooks: &self.setup.hooks,
            policy: self.policy,
            reason: PauseReason::Bisect,
        };
        let gates = with_the_gpu(self.cx, &request, |gpu| gate_run.run(gpu))?;
        self.weigh(&gates)
    }

    fn resolve_and_build(&self, base: &Pins, recipe: &Recipe) -> Result<Build> {
        self.build(ends::resolve(
            self.cx,
            &self.template,
            base,
            recipe,
            Refresh::default(),
        )?)
    }

    fn build(&self, pins: Pins) -> Result<Build> {
        let settings = Settings {
            env: self.setup.workload.env.clone(),
            ..Settings::default()
        };
        let request = BuildRequest::pinned(&self.template.variant, self.recipe(), &settings, pins);
        Ok(request.build(self.cx)?.build)
    }

    fn unbuildable(&self, error: &Error) -> Test {
        let detail = error.to_string().replace('\n', ": ");
        // A build that does not start is never published, so the `starts` gate would never see this failure.
        if error.is_failure_to_start() && self.runs(Gate::Starts) {
            return BisectVerdict::Bad.because(detail);
        }
        BisectVerdict::Skipped.because(detail)
    }

    fn weigh(&self, gates: &[GateResult]) -> Result<Test> {
        for gate in gates {
            if gate.blame() == Some(Blame::Versions) {
                return Ok(BisectVerdict::Bad.because(words(gate)));
            }
        }
        let has_command = self.setup.settings.command.is_some();
        for gate in gates {
            match gate.status {
                GateStatus::Passed => {}
                GateStatus::Skipped if !self.setup.settings.named.contains(&gate.name) => {}
                GateStatus::Failed(Fault::OutOfMemory) => {
                    return Err(BisectError::OutOfMemory(words(gate)).into());
                }
                GateStatus::Failed(Fault::Disturbed) => {
                    return Err(BisectError::Disturbed(words(gate)).into());
                }
                GateStatus::Failed(Fault::Unclear) => {
                    return Ok(BisectVerdict::Skipped.because(words(gate)));
                }
                // The user's command could not tell for this version, and may for the next.
                _ if gate.name == Gate::Command && has_command => {
                    return Ok(BisectVerdict::Skipped.because(words(gate)));
                }
                _ => return Err(BisectError::NoJudge(words(gate)).into()),
            }
        }
        Ok(BisectVerdict::Good.because("no gate failed".into()))
    }

    fn runs(&self, gate: Gate) -> bool {
        self.setup.settings.wants(gate)
    }
}

fn words(gate: &GateResult) -> String {
    match gate.name {
        // The detail of this gate already names the command.
        Gate::Command => gate.detail.clone(),
        name => format!("{name}: {}", gate.detail),
    }
}
