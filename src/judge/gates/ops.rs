//! Catches a GPU kernel that computes something else than the CPU does.

use super::error::{GateError, GateOutcome};
use super::{GateFault, GateRunner};
use crate::base::process::Finished;
use crate::base::store::Build;
use crate::build::runtime::{Devices, Runtime};

const PROGRAM: &str = "test-backend-ops";
const FLASH_ATTENTION: &str = "FLASH_ATTN_EXT";
/// Dense models spend their time in the first, and mixtures of experts in the second.
const DEFAULT_OPERATIONS: [&str; 3] = ["MUL_MAT", "MUL_MAT_ID", FLASH_ATTENTION];
/// With rocWMMA, other head sizes reach a kernel that aborts the whole run.
const ROCWMMA_HEAD_SIZES: &str = "hsk=(64|128|256),";
/// A broken kernel fails hundreds of cases, and a few are enough to name it.
const MOST_NAMED: usize = 5;

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    gates.program(PROGRAM)?;
    let devices = gates.gpus()?.names();
    let operations = match &gates.setup.check.ops {
        Some(operations) if !operations.is_empty() => {
            operations.iter().map(String::as_str).collect()
        }
        _ => DEFAULT_OPERATIONS.to_vec(),
    };
    let mut tally = Tally::default();
    for device in devices {
        let new = Tester {
            gates,
            build: gates.build,
            runtime: gates.runtime.clone(),
            device,
        };
        for operation in &operations {
            test_operation(&new, operation, &mut tally)?;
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

#[derive(Default)]
struct Tally {
    passed: u32,
    unsteady: Vec<String>,
    inherited: Vec<String>,
}

/// The test data is random, so a good build fails a case now and then. Only a case that fails again is held against it.
fn test_operation(new: &Tester<'_>, operation: &str, tally: &mut Tally) -> Result<(), GateError> {
    let what = format!("{operation} on {}", new.device);
    let (passed, all, mut cases) = match new.run(operation)? {
        Report::Passed(count) => {
            tally.passed += count;
            return Ok(());
        }
        Report::Failed { passed, all, cases } => (passed, all, cases),
        Report::Crashed(reason) => return Err(no_result(new, operation, reason)?),
        Report::NothingRan => {
            return Err(no_result(new, operation, format!("{what}: no test ran"))?);
        }
    };
    tally.passed += passed;
    // An older program does not list them, so the whole operation is run again.
    if cases.is_empty() {
        cases.push(operation.to_owned());
    }

    let old = new.of_last_good_build()?;
    let mut broken = Vec::new();
    for case in cases {
        match new.run(&case)? {
            Report::Passed(_) => tally.unsteady.push(case),
            Report::Failed { passed, all, .. }
                if is_inherited(old.as_ref(), &case, all - passed)? =>
            {
                tally.inherited.push(case)
            }
            _ => broken.push(case),
        }
        if broken.len() == MOST_NAMED {
            break;
        }
    }
    if broken.is_empty() {
        return Ok(());
    }
    let mut detail = format!("{what}: only {passed} of {all} tests passed");
    if broken != [operation] {
        detail += &format!("; these failed twice: {}", named(&broken));
    }
    Err(GateError::bad_build(detail))
}

/// The error for a run that crashed or tested nothing. It blames the build only if the last good one does better.
fn no_result(new: &Tester<'_>, operation: &str, reason: String) -> Result<GateError, GateError> {
    let error = GateError::bad_build(reason);
    let Some(old) = new.of_last_good_build()? else {
        return Ok(error);
    };
    Ok(match old.run(operation)? {
        Report::Crashed(_) | Report::NothingRan => error.on_both_builds(),
        Report::Passed(_) | Report::Failed { .. } => error,
    })
}

/// Whether the last good build runs the case and fails as much of it, twice. A case that it lacks excuses nothing.
fn is_inherited(old: Option<&Tester<'_>>, case: &str, failures: u32) -> Result<bool, GateError> {
    let Some(old) = old else { return Ok(false) };
    for _ in 0..2 {
        match old.run(case)? {
            Report::Failed { passed, all, .. } if all - passed >= failures => {}
            _ => return Ok(false),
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

/// One build's test-backend-ops on one device.
struct Tester<'a> {
    gates: &'a GateRunner<'a>,
    build: &'a Build,
    runtime: Runtime,
    device: &'a str,
}

enum Report {
    Passed(u32),
    Failed {
        passed: u32,
        all: u32,
        cases: Vec<String>,
    },
    Crashed(String),
    /// With no GPU, or an unknown operation, the program tests nothing, says OK and exits 0.
    NothingRan,
}

impl Tester<'_> {
    /// There is none where no other build can run the tests on this device.
    fn of_last_good_build(&self) -> Result<Option<Self>, GateError> {
        let gates = self.gates;
        let Some(build) = gates.baseline else {
            return Ok(None);
        };
        if build.id() == self.build.id() || build.program(PROGRAM).is_none() {
            return Ok(None);
        }
        let Ok(runtime) = gates.setup.workload.runtime(gates.cx, build) else {
            return Ok(None);
        };
        let Ok(devices) = Devices::of(build, &runtime, gates.limit)? else {
            return Ok(None);
        };
        if !devices.names().iter().any(|name| name == self.device) {
            return Ok(None);
        }
        Ok(Some(Self {
            build,
            runtime,
            ..*self
        }))
    }

    /// `tests` is an operation, or one case as the program prints it.
    fn run(&self, tests: &str) -> Result<Report, GateError> {
        let program = self.build.bin().join(PROGRAM);
        let job = self.runtime.job(&program, self.gates.limit);
        let mut job = job.args(["-b", self.device, "-o", tests]);
        let uses_rocwmma = self.build.manifest.recipe.rocwmma && Devices::is_rocm(self.device);
        if tests == FLASH_ATTENTION && uses_rocwmma {
            job = job.args(["-p", ROCWMMA_HEAD_SIZES]);
        }
        let finished = job.run()?;
        let what = format!("{tests} on {}", self.device);
        let failure = match self.gates.require_success(&what, &finished) {
            Ok(()) => None,
            Err(GateError::Failed(GateFault::Build, reason)) => Some(reason),
            Err(error) => return Err(error),
        };
        let (passed, all) = count(&finished).unwrap_or_default();
        if passed < all {
            let cases = failing_cases(&finished);
            return Ok(Report::Failed { passed, all, cases });
        }
        if let Some(reason) = failure {
            return Ok(Report::Crashed(reason));
        }
        if passed == 0 {
            return Ok(Report::NothingRan);
        }
        Ok(Report::Passed(passed))
    }
}

/// The two numbers of the line `11/12 tests passed`.
fn count(finished: &Finished) -> Option<(u32, u32)> {
    finished.output().lines().find_map(|line| {
        let (passed, all) = line.trim().strip_suffix(" tests passed")?.split_once('/')?;
        Some((passed.parse().ok()?, all.parse().ok()?))
    })
}

fn failing_cases(finished: &Finished) -> Vec<String> {
    let output = finished.output();
    let listed = output
        .lines()
        .map(str::trim)
        .skip_while(|line| *line != "Failing tests:")
        .skip(1);
    listed
        .take_while(|line| line.ends_with(')'))
        .map(str::to_owned)
        .collect()
}
