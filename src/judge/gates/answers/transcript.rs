//! One server's answers, and how they hold up against another's.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ask::{Answer, Grade, ask};
use super::questions::{Kind, Question, WAYS};
use crate::base::types::Running;
use crate::base::types::text::join;
use crate::server::client::ServerClient;
use crate::server::connection::RequestError;

/// A server that takes this many times as long as the other did, and a minute more, is taken to hang.
const HANG_FACTOR: u32 = 10;
const HANG_SLACK: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Transcript(BTreeMap<Question, Answer>);

/// A question at which the server died or hung.
pub struct Unanswered {
    pub question: Question,
    pub error: RequestError,
    pub before: Transcript,
}

impl Transcript {
    /// Asks each of these kinds in every way. This is for the server that another will be held against.
    pub fn whole(
        client: &ServerClient,
        kinds: &[Kind],
        step: &Running<'_>,
    ) -> Result<Self, Unanswered> {
        let mut transcript = Self::default();
        for (done, kind) in kinds.iter().enumerate() {
            step.advance(done as u64, Some(kinds.len() as u64));
            for question in ways(*kind) {
                transcript.ask(client, question, client.limit)?;
            }
        }
        Ok(transcript)
    }

    /// Asks one question of each kind, and the other ways only where the answer is worse than `reference` has it.
    /// It ends at the first kind that is lost.
    pub fn brief(
        client: &ServerClient,
        reference: &Self,
        step: &Running<'_>,
    ) -> Result<Self, Unanswered> {
        let mut transcript = Self::default();
        let kinds = Kind::all_for(client.purpose);
        for (done, kind) in kinds.iter().enumerate() {
            step.advance(done as u64, Some(kinds.len() as u64));
            let mut questions: Vec<_> = ways(*kind).collect();
            questions.sort_by_key(|question| std::cmp::Reverse(reference.grade(*question)));
            let to_match = reference.grade(questions[0]).unwrap_or(Grade::Right);
            for question in questions {
                let limit = match reference.0.get(&question) {
                    Some(answer) => answer.time * HANG_FACTOR + HANG_SLACK,
                    None => client.limit,
                };
                transcript.ask(client, question, limit)?;
                if transcript
                    .of_kind(*kind)
                    .all(|(_, answer)| answer.grade >= to_match)
                {
                    break;
                }
            }
            if transcript.has_lost(*kind, reference) {
                break;
            }
        }
        Ok(transcript)
    }

    fn ask(
        &mut self,
        client: &ServerClient,
        question: Question,
        limit: Duration,
    ) -> Result<(), Unanswered> {
        let answer = ask(client, question, limit).map_err(|error| Unanswered {
            question,
            error,
            before: self.clone(),
        })?;
        self.0.insert(question, answer);
        Ok(())
    }

    fn grade(&self, question: Question) -> Option<Grade> {
        Some(self.0.get(&question)?.grade)
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Question, &Answer)> {
        self.0
            .iter()
            .filter(move |(question, _)| question.kind == kind)
    }

    /// Quotes the first question that this server has lost against the `old` one.
    ///
    /// Harmless changes flip an answer that a model is unsure of, so it takes two of a kind's three ways.
    pub fn loss_against(&self, old: &Self) -> Option<String> {
        for (question, answer) in &self.0 {
            let Some(old_answer) = old.0.get(question) else {
                continue;
            };
            if answer.grade < old_answer.grade && self.has_lost(question.kind, old) {
                return Some(format!(
                    "{} went wrong\nquestion:  {}\nold build: {}\nnew build: {}",
                    question.kind,
                    question.text(),
                    in_one_line(&old_answer.text),
                    in_one_line(&answer.text)
                ));
            }
        }
        None
    }

    pub fn kind_lost_against(&self, old: &Self) -> Option<Kind> {
        let mut kinds = self.0.keys().map(|question| question.kind);
        kinds.find(|kind| self.has_lost(*kind, old))
    }

    fn has_lost(&self, kind: Kind, old: &Self) -> bool {
        let lost = |least: Grade| {
            let mut count = 0;
            for (question, answer) in self.of_kind(kind) {
                count += i32::from(old.grade(*question) >= Some(least));
                count -= i32::from(answer.grade >= least);
            }
            count
        };
        lost(Grade::Right) >= 2 || lost(Grade::Wrong) == WAYS as i32
    }

    /// The kinds of question that it got right at least once, in words. It is empty if there are none.
    pub fn strengths(&self) -> String {
        let mut kinds = Vec::new();
        for (question, answer) in &self.0 {
            if answer.grade == Grade::Right && !kinds.contains(&question.kind) {
                kinds.push(question.kind);
            }
        }
        join(kinds, ", ")
    }

    /// Why it is of no use at all, if it gave no usable answer to any question.
    pub fn refusal(&self) -> Option<&str> {
        let mut answers = self.0.values();
        let first = self.0.values().next()?;
        answers
            .all(|answer| answer.grade == Grade::Unusable)
            .then_some(&first.text)
    }
}

fn ways(kind: Kind) -> impl Iterator<Item = Question> {
    (0..WAYS).map(move |way| Question { kind, way })
}

/// A model's words may hold anything, such as a terminal's control codes.
fn in_one_line(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    format!("\"{:.160}\"", join(text.split_whitespace(), " "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn transcript(grades: &[Grade]) -> Transcript {
        let answer = |grade: &Grade| Answer {
            grade: *grade,
            text: String::new(),
            time: Duration::ZERO,
        };
        Transcript(ways(Kind::Chat).zip(grades.iter().map(answer)).collect())
    }

    fn grade() -> impl Strategy<Value = Grade> {
        prop::sample::select(vec![Grade::Unusable, Grade::Wrong, Grade::Right])
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn one_changed_answer_is_no_loss(old in [grade(), grade(), grade()], way in 0..WAYS, changed in grade()) {
            let mut new = old;
            new[way] = changed;
            prop_assert_eq!(transcript(&new).loss_against(&transcript(&old)), None);
        }

        #[test]
        fn losing_all_that_the_model_knew_is_a_loss(way in 0..WAYS, other in grade()) {
            let mut old = [Grade::Right; WAYS];
            old[way] = other;
            prop_assert!(transcript(&[Grade::Wrong; WAYS]).loss_against(&transcript(&old)).is_some());
        }
    }
}
