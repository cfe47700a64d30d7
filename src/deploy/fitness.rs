//! Makes sure that a build which has lain in the store still works, before anything is switched to it.

use std::time::Duration;

use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::process::Job;
use crate::runtime::starts;
use crate::store::Build;
use crate::toolchain::{self, Extent};
use crate::types::{BuildId, Name};

const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("nothing was switched, because the build {id} is damaged: {reason}")]
#[diagnostic(help(
    "`rocbake list` shows the other builds; to get a sound one, run: rocbake build {variant}"
))]
struct Unfit {
    id: BuildId,
    variant: Name,
    reason: String,
}

impl Problem for Unfit {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// A ROCm that is packed or damaged is unpacked again. A damaged build is refused, since making it again can take an hour.
pub fn require_fit(cx: &Context, build: &Build) -> Result<()> {
    let unfit = |reason| Unfit {
        id: build.id().clone(),
        variant: build.variant.clone(),
        reason,
    };
    if let Some(file) = build.damaged_file() {
        return Err(unfit(format!("{file} is missing or changed")).into());
    }

    build.note_use();
    toolchain::restore(cx, build, &Extent::lean())?;

    // One program will do, since they all load the same libraries.
    if let Some(program) = starts::MAIN_PROGRAMS
        .iter()
        .find_map(|name| build.program(name))
        && let Err(failure) = starts::attempt(Job::bare(&cx.host, &program, TIME_LIMIT))?
    {
        return Err(unfit(format!("its programs do not start ({failure})")).into());
    }
    Ok(())
}
