//! The gates. Each is a pure function of what has been observed, and names the probe that it still needs.

mod answers;
mod command;
mod device;
#[cfg(test)]
mod fake;
mod ops;
mod perplexity;
pub mod reference;
mod ruling;
mod speed;
mod starts;

use super::observe::{Need, Observation};
use super::{Fault, GateResult, GateSettings, GateStatus, speeds};
use crate::base::types::Gate;
use ruling::{Halt, Ruling};

const ON_BOTH_BUILDS: &str = "The last good build does not pass this either.";

/// `old` is the last good build, which the new one is to be no worse than.
pub fn judge(
    gate: Gate,
    new: &Observation,
    old: Option<&Observation>,
    settings: &GateSettings,
) -> Result<GateResult, Need> {
    let (status, detail) = match apply_rule(gate, new, old, settings) {
        Ok(detail) => (GateStatus::Passed, detail),
        Err(Halt::Needs(need)) => return Err(need),
        Err(Halt::Skipped(reason)) if settings.required.contains(&gate) => (
            GateStatus::Failed(Fault::Inconclusive),
            format!("required, but {reason}"),
        ),
        Err(Halt::Skipped(reason)) => (GateStatus::Skipped, reason),
        Err(Halt::Failed(Fault::Broken, detail)) if is_broken_too(gate, old, settings)? => (
            GateStatus::Failed(Fault::Inconclusive),
            format!("{detail}\n{ON_BOTH_BUILDS}"),
        ),
        Err(Halt::Failed(fault, detail)) => (GateStatus::Failed(fault), detail),
    };
    Ok(GateResult {
        name: gate,
        status,
        detail,
        speed: if gate == Gate::Speed {
            speeds::at_the_greatest_depth(new.runs())
        } else {
            None
        },
    })
}

/// Runs the same gate on the last good build alone. If that build fails too, the failure says nothing of the new one.
fn is_broken_too(
    gate: Gate,
    old: Option<&Observation>,
    settings: &GateSettings,
) -> Result<bool, Need> {
    let Some(old) = old else {
        return Ok(false);
    };
    match apply_rule(gate, old, None, settings) {
        Err(Halt::Needs(need)) => Err(need),
        Ok(_) | Err(Halt::Skipped(_) | Halt::Failed(Fault::Worse, _)) => Ok(false),
        Err(Halt::Failed(..)) => Ok(true),
    }
}

fn apply_rule(
    gate: Gate,
    new: &Observation,
    old: Option<&Observation>,
    settings: &GateSettings,
) -> Ruling {
    match gate {
        Gate::Starts => starts::rule(new, old),
        Gate::Device => device::rule(new),
        Gate::Ops => ops::rule(new, old, settings),
        Gate::Answers => answers::rule(new, old, settings),
        Gate::Perplexity => perplexity::rule(new, old, settings),
        Gate::Speed => speed::rule(new, old, settings),
        Gate::Command => command::rule(new, settings),
    }
}

#[cfg(test)]
mod tests {
    use super::fake::{Fake, Trial};
    use super::*;

    const CRASHES: Fake = Fake {
        breaks: Some(Fault::Broken),
        ..Fake::GOOD
    };

    #[test]
    fn a_crash_blames_the_build_only_where_the_old_build_has_none() {
        for gate in Trial::settings().gates {
            let alone = Trial::of(gate, CRASHES, Some(Fake::GOOD));
            let both = Trial::of(gate, CRASHES, Some(CRASHES));

            assert_eq!(alone.fault(), Some(Fault::Broken), "{gate}");
            assert_eq!(both.fault(), Some(Fault::Inconclusive), "{gate}");
            assert!(both.result.detail.ends_with(ON_BOTH_BUILDS));
        }
    }

    #[test]
    fn a_program_that_is_killed_from_outside_blames_no_build() {
        let killed = Fake {
            breaks: Some(Fault::Disturbed),
            ..Fake::GOOD
        };
        for gate in Trial::settings().gates {
            let trial = Trial::of(gate, killed, Some(Fake::GOOD));
            assert_eq!(trial.fault(), Some(Fault::Disturbed), "{gate}");
        }
    }

    #[test]
    fn a_good_build_passes_each_gate() {
        for gate in Trial::settings().gates {
            let trial = Trial::of(gate, Fake::GOOD, Some(Fake::GOOD));
            assert_eq!(trial.result.status, GateStatus::Passed, "{gate}");
        }
    }

    #[test]
    fn a_required_gate_that_cannot_run_fails() {
        let mut settings = Trial::settings();
        settings.require(Gate::Speed);
        let result = judge(Gate::Speed, &Observation::default(), None, &settings).unwrap();
        assert_eq!(result.detail, "required, but no model is set");
        assert_eq!(result.fault(), Some(Fault::Inconclusive));
    }
}
