//! Tells how the last night went.

use jiff::{SignedDuration, Timestamp};

use crate::actions::schedule::Installed;
use crate::base::context::Context;
use crate::diagnose::{Finding, Level};
use crate::history::{ServiceRecord, nights};

const ID: &str = "last-night";
/// A night comes once a day, and may take hours.
const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(40);

pub fn finding(cx: &Context) -> Option<Finding> {
    let night = nights::read(&cx.store, &[]).pop()?;
    let day = night.time.strftime("%F");
    if night.outcome.is_good()
        && let Some(skipped) = night.skipped.first()
    {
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
        // The service has failed since that night, and the service's own finding reports the failure.
        if ServiceRecord::last_incident(&cx.store)
            .is_some_and(|incident| incident.time > night.time)
        {
            return None;
        }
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

/// Warns if no night has run for too long. A night that never begins leaves no record, so this goes by the time.
pub fn overdue(cx: &Context) -> Option<Finding> {
    let installed = Timestamp::try_from(Installed::read(cx)?.since?).ok()?;
    let last = nights::read(&cx.store, &[]).pop().map(|night| night.time);
    let since = last.unwrap_or(installed).max(installed);
    if Timestamp::now().duration_since(since) < LONGEST_GAP {
        return None;
    }
    let cause = format!(
        "The timer is overdue: no night has run since {}.",
        since.strftime("%F")
    );
    let fix = "Unless the machine was off all that time, install the timer anew. To do so, run: rocbake schedule";
    Some(Finding::new("timer", Level::Warning, cause, fix))
}
