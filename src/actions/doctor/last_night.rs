//! Tells how the last night went.

use crate::base::context::Context;
use crate::diagnose::{Finding, Level};
use crate::history::nights;

const ID: &str = "last-night";

pub fn finding(cx: &Context) -> Option<Finding> {
    let night = nights::read(&cx.store, &[]).pop()?;
    let day = night.time.strftime("%F");
    if let Some(skipped) = night.skipped.first().filter(|_| night.outcome.is_good()) {
        let cause = format!(
            "{} stays behind {}, since {}.",
            night.variant, skipped.versions, skipped.reason
        );
        let fix = format!(
            "To try those versions again, run: rocbake upgrade {} --retry",
            night.variant
        );
        return Some(Finding::new(ID, Level::Warning, cause, fix));
    }
    if night.outcome.is_good() {
        let cause = format!("The last look for an upgrade, on {day}, went well.");
        return Some(Finding::new(ID, Level::Ok, cause, ""));
    }
    let cause = format!(
        "{} was not upgraded on {day}: {}",
        night.variant,
        night.summary()
    );
    Some(Finding::new(
        ID,
        Level::Warning,
        cause,
        "To see why, run: rocbake explain",
    ))
}
