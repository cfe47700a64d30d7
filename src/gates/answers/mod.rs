//! Catches a server that dies, hangs, answers wrongly or leaves the GPU, where the last good build did not.

mod ask;
mod chat;
mod questions;
mod transcript;

pub use transcript::{Transcript, Unanswered};

use super::GateRunner;
use super::error::{GateError, GateOutcome};
use super::survey::Survey;
use crate::measure::placement::Placement;

/// The server fits a model to the memory that is free just now, so a little less means nothing.
const LEAST_SHARE_ON_GPU: f64 = 0.95;

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    gates.require_server()?;
    let new = gates.new_survey()?;
    let Some(old) = gates.reference()? else {
        return alone(gates, new);
    };
    let verdict = against(gates, new, old);
    if !verdict.as_ref().is_err_and(GateError::blames_the_build) {
        return verdict;
    }
    // The service runs with other limits than a private server does, and what was stored may be out of date.
    let control = gates.old_survey()?;
    match (verdict, against(gates, new, control)) {
        (_, Err(error)) if error.blames_the_build() => Err(error),
        (Err(error), _) => Err(error.on_both_builds()),
        (verdict, _) => verdict,
    }
}

fn alone(gates: &GateRunner<'_>, new: &Survey) -> GateOutcome {
    let transcript = new.transcript(gates)?;
    if let Some(refusal) = transcript.refusal() {
        return Err(GateError::bad_build(format!(
            "no question got a usable answer: {refusal}"
        )));
    }
    gates.remember_placement(gates.build, new.placement);
    let strengths = transcript.strengths();
    if strengths.is_empty() {
        return Err(GateError::cannot_run(
            "the model got no question right, and there is no earlier build to compare with",
        ));
    }
    Ok(format!("right in {strengths}"))
}

fn against(gates: &GateRunner<'_>, new: &Survey, old: &Survey) -> GateOutcome {
    let Ok(old_transcript) = &old.answers else {
        return alone(gates, new).map_err(GateError::on_both_builds);
    };
    let transcript = new.transcript(gates)?;
    if let Some(loss) = transcript.loss_against(old_transcript) {
        return Err(GateError::bad_build(loss));
    }
    if let Some(refusal) = transcript.refusal() {
        let error = GateError::bad_build(format!("no question got a usable answer: {refusal}"));
        return Err(error.on_both_builds());
    }
    require_as_much_on_the_gpu(new.placement, old.placement)?;
    gates.remember_placement(gates.build, new.placement);

    let strengths = transcript.strengths();
    let mut detail = if strengths.is_empty() {
        "the server answers; the model is too weak for these questions on both builds".to_owned()
    } else {
        format!("right in {strengths}")
    };
    if let Some(placement) = new.placement.filter(|it| it.mebibytes_on_gpu > 0.0) {
        detail += &format!("; {placement} on the GPU");
    }
    Ok(detail)
}

fn require_as_much_on_the_gpu(
    new: Option<Placement>,
    old: Option<Placement>,
) -> Result<(), GateError> {
    let Some(old) = old.filter(|old| old.mebibytes_on_gpu > 0.0) else {
        return Ok(());
    };
    let Some(new) = new else {
        return Err(GateError::could_not_tell(
            "its log does not say where the model lies",
        ));
    };
    if new.mebibytes_on_gpu < old.mebibytes_on_gpu * LEAST_SHARE_ON_GPU {
        return Err(GateError::bad_build(format!(
            "it puts {new} of the model on the GPU, and the old build {old}"
        )));
    }
    Ok(())
}
