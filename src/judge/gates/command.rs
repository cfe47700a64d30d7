//! Lets a shell line of the user's judge the build.

use super::ruling::{Halt, Ruling};
use crate::judge::GateSettings;
use crate::judge::observe::{CANNOT_TELL, CommandSaid, Observation, Probe};

pub fn rule(new: &Observation, settings: &GateSettings) -> Ruling {
    if settings.command.is_none() {
        return Err(Halt::skipped("no command is set"));
    }
    let seen = new
        .command
        .as_ref()
        .ok_or_else(|| new.needs(Probe::Command))?;
    match seen.as_ref()? {
        CommandSaid::Good => Ok("exit code 0".into()),
        CommandSaid::CannotTell => Err(Halt::could_not_tell(format!(
            "the command said so, with exit code {CANNOT_TELL}"
        ))),
    }
}
