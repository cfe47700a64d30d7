//! Makes sure that a stored build still works, before anything is switched to it.

use std::time::Duration;

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::process::{Failure, Job};
use crate::base::store::Build;
use crate::base::types::{BuildId, Name};
use crate::build::runtime::starts;
use crate::build::toolchain::{self, Extent};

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

/// Unpacks the build's ROCm again if that is packed or damaged.
/// Refuses a damaged build, since a rebuild can take an hour.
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

    match failure_to_start(cx, build)? {
        Some(failure) => Err(unfit(format!("its programs do not start ({failure})")).into()),
        None => Ok(()),
    }
}

/// Tries to start one of the build's programs. One is enough, since they all load the same libraries.
pub fn failure_to_start(cx: &Context, build: &Build) -> Result<Option<Failure>> {
    let mut programs = starts::MAIN_PROGRAMS.iter();
    let Some(program) = programs.find_map(|name| build.program(name)) else {
        return Ok(None);
    };
    Ok(starts::attempt(Job::bare(&cx.host, &program, TIME_LIMIT))?.err())
}
