//! Catches a build whose programs do not get as far as reading their arguments.

use super::GateRunner;
use super::error::{GateError, GateOutcome};
use crate::build::runtime::starts::{MAIN_PROGRAMS, attempt};

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    let mut started = Vec::new();
    for name in MAIN_PROGRAMS {
        let Some(program) = gates.build.program(name) else {
            continue;
        };
        if let Err(reason) = attempt(gates.runtime.job(&program, gates.limit))? {
            return Err(GateError::after(&reason, format!("{name}: {reason}")));
        }
        started.push(name);
    }
    if started.is_empty() {
        return Err(GateError::cannot_run(
            "the build has none of the usual programs",
        ));
    }
    Ok(started.join(", "))
}
