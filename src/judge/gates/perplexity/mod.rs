//! Catches a build that runs and gives wrong output: its perplexity must be near the last good build's, or its CPU's.

mod meter;

use super::GateRunner;
use super::error::{GateError, GateOutcome};
use crate::base::store::Build;
use crate::base::types::Check;
use crate::server::workload::Purpose;
use meter::{Meter, PROGRAM};

const DEFAULT_TOLERANCE_PERCENT: f64 = 5.0;
/// Some chat models score in the hundreds or thousands on plain text, and harmless changes move such a figure a lot.
const WILD: f64 = 100.0;
const FACTOR_FOR_A_WILD_FIGURE: f64 = 4.0;

/// How far a figure may lie from one that is trusted.
struct Allowance {
    trusted: f64,
    /// There is none where the trusted figure is too wild for one, and the user has set none.
    percent: Option<f64>,
}

impl Allowance {
    fn around(trusted: f64, check: &Check) -> Self {
        let usual = (trusted <= WILD).then_some(DEFAULT_TOLERANCE_PERCENT);
        Self {
            trusted,
            percent: check.perplexity_tolerance.or(usual),
        }
    }

    /// The comparisons go this way round so that NaN is never admitted.
    fn admits(&self, figure: f64) -> bool {
        let ratio = figure / self.trusted;
        match self.percent {
            Some(percent) => (ratio - 1.0).abs() * 100.0 <= percent,
            None => ratio.ln().abs() <= FACTOR_FOR_A_WILD_FIGURE.ln(),
        }
    }

    fn describe(&self, figure: f64) -> String {
        let apart = (figure / self.trusted - 1.0).abs() * 100.0;
        match self.percent {
            Some(percent) => format!("{apart:.1}% apart, with {percent}% allowed"),
            None => format!(
                "this model's figure is too wild to judge by, so only a factor of {FACTOR_FOR_A_WILD_FIGURE} counts"
            ),
        }
    }
}

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    gates.model()?;
    gates.program(PROGRAM)?;
    if gates.setup.workload.purpose() != Purpose::Chat {
        return Err(GateError::cannot_run("this server writes no text"));
    }
    let meter = Meter::new(gates, gates.build)?;
    let baseline = gates
        .baseline
        .filter(|build| build.program(PROGRAM).is_some());
    let figure = match (meter.figure(None), baseline) {
        (Err(error), Some(old)) if error.blames_the_build() && figure_of(gates, old).is_err() => {
            return Err(error.on_both_builds());
        }
        (figure, _) => figure?,
    };
    let detail = match baseline {
        Some(old) => against_the_old_build(gates, &meter, figure, old),
        None => alone(gates, &meter, figure),
    };
    if !matches!(detail, Err(GateError::Failed(..) | GateError::Error(_))) {
        gates.remember_perplexity(gates.build, figure);
    }
    detail
}

fn alone(gates: &GateRunner<'_>, meter: &Meter<'_>, figure: f64) -> GateOutcome {
    match gates.gpus() {
        Ok(_) => against_the_cpu(gates, meter, figure),
        Err(GateError::CannotRun(_)) => Err(GateError::CannotRun(format!(
            "there is neither an earlier build nor a GPU to compare with ({figure:.2})"
        ))),
        Err(error) => Err(error),
    }
}

fn against_the_old_build(
    gates: &GateRunner<'_>,
    meter: &Meter<'_>,
    figure: f64,
    old: &Build,
) -> GateOutcome {
    let check = &gates.setup.check;
    let describe = |allowance: &Allowance| {
        let trusted = allowance.trusted;
        format!(
            "{figure:.2}, and {trusted:.2} on the last good build: {}",
            allowance.describe(figure)
        )
    };
    if let Some(stored) = gates.stored_figures(old).perplexity {
        let allowance = Allowance::around(stored, check);
        if allowance.admits(figure) {
            return Ok(describe(&allowance));
        }
    }

    // A stored figure may be from before an update of the driver, so only a fresh one can blame the build.
    let trusted = match figure_of(gates, old) {
        Ok(trusted) => trusted,
        Err(error) if error.blames_the_build() => return alone(gates, meter, figure),
        Err(error) => return Err(error),
    };
    let allowance = Allowance::around(trusted, check);
    let detail = describe(&allowance);
    let is_alike = allowance.admits(figure);
    if !is_alike && figure > trusted {
        return Err(GateError::bad_build(detail));
    }
    if gates.devices.is_err() {
        return Ok(detail);
    }
    // The old figure has passed no gate yet, or the new one is far better. The CPU tells whether the GPU is right.
    match against_the_cpu(gates, meter, figure) {
        Ok(with_cpu) => Ok(format!("{detail}\n{with_cpu}")),
        Err(error) if is_alike && error.blames_the_build() => Err(error.on_both_builds()),
        // A model that is too large for the CPU must not stop every upgrade.
        Err(error) if is_alike => Ok(format!("{detail}\nnot held against the CPU: {error}")),
        Err(error) => Err(error),
    }
}

/// `figure` is the one on the devices that the flags choose. Where there are several back ends, each is measured.
fn against_the_cpu(gates: &GateRunner<'_>, meter: &Meter<'_>, figure: f64) -> GateOutcome {
    let cpu = meter.on_cpu().map_err(GateError::inconclusive)?;
    let allowance = Allowance::around(cpu, &gates.setup.check);
    gates.on_each_back_end(|devices| {
        let gpu = match devices {
            Some(_) => meter.figure(devices)?,
            None => figure,
        };
        let detail = format!(
            "{gpu:.2} on the GPU, {cpu:.2} on the CPU: {}",
            allowance.describe(gpu)
        );
        if allowance.admits(gpu) {
            return Ok(detail);
        }
        Err(GateError::bad_build(detail))
    })
}

fn figure_of(gates: &GateRunner<'_>, build: &Build) -> Result<f64, GateError> {
    Meter::new(gates, build)?.figure(None)
}

/// What `tune` asks of a candidate. Each error says in words what is wrong.
impl GateRunner<'_> {
    pub fn perplexity(&self) -> Result<f64, String> {
        let figure = self
            .program(PROGRAM)
            .and_then(|_| figure_of(self, self.build));
        figure.map_err(|error| error.to_string())
    }

    /// Fails only where the GPU gives another figure than the build's own CPU code.
    pub fn look_for_wrong_output(&self) -> Result<(), String> {
        if self.devices.is_err() {
            return Ok(());
        }
        match run(self) {
            Err(error) if error.blames_the_build() => Err(format!("perplexity: {error}")),
            _ => Ok(()),
        }
    }

    /// Holds the figure against the `trusted` one of another build, and against the CPU's only where there is none.
    pub fn check_output(&self, trusted: Option<f64>) -> Result<(), String> {
        let Some(trusted) = trusted else {
            return run(self)
                .map(drop)
                .map_err(|error| format!("perplexity: {error}"));
        };
        let own = self.perplexity()?;
        if Allowance::around(trusted, &self.setup.check).admits(own) {
            return Ok(());
        }
        Err(format!(
            "wrong output: its perplexity is {own:.2}, and that of the build in use is {trusted:.2}"
        ))
    }
}
