//! `use` and `rollback`.

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::Build;
use crate::deploy::{self, Draft, Policy};
use crate::history::nights;
use crate::history::objection::Objection;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("another rocbake switched builds meanwhile, so nothing was changed")]
#[diagnostic(help("`rocbake list` shows the builds, and `rocbake use` switches to any of them"))]
struct Overtaken;

impl Problem for Overtaken {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub fn make_current(cx: &Context, policy: Policy, build: &Build) -> Result<()> {
    deploy::require_fit(cx, build)?;
    if let Some(night) = nights::night_that_held(&cx.store, build.id()) {
        let objection = Objection::FailedItsGates(Box::new(night));
        cx.progress.warn(format!(
            "this build {objection}\nTo go back from it, run: rocbake rollback"
        ));
    }
    deploy::change(cx, policy, |draft| {
        draft.make_current(build);
        Ok(())
    })
}

/// Goes back to what was current before, or to a variant's build before its newest.
pub fn roll_back(cx: &Context, policy: Policy, variant: Option<&str>) -> Result<Build> {
    let variant = match variant {
        Some(typed) => Some(cx.store.find_variant(typed)?),
        None => None,
    };
    // Checking the build can take minutes. So find it with a throwaway draft, and check it before the change begins.
    let earlier = Draft::new(cx, cx.store.state()?).roll_back(variant.as_ref())?;
    let build = cx.store.require_build(&earlier.id, &earlier.variant)?;
    deploy::require_fit(cx, &build)?;

    deploy::change(cx, policy, |draft| {
        if draft.roll_back(variant.as_ref())? != earlier {
            return Err(Overtaken.into());
        }
        Ok(())
    })?;
    Ok(build)
}
