//! Catches a server that dies, hangs, answers wrongly or leaves the GPU, where the last good build did not.

mod ask;
mod chat;
mod questions;
mod transcript;

pub use questions::Kind;
pub use transcript::{Transcript, Unanswered};

use super::GateRunner;
use super::error::{GateError, GateOutcome};
use super::survey::Survey;
use crate::server::placement::Placement;

/// The server fits a model to the memory that is free just now, so a little less means nothing.
const LEAST_SHARE_ON_GPU: f64 = 0.95;

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    gates.require_server()?;
    let new = gates.new_survey()?;
    let reference = gates.reference()?;
    if let Some(reference) = reference {
        require_answers_as_good(gates, new, reference)?;
        require_as_much_on_the_gpu(gates, new, reference)?;
    }
    let transcript = new.transcript(gates)?;
    if let Some(refusal) = transcript.refusal() {
        let error = GateError::bad_build(format!("no question got a usable answer: {refusal}"));
        return Err(if reference.is_some() {
            error.on_both_builds()
        } else {
            error
        });
    }
    gates.remember_placement(gates.build, new.placement.clone());

    let strengths = transcript.strengths();
    let mut detail = match reference.map(|survey| &survey.answers) {
        _ if !strengths.is_empty() => format!("right in {strengths}"),
        Some(Ok(_)) => {
            "the server answers; the model is too weak for these questions on both builds".into()
        }
        Some(Err(_)) | None => {
            return Err(GateError::cannot_run(
                "the model got no question right, and no earlier build shows whether it can",
            ));
        }
    };
    if let Some(placement) = new.placement.as_ref().filter(|it| it.bytes_on_gpu > 0) {
        detail += &format!("; {} on the GPU", placement.amount_on_gpu());
    }
    Ok(detail)
}

fn require_answers_as_good(
    gates: &GateRunner<'_>,
    new: &Survey,
    reference: &Survey,
) -> Result<(), GateError> {
    // The service runs with other limits than a private server does, so only a private start can blame the build.
    let transcript = match new.transcript(gates) {
        Err(error) if error.blames_the_build() && gates.old_survey()?.answers.is_err() => {
            return Err(error.on_both_builds());
        }
        transcript => transcript?,
    };
    let Some(loss) = transcript.loss_against(reference.answers_given()) else {
        return Ok(());
    };
    match transcript.loss_against(gates.old_survey()?.answers_given()) {
        Some(confirmed) => Err(GateError::bad_build(confirmed)),
        None => Err(GateError::bad_build(loss).on_both_builds()),
    }
}

fn require_as_much_on_the_gpu(
    gates: &GateRunner<'_>,
    new: &Survey,
    reference: &Survey,
) -> Result<(), GateError> {
    let Some(known) = reference
        .placement
        .as_ref()
        .filter(|old| old.bytes_on_gpu > 0)
    else {
        return Ok(());
    };
    let Some(new) = &new.placement else {
        return Err(GateError::could_not_tell(&format!(
            "its log does not say where the model lies\nTo take this build all the same, run: rocbake use {}",
            gates.build.id()
        )));
    };
    let is_less_than =
        |old: &Placement| (new.bytes_on_gpu as f64) < old.bytes_on_gpu as f64 * LEAST_SHARE_ON_GPU;
    if !is_less_than(known) {
        return Ok(());
    }
    // What is known may be from a night with more free memory.
    let new = new.amount_on_gpu();
    match &gates.old_survey()?.placement {
        Some(old) if is_less_than(old) => Err(GateError::bad_build(format!(
            "it puts {new} of the model on the GPU, and the old build {}",
            old.amount_on_gpu()
        ))),
        Some(_) => Ok(()),
        None => Err(GateError::could_not_tell(&format!(
            "it puts {new} of the model on the GPU, and the old build did not get as far"
        ))),
    }
}
