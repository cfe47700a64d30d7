//! Catches a server that dies, hangs, answers wrongly or leaves the GPU, where the last good build did not.

use std::cmp::Reverse;

use super::reference;
use super::ruling::{Halt, Ruling, require_model, require_program, unless_broken};
use crate::judge::GateSettings;
use crate::judge::observe::{Grade, Kind, Observation, Question, Transcript, Visit, time_to_hang};
use crate::server::PROGRAM;
use crate::server::placement::Placement;
use crate::server::workload::Purpose;

/// The server fits a model to the memory that is free just now, so a slightly smaller share on the GPU is no fault.
const LEAST_SHARE_ON_GPU: f64 = 0.95;
const LEAST_SHARE_ON_ANOTHER_BACK_END: f64 = 0.1;

pub fn rule(new: &Observation, old: Option<&Observation>, settings: &GateSettings) -> Ruling {
    require_model(new)?;
    require_program(new, old, PROGRAM)?;
    let mut has_a_reference = false;
    if let Some(old) = old.filter(|old| old.has(PROGRAM)) {
        let reference = reference::of(old, settings)?;
        has_a_reference = unless_broken(reference.whole())?.is_some();
        require_answers_as_good(new, old, &reference.answers)?;
        // Skip this for a new upload of the model, which may simply be smaller.
        if settings.old_workload.is_none() {
            require_as_much_on_the_gpu(new, old, reference)?;
        }
    } else {
        for kind in new.kinds().filter(|kind| kind.tests_the_model()) {
            ask_as_needed(new, kind, &Transcript::default())?;
        }
    }

    let Visit {
        answers, placement, ..
    } = &new.server;
    if let Some(refusal) = answers.refusal() {
        return Err(Halt::broken(format!(
            "no question got a usable answer: {refusal}"
        )));
    }
    match new.server.refuses_strangers {
        Some(true) => {}
        Some(false) => {
            return Err(Halt::broken(
                "it has a key, and takes a request without that key",
            ));
        }
        None => {
            return Err(Halt::could_not_tell(
                "it gave no answer to a request without the key",
            ));
        }
    }
    let mut depth_reached = None;
    if new.facts.purpose == Purpose::Chat
        && let Some(wanted) = settings.depth_to_reach
    {
        depth_reached = Some(new.depth_reached(wanted)??);
    }
    let strengths = answers.strengths();
    let mut detail = if !strengths.is_empty() {
        format!("right in {strengths}")
    } else if has_a_reference {
        "the server answers; the model is too weak for these questions on both builds".into()
    } else {
        return Err(Halt::skipped(
            "the model got no question right, and no earlier build shows whether it can",
        ));
    };
    if let Some(depth) = depth_reached {
        detail += &format!("; a chat went on to {depth} tokens");
    }
    if let Some(placement) = placement.as_ref().filter(|it| it.bytes_on_gpu > 0) {
        detail += &format!("; {} on the GPU", placement.amount_on_gpu());
    }
    Ok(detail)
}

/// Asks one question of this kind. Asks the kind's other questions only if the answer is worse than the `known` one.
fn ask_as_needed(new: &Observation, kind: Kind, known: &Transcript) -> Result<(), Halt> {
    let mut questions: Vec<_> = kind.ways().collect();
    questions.sort_by_key(|question| Reverse(known.grade(*question)));
    let to_match = known.grade(questions[0]).unwrap_or(Grade::Right);
    for (index, question) in questions.into_iter().enumerate() {
        let limit = known.get(question).map(|answer| time_to_hang(answer.time));
        let answer = new.answer(question, limit)??;
        if index == 0 && answer.graded.grade >= to_match {
            break;
        }
    }
    Ok(())
}

fn require_answers_as_good(
    new: &Observation,
    old: &Observation,
    known: &Transcript,
) -> Result<(), Halt> {
    for kind in new.kinds() {
        ask_as_needed(new, kind, known)?;
        let answers = &new.server.answers;
        let Some(loss) = answers.loss_against(known, kind) else {
            continue;
        };
        // The service runs under other limits than a private server.
        // So before blaming the new build, put the same questions to the old build in a private server.
        for question in kind.ways() {
            unless_broken(old.answer(question, None)?)?;
        }
        return Err(match answers.loss_against(&old.server.answers, kind) {
            Some(confirmed) => Halt::worse(confirmed),
            None => Halt::could_not_tell(format!(
                "{loss}\nStarted in the same way, the old build does no better."
            )),
        });
    }
    Ok(())
}

fn require_as_much_on_the_gpu(
    new: &Observation,
    old: &Observation,
    reference: &Visit,
) -> Result<(), Halt> {
    let Some(known) = reference
        .placement
        .as_ref()
        .filter(|it| it.bytes_on_gpu > 0)
    else {
        return Ok(());
    };
    if new.facts.backend.is_none() {
        return Ok(());
    }
    let Some(placement) = &new.server.placement else {
        return Err(Halt::could_not_tell(format!(
            "its log does not say where the model lies\nTo take this build all the same, run: rocbake use {}",
            new.facts.id
        )));
    };
    // Another back end lays a model out in its own way.
    let least = if new.facts.backend == old.facts.backend {
        LEAST_SHARE_ON_GPU
    } else {
        LEAST_SHARE_ON_ANOTHER_BACK_END
    };
    let is_less_than =
        |old: &Placement| (placement.bytes_on_gpu as f64) < old.bytes_on_gpu as f64 * least;
    if !is_less_than(known) {
        return Ok(());
    }

    // The remembered placement may be from a night with more free memory, so load the old build again.
    unless_broken(old.answer(Question::first(old.facts.purpose), None)?)?;
    let finding = format!(
        "it puts {} of the model on the GPU",
        placement.amount_on_gpu()
    );
    match &old.server.placement {
        Some(old) if is_less_than(old) => Err(Halt::worse(format!(
            "{finding}, and the old build {}",
            old.amount_on_gpu()
        ))),
        Some(_) => Ok(()),
        None => Err(Halt::could_not_tell(format!(
            "{finding}, and the old build did not get as far"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::types::Gate;
    use crate::judge::gates::fake::{Fake, Trial};
    use crate::judge::observe::Side;
    use crate::judge::{Fault, GateStatus};

    fn grading(grade: fn(Question) -> Grade) -> Fake {
        Fake {
            grade,
            ..Fake::GOOD
        }
    }

    fn wrong_where(is_wrong: bool) -> Grade {
        if is_wrong { Grade::Wrong } else { Grade::Right }
    }

    #[test]
    fn a_kind_that_is_lost_in_every_way_fails_and_one_flipped_answer_does_not() {
        let loses_json = grading(|question| wrong_where(question.kind == Kind::Json));
        let unsure = grading(|question| wrong_where(question.way == 0));

        let lost = Trial::of(Gate::Answers, loses_json, Some(Fake::GOOD));

        assert_eq!(lost.fault(), Some(Fault::Worse));
        assert!(lost.result.detail.starts_with("JSON went wrong"));
        assert_eq!(
            Trial::of(Gate::Answers, unsure, Some(Fake::GOOD)).fault(),
            None
        );
    }

    #[test]
    fn a_weak_model_fails_nothing_and_shows_nothing_without_an_old_build() {
        let weak = grading(|_| Grade::Wrong);
        assert_eq!(
            Trial::of(Gate::Answers, weak, Some(weak)).result.status,
            GateStatus::Passed
        );
        assert_eq!(
            Trial::of(Gate::Answers, weak, None).result.status,
            GateStatus::Skipped
        );
    }

    #[test]
    fn beside_a_service_a_good_build_needs_nothing_of_the_old_one() {
        let trial = Trial::beside(Fake::GOOD, Gate::Answers, Fake::GOOD, Fake::GOOD);
        assert_eq!(trial.result.status, GateStatus::Passed);
        assert!(trial.needs.iter().all(|need| need.side == Side::New));
    }

    #[test]
    fn a_loss_against_the_service_that_the_old_build_shares_in_private_blames_no_build() {
        let wrong = grading(|_| Grade::Wrong);
        let trial = Trial::beside(Fake::GOOD, Gate::Answers, wrong, wrong);
        assert_eq!(trial.fault(), Some(Fault::Unclear));
    }

    #[test]
    fn less_on_the_gpu_counts_only_if_the_old_build_gets_more_there_now() {
        let half = Fake {
            bytes_on_gpu: 50,
            ..Fake::GOOD
        };
        let fault = |old| Trial::beside(Fake::GOOD, Gate::Answers, half, old).fault();
        assert_eq!(fault(Fake::GOOD), Some(Fault::Worse));
        assert_eq!(fault(half), None);
    }
}
