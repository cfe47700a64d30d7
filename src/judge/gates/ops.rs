//! Catches a GPU kernel that computes something else than the CPU does.

use super::ruling::{Halt, Ruling, require_gpus, require_program, unless_broken};
use crate::judge::GateSettings;
use crate::judge::observe::{OPS_PROGRAM, Observation, OpsReport, OpsRun};

/// A broken kernel fails hundreds of cases, and a few are enough to name it.
const MOST_NAMED: usize = 5;

#[derive(Default)]
struct Tally {
    passed: u32,
    unsteady: Vec<String>,
    inherited: Vec<String>,
}

pub fn rule(new: &Observation, old: Option<&Observation>, settings: &GateSettings) -> Ruling {
    require_program(new, old, OPS_PROGRAM)?;
    let devices = require_gpus(new)?.names();
    let old = old.filter(|old| old.has(OPS_PROGRAM) && old.facts.id != new.facts.id);
    let mut tally = Tally::default();
    for device in &devices {
        for operation in settings
            .operations
            .iter()
            .chain(&settings.operations_of_the_models)
        {
            let run = OpsRun {
                device: device.clone(),
                tests: operation.clone(),
                attempt: 0,
            };
            if settings.operations.contains(operation) || is_offered(new, old, &run)? {
                test_operation(new, old, &run, &mut tally)?;
            }
        }
    }

    let mut detail = format!("{} tests on {}", tally.passed, devices.join(", "));
    if !tally.unsteady.is_empty() {
        detail += &format!("\npassed at the second try: {}", named(&tally.unsteady));
    }
    if !tally.inherited.is_empty() {
        detail += &format!(
            "\nfailed, but the last good build fails them too: {}",
            named(&tally.inherited)
        );
    }
    Ok(detail)
}

/// Whether either build computes this operation on this device. An older source may not know it at all.
fn is_offered(new: &Observation, old: Option<&Observation>, run: &OpsRun) -> Result<bool, Halt> {
    let has_tests = |report: &OpsReport| report.passed + report.failed > 0;
    if has_tests(new.ops(run.clone())?.as_ref()?) {
        return Ok(true);
    }
    let Some(old) = old else {
        return Ok(false);
    };
    Ok(unless_broken(old.ops(run.clone())?.as_ref())?.is_some_and(has_tests))
}

/// The test data is random, so a good build fails a case now and then. A case counts only if it fails a second time.
fn test_operation(
    new: &Observation,
    old: Option<&Observation>,
    run: &OpsRun,
    tally: &mut Tally,
) -> Result<(), Halt> {
    let what = format!("{} on {}", run.tests, run.device);
    let OpsReport {
        passed,
        failed,
        failing_cases,
    } = new.ops(run.clone())?.as_ref()?;
    if *passed == 0 && *failed == 0 {
        return Err(Halt::broken(format!("{what}: no test ran")));
    }
    tally.passed += passed;
    let mut cases = failing_cases.clone();
    if *failed > 0 && cases.is_empty() {
        cases.push(run.tests.clone());
    }

    let mut broken = Vec::new();
    for case in cases {
        let again = OpsRun {
            tests: case.clone(),
            attempt: 1,
            ..run.clone()
        };
        match unless_broken(new.ops(again.clone())?.as_ref())? {
            Some(report) if report.failed == 0 && report.passed > 0 => tally.unsteady.push(case),
            Some(report) if is_inherited(old, &again, report.failed)? => tally.inherited.push(case),
            _ => broken.push(case),
        }
        if broken.len() == MOST_NAMED {
            break;
        }
    }
    if broken.is_empty() {
        return Ok(());
    }
    let mut detail = format!("{what}: only {passed} of {} tests passed", passed + failed);
    if broken != [run.tests.as_str()] {
        detail += &format!("; these failed twice: {}", named(&broken));
    }
    Err(Halt::worse(detail))
}

/// Whether the last good build has at least as many failures in this case, in two runs. False if it lacks the case.
fn is_inherited(old: Option<&Observation>, case: &OpsRun, failures: u32) -> Result<bool, Halt> {
    let Some(old) = old else {
        return Ok(false);
    };
    for attempt in [1, 2] {
        let run = OpsRun {
            attempt,
            ..case.clone()
        };
        let report = unless_broken(old.ops(run)?.as_ref())?;
        if report.is_none_or(|report| report.failed < failures.max(1)) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn named(cases: &[String]) -> String {
    let first = cases[..cases.len().min(MOST_NAMED)].join(", ");
    match cases.len().saturating_sub(MOST_NAMED) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use crate::base::types::Gate;
    use crate::judge::Fault;
    use crate::judge::gates::fake::{Fake, Trial};

    fn failing(fails_a_case: fn(usize) -> bool) -> Fake {
        Fake {
            fails_a_case,
            ..Fake::GOOD
        }
    }

    #[test]
    fn a_case_counts_only_if_it_fails_twice_and_the_old_build_passes_it() {
        let once = failing(|attempt| attempt == 0);
        let always = failing(|_| true);
        let fault = |new, old| Trial::of(Gate::Ops, new, Some(old)).fault();

        assert_eq!(fault(once, Fake::GOOD), None);
        assert_eq!(fault(always, always), None);
        assert_eq!(fault(always, Fake::GOOD), Some(Fault::Worse));
        assert_eq!(
            fault(always, failing(|attempt| attempt == 1)),
            Some(Fault::Worse)
        );
    }
}
