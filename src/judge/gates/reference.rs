//! What the last good build's server does. It is all observed before the new build is loaded, so each loads only once.

use super::speed;
use crate::base::types::Gate;
use crate::judge::GateSettings;
use crate::judge::observe::{Kind, Need, Observation, Probe, Visit};

/// What the old build's server did: as the running service if that was asked, or else as a private server.
pub(super) fn of<'a>(old: &'a Observation, settings: &GateSettings) -> Result<&'a Visit, Need> {
    if let Some(visit) = &old.service {
        return Ok(visit);
    }
    gather(old, settings)?;
    Ok(&old.server)
}

/// Requests every answer, and then speed runs until their mean is exact enough.
pub fn gather(old: &Observation, settings: &GateSettings) -> Result<(), Need> {
    let visit = &old.server;
    if visit.breakdown.is_some() {
        return Ok(());
    }
    if settings.wants(Gate::Answers) {
        let mut questions = old.kinds().flat_map(Kind::ways);
        if let Some(question) = questions.find(|question| visit.answers.get(*question).is_none()) {
            return Err(old.needs(Probe::Answer(question, None)));
        }
    }
    let has_runs_left =
        visit.runs.len() + visit.spoilt_runs < speed::most_runs_in_one_load(&settings.speed);
    if settings.measures_the_server()
        && has_runs_left
        && !speed::is_steady(&visit.runs, &settings.speed)
    {
        return Err(old.needs(Probe::Run));
    }
    Ok(())
}

/// Whether the running service can stand in for the old build. Only a private server shows where the model lies.
/// If that is still needed, the private server may as well answer the questions too.
pub fn can_come_from_the_service(old: &Observation, settings: &GateSettings) -> Result<bool, Need> {
    if old.remembered.placement.is_some() || !settings.wants(Gate::Answers) {
        return Ok(true);
    }
    Ok(old.listing()?.gpus.is_err())
}
