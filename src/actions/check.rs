//! `check`: puts a build that is in the store through the gates.

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Build, PauseReason, Store};
use crate::base::types::Check;
use crate::build::runtime::Runtime;
use crate::deploy::Policy;
use crate::judge::choice::Choice;
use crate::judge::{GateResult, GateRun, GpuRequest, Occasion, with_the_gpu};

/// Without `against`, the baseline is the variant's build before this one.
pub fn run(
    cx: &Context,
    build: &Build,
    against: Option<&str>,
    flags: Check,
    policy: Policy,
) -> Result<Vec<GateResult>> {
    let setup = Choice::for_stored_variant(cx, &build.variant, flags)?.resolve();
    for note in &Runtime::new(cx, build, &setup.workload.env)?.notes {
        cx.progress.note(note);
    }
    let baseline = match against {
        Some(name) => Some(cx.store.find_build(Some(name))?),
        None => last_good(&cx.store, build)?,
    };
    let gate_run = GateRun {
        cx,
        build,
        baseline: baseline.as_ref(),
        setup: &setup,
        occasion: Occasion::Inquiry,
    };
    let request = GpuRequest {
        hooks: &setup.hooks,
        policy,
        reason: PauseReason::Check,
    };
    with_the_gpu(cx, &request, |gpu| gate_run.run(gpu))
}

/// The newest of the variant's builds before this one that is still in the store.
fn last_good(store: &Store, build: &Build) -> Result<Option<Build>> {
    let state = store.state()?;
    let Some(variant) = state.variants.get(&build.variant) else {
        return Ok(None);
    };
    let history = &variant.history;
    let place = history.iter().position(|entry| entry.id == *build.id());
    let earlier = &history[..place.unwrap_or(history.len())];
    for entry in earlier.iter().rev() {
        if let Some(found) = store.build(&entry.id, &build.variant)? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
