//! `check`: puts a build that is in the store through the gates.

use crate::context::Context;
use crate::error::Result;
use crate::gates::{GateResult, GateRunner, Hooks, refuse_missing_model};
use crate::recipe;
use crate::runtime::Runtime;
use crate::store::{Build, Store};
use crate::types::{Check, Name, Settings};

/// Without `against`, the baseline is the variant's build before this one.
pub fn run(
    cx: &Context,
    build: &Build,
    against: Option<&str>,
    flags: Check,
) -> Result<Vec<GateResult>> {
    mention_overruled_variables(cx, build)?;
    let settings = settings_for(cx, &build.variant, flags)?;
    let baseline = match against {
        Some(name) => Some(cx.store.find_build(Some(name))?),
        None => last_good(&cx.store, build)?,
    };
    judge(cx, build, &settings, baseline.as_ref())
}

/// The variant's settings, with the keys of `[check]` that the command line sets on top.
pub(super) fn settings_for(cx: &Context, variant: &Name, flags: Check) -> Result<Settings> {
    let mut settings = recipe::settings_of(variant, &cx.host, &cx.store.state()?);
    refuse_missing_model(&flags)?;
    settings.check = flags.over(settings.check);
    Ok(settings)
}

/// Runs the gates between the user's hooks.
pub(super) fn judge(
    cx: &Context,
    build: &Build,
    settings: &Settings,
    baseline: Option<&Build>,
) -> Result<Vec<GateResult>> {
    let hooks = Hooks {
        cx,
        check: &settings.check,
        variant: &build.variant,
    };
    hooks
        .around(|| GateRunner::new(cx, build, settings, baseline)?.run())?
        .done()
}

fn mention_overruled_variables(cx: &Context, build: &Build) -> Result<()> {
    let settings = cx.store.state()?.settings(&build.variant);
    for note in &Runtime::new(cx, build, &settings.env)?.notes {
        cx.progress.note(note);
    }
    Ok(())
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
