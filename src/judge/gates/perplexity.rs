//! Catches a build that runs and gives wrong output: its perplexity must be near the last good build's, or its CPU's.

use super::ruling::{
    Halt, Ruling, on_each_back_end, require_gpus, require_model, require_program, unless_broken,
};
use crate::judge::observe::{ComputedOn, Observation, PERPLEXITY_PROGRAM};
use crate::judge::{Fault, GateSettings};
use crate::server::workload::Purpose;

const DEFAULT_TOLERANCE_PERCENT: f64 = 5.0;
/// Some chat models score in the hundreds or thousands on plain text, and harmless changes move such a figure a lot.
const WILD: f64 = 100.0;
const FACTOR_FOR_A_WILD_FIGURE: f64 = 4.0;
/// Repeated measurements of one build differ by less than this share.
const SAME_FIGURE: f64 = 0.005;

/// How far a figure may lie from one that is trusted.
struct Allowance {
    trusted: f64,
    /// `None` if the trusted figure is above `WILD` and the user has set no tolerance. A factor then applies.
    percent: Option<f64>,
}

impl Allowance {
    fn around(trusted: f64, settings: &GateSettings) -> Self {
        let usual = (trusted <= WILD).then_some(DEFAULT_TOLERANCE_PERCENT);
        Self {
            trusted,
            percent: settings.perplexity_tolerance.or(usual),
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

pub fn rule(new: &Observation, old: Option<&Observation>, settings: &GateSettings) -> Ruling {
    require_model(new)?;
    require_program(new, old, PERPLEXITY_PROGRAM)?;
    if new.facts.purpose != Purpose::Chat {
        return Err(Halt::skipped("this server writes no text"));
    }
    let figure = *new.perplexity(ComputedOn::WhatTheFlagsChoose)?.as_ref()?;
    match old.filter(|old| old.has(PERPLEXITY_PROGRAM)) {
        Some(old) => {
            let detail = against_the_old_build(new, old, figure, settings)?;
            require_no_drift(old, figure, settings)?;
            Ok(detail)
        }
        None => alone(new, figure, settings),
    }
}

/// Fails if small changes have added up over several builds.
/// The earlier builds' figures count only if the last good build still gives its remembered figure.
fn require_no_drift(old: &Observation, figure: f64, settings: &GateSettings) -> Result<(), Halt> {
    let earlier = old.remembered.recent_perplexities(settings.now);
    let best = earlier.map(|(_, figure)| figure).fold(figure, f64::min);
    let allowance = Allowance::around(best, settings);
    if allowance.admits(figure) {
        return Ok(());
    }
    let fresh = unless_broken(old.perplexity(ComputedOn::WhatTheFlagsChoose)?.as_ref())?;
    let is_unchanged = |(fresh, known): (&f64, f64)| (fresh / known - 1.0).abs() < SAME_FIGURE;
    if !fresh
        .zip(old.remembered.perplexity)
        .is_some_and(is_unchanged)
    {
        return Ok(());
    }
    Err(Halt::worse(format!(
        "{figure:.2}, and {best:.2} on the best build of the last 30 days: {}",
        allowance.describe(figure)
    )))
}

fn alone(new: &Observation, figure: f64, settings: &GateSettings) -> Ruling {
    match require_gpus(new) {
        Ok(_) => against_the_cpu(new, settings),
        Err(Halt::Skipped(_)) => Err(Halt::Skipped(format!(
            "there is neither an earlier build nor a GPU to compare with ({figure:.2})"
        ))),
        Err(halt) => Err(halt),
    }
}

fn against_the_old_build(
    new: &Observation,
    old: &Observation,
    figure: f64,
    settings: &GateSettings,
) -> Ruling {
    let describe = |allowance: &Allowance| {
        let trusted = allowance.trusted;
        format!(
            "{figure:.2}, and {trusted:.2} on the last good build: {}",
            allowance.describe(figure)
        )
    };
    if let Some(remembered) = old.remembered.perplexity {
        let allowance = Allowance::around(remembered, settings);
        if allowance.admits(figure) {
            return Ok(describe(&allowance));
        }
    }

    // A remembered figure may be from before a driver update, so measure the old build again before
    // blaming the new one.
    let Some(&trusted) = unless_broken(old.perplexity(ComputedOn::WhatTheFlagsChoose)?.as_ref())?
    else {
        return alone(new, figure, settings);
    };
    let allowance = Allowance::around(trusted, settings);
    let detail = describe(&allowance);
    let is_alike = allowance.admits(figure);
    if !is_alike && (figure > trusted || !settings.allows_a_better_perplexity) {
        return Err(Halt::worse(detail));
    }
    if new.listing()?.gpus.is_err() {
        return Ok(detail);
    }
    // Either the old figure has passed no gate yet, or the new figure is far better.
    // Compare with the CPU to see whether the GPU is right.
    match against_the_cpu(new, settings) {
        Ok(with_cpu) => Ok(format!("{detail}\n{with_cpu}")),
        // A model that is too large for the CPU must not stop every upgrade.
        Err(Halt::Failed(fault, reason)) if is_alike && fault != Fault::Broken => {
            Ok(format!("{detail}\nnot held against the CPU: {reason}"))
        }
        Err(halt) => Err(halt),
    }
}

fn against_the_cpu(new: &Observation, settings: &GateSettings) -> Ruling {
    let cpu = match new.perplexity(ComputedOn::Cpu)? {
        Ok(figure) => *figure,
        Err(breakdown) => {
            let reason = format!(
                "the run on the CPU, which gives the right figure, failed: {}",
                breakdown.detail
            );
            return Err(Halt::Failed(Fault::Inconclusive, reason));
        }
    };
    let allowance = Allowance::around(cpu, settings);
    on_each_back_end(new, |devices| {
        let on = devices.map_or(ComputedOn::WhatTheFlagsChoose, ComputedOn::Devices);
        let gpu = *new.perplexity(on)?.as_ref()?;
        let detail = format!(
            "{gpu:.2} on the GPU, {cpu:.2} on the CPU: {}",
            allowance.describe(gpu)
        );
        if !allowance.admits(gpu) {
            return Err(Halt::broken(detail));
        }
        Ok(detail)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::types::Gate;
    use crate::judge::gates::fake::{Fake, Trial};
    use crate::judge::observe::Side;

    fn scoring(perplexity: f64, on_the_cpu: f64) -> Fake {
        Fake {
            perplexity,
            on_the_cpu,
            ..Fake::GOOD
        }
    }

    fn fault(new: Fake, old: Fake) -> Option<Fault> {
        Trial::of(Gate::Perplexity, new, Some(old)).fault()
    }

    #[test]
    fn a_worse_figure_fails_and_a_better_one_passes_if_the_cpu_agrees() {
        assert_eq!(fault(scoring(11.0, 11.0), Fake::GOOD), Some(Fault::Worse));
        assert_eq!(fault(scoring(8.0, 8.0), Fake::GOOD), None);
        assert_eq!(fault(scoring(8.0, 10.0), Fake::GOOD), Some(Fault::Broken));
    }

    #[test]
    fn a_gpu_that_is_wrong_with_both_builds_blames_neither() {
        let wrong = scoring(50.0, 10.0);
        assert_eq!(fault(wrong, wrong), Some(Fault::Inconclusive));
    }

    #[test]
    fn a_wild_figure_fails_only_by_a_large_factor() {
        let wild = |figure| scoring(figure, figure);
        assert_eq!(fault(wild(3000.0), wild(1000.0)), None);
        assert_eq!(fault(wild(5000.0), wild(1000.0)), Some(Fault::Worse));
    }

    #[test]
    fn a_remembered_figure_spares_a_load_and_never_blames() {
        let alike = Trial::beside(Fake::GOOD, Gate::Perplexity, Fake::GOOD, Fake::GOOD);
        let moved = scoring(12.0, 12.0);

        assert_eq!(
            Vec::from_iter(alike.needs.iter().map(|need| need.side)),
            [Side::New]
        );
        assert_eq!(
            Trial::beside(Fake::GOOD, Gate::Perplexity, moved, moved).fault(),
            None
        );
    }
}
