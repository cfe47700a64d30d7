//! Catches a build whose programs do not get as far as reading their arguments.

use super::ruling::{Halt, Ruling};
use crate::judge::observe::{Observation, Probe};

pub fn rule(new: &Observation) -> Ruling {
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
