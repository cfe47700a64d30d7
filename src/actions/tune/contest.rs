//! Decides whether any challenger is really faster than what the user has. It knows nothing of servers.

use serde::{Deserialize, Serialize};

use crate::judge::race;
use crate::judge::statistics::{LARGE_CHANGE, Lead};

/// The index of the contestant that wins unless another is clearly faster.
pub const BASELINE: usize = 0;
const SCREENING_ROUNDS: usize = 2;
/// After one run, whatever has less than this share of the best score is out.
const HOPELESS: f64 = 0.55;
/// A finalist wins by chance once in 200 times. A tuning has at most four contests, so with two finalists in each, at
/// most one tuning in 25 picks a false winner.
const FINALISTS: usize = 2;
const FINAL_ROUNDS: usize = 5;
/// A smaller gain is not worth a change, however sure it is.
const LEAST_GAIN: f64 = 0.02;

pub trait Track {
    /// One run's score, or `None` if that contestant has failed for good.
    fn run(&mut self, contestant: usize) -> Option<f64>;
    /// Whether its output is right.
    fn is_fit(&mut self, contestant: usize) -> bool;
    /// The share of the contest's time that is gone.
    fn time_used(&self) -> f64;
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Winner {
    pub place: usize,
    /// A contestant that may be much faster than the winner, though the runs varied too much to tell.
    pub in_doubt: Option<usize>,
}

impl Winner {
    fn at(place: usize) -> Self {
        Self {
            place,
            in_doubt: None,
        }
    }
}

/// Gives `None` only if every contestant has failed.
pub fn winner(count: usize, track: &mut impl Track) -> Option<Winner> {
    let mut screening = Scores::new(0..count);
    for round in 0..SCREENING_ROUNDS {
        // A second round of screening must leave time for the finals.
        if round > 0 && track.time_used() > 0.3 {
            break;
        }
        screening.round(track, 0.6);
        screening.drop_the_hopeless();
    }
    let has_baseline = screening.scores_of(BASELINE).is_some();
    let mut promising = screening.ahead_of_the_baseline();
    // A contestant that fell behind in a noisy screening may still be faster.
    for (contestant, lead) in screening.leads() {
        if lead.may_gain(LARGE_CHANGE) && !promising.contains(&contestant) {
            promising.push(contestant);
        }
    }
    let finalists: Vec<_> = promising
        .into_iter()
        .filter(|contestant| track.is_fit(*contestant))
        .take(FINALISTS)
        .collect();
    if !has_baseline {
        return finalists.first().copied().map(Winner::at);
    }
    if finalists.is_empty() {
        return Some(Winner::at(BASELINE));
    }

    // The screening favours a lucky run as well as a fast one, so only new runs count now.
    let mut finals = Scores::new([vec![BASELINE], finalists].concat());
    for _ in 0..FINAL_ROUNDS {
        finals.round(track, 1.0);
    }
    // Double the finals if the runs are noisy. That depends on the noise and hardly on the lead, so it does not give a
    // finalist a second chance to win by luck.
    let is_hidden_by_noise =
        |lead: &Lead| lead.margin > LARGE_CHANGE && lead.size.abs() < 2.0 * lead.margin;
    if finals
        .leads()
        .iter()
        .any(|(_, lead)| is_hidden_by_noise(lead))
    {
        for _ in 0..FINAL_ROUNDS {
            finals.round(track, 1.0);
        }
    }
    if finals.scores_of(BASELINE).is_none() {
        return finals
            .ahead_of_the_baseline()
            .first()
            .copied()
            .map(Winner::at);
    }
    let leads = finals.leads();
    if let Some((place, _)) = leads
        .iter()
        .find(|(_, lead)| lead.size > lead.margin.max(LEAST_GAIN))
    {
        return Some(Winner::at(*place));
    }
    Some(finals.keep_the_baseline())
}

/// The contestants that are still in, each with its scores.
struct Scores {
    entries: Vec<Entry>,
    rounds_begun: usize,
}

struct Entry {
    contestant: usize,
    results: Vec<f64>,
}

impl Scores {
    fn new(contestants: impl IntoIterator<Item = usize>) -> Self {
        let enter = |contestant| Entry {
            contestant,
            results: Vec::new(),
        };
        Self {
            entries: contestants.into_iter().map(enter).collect(),
            rounds_begun: 0,
        }
    }

    /// Runs each contestant once. The round ends early once the share `until` of the time is gone.
    fn round(&mut self, track: &mut impl Track, until: f64) {
        let mut failed = Vec::new();
        let order = race::order(self.rounds_begun, self.entries.len());
        self.rounds_begun += 1;
        for place in order {
            if track.time_used() >= until {
                break;
            }
            let entry = &mut self.entries[place];
            match track.run(entry.contestant) {
                Some(score) => entry.results.push(score),
                // A run that the end of the time has cut short is no failure.
                None if track.time_used() >= 1.0 => {}
                None => failed.push(entry.contestant),
            }
        }
        self.entries
            .retain(|entry| !failed.contains(&entry.contestant));
    }

    /// Drops those far behind the best. Whoever beats the baseline stays, since the best may yet give wrong output.
    fn drop_the_hopeless(&mut self) {
        let Some(bar) = self.scores_of(BASELINE).map(mean) else {
            return;
        };
        let means = self.entries.iter().map(|entry| mean(&entry.results));
        let bar = bar.min(means.fold(0.0, f64::max) * HOPELESS);
        self.entries
            .retain(|entry| entry.contestant == BASELINE || mean(&entry.results) >= bar);
    }

    fn scores_of(&self, wanted: usize) -> Option<&[f64]> {
        let entry = self
            .entries
            .iter()
            .find(|entry| entry.contestant == wanted)?;
        Some(&entry.results)
    }

    /// Each challenger's lead over the baseline, the largest first.
    fn leads(&self) -> Vec<(usize, Lead)> {
        let to_beat = self.scores_of(BASELINE).unwrap_or_default();
        let mut leads = Vec::new();
        for entry in &self.entries {
            if entry.contestant != BASELINE
                && let Some(lead) = Lead::of(to_beat, &entry.results)
            {
                leads.push((entry.contestant, lead));
            }
        }
        leads.sort_by(|(_, a), (_, b)| b.size.total_cmp(&a.size));
        leads
    }

    fn keep_the_baseline(&self) -> Winner {
        let leads = self.leads();
        let in_doubt = leads.iter().find(|(_, lead)| lead.may_gain(LARGE_CHANGE));
        Winner {
            place: BASELINE,
            in_doubt: in_doubt.map(|(place, _)| *place),
        }
    }

    /// The fastest comes first.
    fn ahead_of_the_baseline(&self) -> Vec<usize> {
        let bar = self.scores_of(BASELINE).map_or(0.0, mean);
        let mut ahead: Vec<_> = self.entries.iter().collect();
        ahead.retain(|entry| mean(&entry.results) > bar);
        ahead.sort_by(|a, b| mean(&b.results).total_cmp(&mean(&a.results)));
        ahead.iter().map(|entry| entry.contestant).collect()
    }
}

pub fn mean(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len().max(1) as f64
}

#[cfg(test)]
mod tests {
    use proptest::prelude::RngExt;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    /// A contestant with a speed of 0 crashes, and one of 9 gives wrong output.
    struct Seeded<'a> {
        speeds: &'a [f64],
        noise: f64,
        chance: &'a mut TestRng,
        runs: Vec<usize>,
    }

    impl Track for Seeded<'_> {
        fn run(&mut self, contestant: usize) -> Option<f64> {
            self.runs.push(contestant);
            // The sum of twelve uniform numbers is very nearly normal.
            let luck: f64 = (0..12).map(|_| self.chance.random_range(-0.5..0.5)).sum();
            Some(self.speeds[contestant] * (luck * self.noise).exp()).filter(|score| *score > 0.0)
        }

        fn is_fit(&mut self, contestant: usize) -> bool {
            self.speeds[contestant] != 9.0
        }

        fn time_used(&self) -> f64 {
            self.runs.len() as f64 / 100.0
        }
    }

    /// How often, of 1000 contests, `expected` wins.
    fn wins(speeds: &[f64], noise: f64, expected: Option<usize>) -> usize {
        let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut contest = || {
            winner(
                speeds.len(),
                &mut Seeded {
                    speeds,
                    noise,
                    chance: &mut chance,
                    runs: Vec::new(),
                },
            )
        };
        (0..1000)
            .filter(|_| contest().map(|it| it.place) == expected)
            .count()
    }

    #[test]
    fn noise_does_not_choose_among_equals() {
        for noise in [0.02, 0.1, 0.3] {
            assert!(wins(&[1.0; 8], noise, Some(BASELINE)) >= 985, "{noise}");
        }
    }

    #[test]
    fn a_real_gain_is_found_and_a_tiny_one_is_left() {
        assert!(wins(&[1.0, 1.0, 0.9, 1.1, 1.0], 0.02, Some(3)) >= 990);
        assert_eq!(wins(&[1.0, 1.01], 0.0001, Some(BASELINE)), 1000);
    }

    #[test]
    fn crashes_and_wrong_output_are_passed_over() {
        assert_eq!(wins(&[1.0, 9.0, 0.0, 1.5], 0.02, Some(3)), 1000);
        assert_eq!(wins(&[0.0, 9.0, 0.5], 0.02, Some(2)), 1000);
        assert_eq!(wins(&[0.0, 0.0], 0.02, None), 1000);
    }

    #[test]
    fn a_large_gain_is_never_lost_in_noise_without_a_word() {
        let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut silent_losses = 0;
        for _ in 0..1000 {
            let mut track = Seeded {
                speeds: &[1.0, 1.3],
                noise: 0.3,
                chance: &mut chance,
                runs: Vec::new(),
            };
            let winner = winner(2, &mut track).unwrap();
            silent_losses += usize::from(winner.place == BASELINE && winner.in_doubt.is_none());
        }
        assert!(silent_losses <= 50, "{silent_losses}");
    }

    #[test]
    fn a_clear_loser_runs_once() {
        let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut track = Seeded {
            speeds: &[1.0, 0.5, 1.2],
            noise: 0.01,
            chance: &mut chance,
            runs: Vec::new(),
        };
        winner(3, &mut track);
        assert_eq!(
            track
                .runs
                .iter()
                .filter(|contestant| **contestant == 1)
                .count(),
            1
        );
    }
}
