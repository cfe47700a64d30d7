//! One server's answers, and how they hold up against another's.

use std::collections::BTreeMap;

use super::questions::WAYS;
use super::{Answer, Grade, Kind, Question};
use crate::base::types::text::join;

#[derive(Clone, Default)]
pub struct Transcript(BTreeMap<Question, Answer>);

impl Transcript {
    pub fn get(&self, question: Question) -> Option<&Answer> {
        self.0.get(&question)
    }

    pub fn insert(&mut self, question: Question, answer: Answer) {
        self.0.insert(question, answer);
    }

    pub fn grade(&self, question: Question) -> Option<Grade> {
        Some(self.get(question)?.graded.grade)
    }

    /// If this server does worse than the `old` one on a kind of question, quotes the first question that got worse.
    ///
    /// Harmless changes can flip an answer that a model is unsure of, so at least two of the three ways must get worse.
    pub fn loss_against(&self, old: &Self, kind: Kind) -> Option<String> {
        let mut asked = Vec::new();
        for question in kind.ways() {
            if let (Some(new), Some(old)) = (self.get(question), old.get(question)) {
                asked.push((question, new, old));
            }
        }
        let lost = |least: Grade| {
            let before = asked
                .iter()
                .filter(|(_, _, old)| old.graded.grade >= least)
                .count();
            let now = asked
                .iter()
                .filter(|(_, new, _)| new.graded.grade >= least)
                .count();
            before.saturating_sub(now)
        };
        if lost(Grade::Right) < 2 && lost(Grade::Flawed) < 2 && lost(Grade::Wrong) < WAYS {
            return None;
        }
        let (question, new, old) = asked
            .iter()
            .find(|(_, new, old)| new.graded.grade < old.graded.grade)?;
        Some(format!(
            "{kind} went wrong\nquestion:  {}\nold build: {}\nnew build: {}",
            question.text(),
            old.graded.in_one_line(),
            new.graded.in_one_line()
        ))
    }

    /// The kinds of question that the server got right at least once, in words. Empty if there are none.
    pub fn strengths(&self) -> String {
        let mut kinds = Vec::new();
        for (question, answer) in self.of_the_model() {
            if answer.graded.grade >= Grade::Flawed && !kinds.contains(&question.kind) {
                kinds.push(question.kind);
            }
        }
        join(kinds, ", ")
    }

    /// If the server gave no usable answer to any question, returns the first error.
    pub fn refusal(&self) -> Option<&str> {
        let mut answers = self.of_the_model().map(|(_, answer)| &answer.graded);
        let first = answers
            .next()
            .filter(|first| first.grade == Grade::Unusable)?;
        answers
            .all(|answer| answer.grade == Grade::Unusable)
            .then_some(&first.text)
    }

    fn of_the_model(&self) -> impl Iterator<Item = (&Question, &Answer)> {
        self.0
            .iter()
            .filter(|(question, _)| question.kind.tests_the_model())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::judge::observe::Graded;

    fn transcript(grades: &[Grade]) -> Transcript {
        let answer = |grade: &Grade| Answer {
            graded: Graded::new(*grade, ""),
            time: Duration::ZERO,
        };
        Transcript(Kind::Chat.ways().zip(grades.iter().map(answer)).collect())
    }

    fn grade() -> impl Strategy<Value = Grade> {
        prop::sample::select(vec![
            Grade::Unusable,
            Grade::Wrong,
            Grade::Flawed,
            Grade::Right,
        ])
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn one_changed_answer_is_no_loss(old in [grade(), grade(), grade()], way in 0..WAYS, changed in grade()) {
            let mut new = old;
            new[way] = changed;
            prop_assert_eq!(transcript(&new).loss_against(&transcript(&old), Kind::Chat), None);
        }

        #[test]
        fn losing_all_that_the_model_knew_is_a_loss(way in 0..WAYS, other in grade()) {
            let mut old = [Grade::Right; WAYS];
            old[way] = other;
            prop_assert!(transcript(&[Grade::Wrong; WAYS]).loss_against(&transcript(&old), Kind::Chat).is_some());
        }
    }
}
