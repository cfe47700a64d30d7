//! Decides whether a service's incidents are its build's fault. Every function here is pure.
//!
//! Each function takes a service's stints, oldest first. The last stint is the present one.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::base::host::{Drivers, Host, stamp};
use crate::base::types::{BuildId, Sha256};
use crate::server::workload::Workload;

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
pub const INCIDENTS_TO_GO_BACK: u32 = 3;
/// One incident is not enough: it may be chance, or the bad build may have left the GPU in a bad state.
const INCIDENTS_TO_LIFT_A_BAN: u32 = 2;

/// Everything apart from the build that decides how well a server runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    model: Sha256,
    /// The flags and the variables.
    flags: Sha256,
    pub drivers: Drivers,
}

/// A time in which a service ran one build under the same conditions. It ends when the next begins.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stint {
    pub build: BuildId,
    pub since: Timestamp,
    pub conditions: Conditions,
    /// The incidents that could be the build's fault.
    pub incidents: u32,
    pub was_taken_back: bool,
    /// The ban that was imposed when the build was taken back. `None` again once the ban is lifted.
    pub ban: Option<Sha256>,
}

/// The JSON keys are stable.
#[derive(Debug, Serialize)]
pub struct Probation {
    pub build: BuildId,
    pub until: Timestamp,
    /// The number of incidents that count against the build.
    pub incidents: u32,
}

/// What follows from an incident.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Stay,
    /// The listed conditions have changed since the server last ran without an incident.
    OtherCause(Vec<String>),
    /// The build before had incidents too.
    NothingBetter,
    GoBackTo(BuildId),
    /// The incidents continue although this build was taken back, so it was not at fault.
    LiftTheBan(BuildId, Sha256),
}

impl Conditions {
    pub fn of(host: &Host, workload: &Workload) -> Self {
        let files = [workload.sources(), workload.inputs()].concat();
        let stamps = Vec::from_iter(files.iter().map(|file| stamp(file)));
        let mut flags = Vec::from_iter(workload.args.iter().map(|it| (&it.flag, &it.values)));
        flags.sort();
        Self {
            model: Sha256::of_value(&(files, stamps)),
            flags: Sha256::of_value(&(flags, &workload.env)),
            drivers: Drivers::of(host),
        }
    }

    fn changes_since(&self, before: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        if self.model != before.model {
            changes.push("the model".to_owned());
        }
        if self.flags != before.flags {
            changes.push("the flags or the variables".to_owned());
        }
        changes.extend(self.drivers.changes_since(&before.drivers));
        changes
    }
}

impl Stint {
    pub fn new(build: BuildId, conditions: Conditions, since: Timestamp) -> Self {
        Self {
            build,
            since,
            conditions,
            incidents: 0,
            was_taken_back: false,
            ban: None,
        }
    }
}

/// The probation of the build in service, if it is on probation. That is the week after the build's first start.
pub fn probation(stints: &[Stint], now: Timestamp) -> Option<Probation> {
    let present = stints.last()?;
    let until = stints[first_place(stints, &present.build)].since + WEEK;
    let was_taken_back = of_build(stints, &present.build).any(|stint| stint.was_taken_back);
    (now < until && !was_taken_back).then(|| Probation {
        build: present.build.clone(),
        until,
        incidents: incidents_of(stints, &present.build, &present.conditions).unwrap_or(0),
    })
}

/// Decides what to do just after the present stint has had an incident that could be its build's fault.
pub fn verdict(stints: &[Stint], now: Timestamp) -> Verdict {
    let [earlier @ .., present] = stints else {
        return Verdict::Stay;
    };
    let Some(last) = earlier.last() else {
        return Verdict::Stay;
    };
    let is_recent = now < present.since + WEEK;
    if let Some(ban) = last.ban
        && last.conditions == present.conditions
        && is_recent
        && present.incidents >= INCIDENTS_TO_LIFT_A_BAN
    {
        return Verdict::LiftTheBan(last.build.clone(), ban);
    }
    if let Some(verdict) = against_the_build_before(stints, now) {
        return verdict;
    }
    let changes = present.conditions.changes_since(&last.conditions);
    if is_recent && last.incidents == 0 && !changes.is_empty() {
        return Verdict::OtherCause(changes);
    }
    Verdict::Stay
}

/// Compares the build with the one that served before it.
/// `None` unless the build is on probation, and the other build is older.
fn against_the_build_before(stints: &[Stint], now: Timestamp) -> Option<Verdict> {
    let present = stints.last()?;
    let probation = probation(stints, now)?;
    let before = stints.iter().rfind(|stint| stint.build != present.build)?;
    // `before` is the newer build, and the user has rolled back from it. Switching to it would be no rollback.
    if first_place(stints, &before.build) > first_place(stints, &present.build) {
        return None;
    }
    let has_been_taken_back = of_build(stints, &before.build).any(|stint| stint.was_taken_back);
    Some(
        match incidents_of(stints, &before.build, &present.conditions) {
            None => Verdict::OtherCause(present.conditions.changes_since(&before.conditions)),
            Some(_) if probation.incidents < INCIDENTS_TO_GO_BACK => Verdict::Stay,
            Some(0) if !has_been_taken_back => Verdict::GoBackTo(before.build.clone()),
            Some(_) => Verdict::NothingBetter,
        },
    )
}

/// The earlier builds that `gc` must keep.
pub fn builds_to_keep(stints: &[Stint]) -> Vec<&BuildId> {
    let runs = Vec::from_iter(stints.chunk_by(|one, next| one.build == next.build));
    let incidents = |run: &[Stint]| run.iter().map(|stint| stint.incidents).sum::<u32>();
    let came_through = runs.windows(2).rfind(|pair| {
        let has_served_a_week = pair[1][0].since >= pair[0][0].since + WEEK;
        has_served_a_week && !pair[0].iter().any(|stint| stint.was_taken_back)
    });
    // With nightly upgrades no build serves a week.
    // So also keep the last build without an incident, while the builds after it fail.
    let last_good = runs.windows(2).rfind(|pair| incidents(pair[0]) == 0);
    let last_good = last_good.filter(|pair| incidents(pair[1]) > 0);
    let pairs = came_through.into_iter().chain(last_good);
    pairs.map(|pair| &pair[0][0].build).collect()
}

fn of_build<'a>(stints: &'a [Stint], build: &BuildId) -> impl Iterator<Item = &'a Stint> {
    stints.iter().filter(move |stint| stint.build == *build)
}

fn first_place(stints: &[Stint], build: &BuildId) -> usize {
    stints
        .iter()
        .take_while(|stint| stint.build != *build)
        .count()
}

/// The build's incidents under these conditions. `None` if it has never served under them.
fn incidents_of(stints: &[Stint], build: &BuildId, conditions: &Conditions) -> Option<u32> {
    let alike = of_build(stints, build).filter(|stint| stint.conditions == *conditions);
    alike
        .map(|stint| stint.incidents)
        .reduce(u32::saturating_add)
}

#[cfg(test)]
mod tests;
