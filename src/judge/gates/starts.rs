//! Catches a build whose programs do not get as far as reading their arguments.

use super::ruling::{Halt, Ruling, require_program};
use crate::build::runtime::starts::MAIN_PROGRAMS;
use crate::judge::observe::{Observation, Probe};

pub fn rule(new: &Observation, old: Option<&Observation>) -> Ruling {
    for name in MAIN_PROGRAMS {
        if old.is_some_and(|old| old.has(name)) {
            require_program(new, old, name)?;
        }
    }
    let seen = new
        .starts
        .as_ref()
        .ok_or_else(|| new.needs(Probe::Starts))?;
    let started = seen.as_ref()?;
    if started.is_empty() {
        return Err(Halt::skipped("the build has none of the usual programs"));
    }
    Ok(started.join(", "))
}
