//! Catches a build whose programs do not get as far as reading their arguments.

use super::Judge;
use super::halt::{Halt, Judgement};
use crate::runtime::starts::{MAIN_PROGRAMS, attempt};

pub fn run(judge: &Judge<'_>) -> Judgement {
    let mut started = Vec::new();
    for name in MAIN_PROGRAMS {
        let Some(program) = judge.build.program(name) else {
            continue;
        };
        if let Err(reason) = attempt(judge.runtime.job(&program, judge.limit))? {
            return Err(Halt::after(&reason, format!("{name}: {reason}")));
        }
        started.push(name);
    }
    if started.is_empty() {
        return Err(Halt::cannot_run("the build has none of the usual programs"));
    }
    Ok(started.join(", "))
}
