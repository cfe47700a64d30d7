//! Tells a real difference between two sets of speeds from chance.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use super::speeds::{Speeds, Test, by_test};

/// If a change of this size can be neither shown nor ruled out, the result is "could not tell", not "no difference".
pub const LARGE_CHANGE: f64 = 0.1;
/// These words follow "could not tell".
pub const TOO_NOISY: &str = "the runs varied too much";
pub const USUAL_RISK: f64 = 0.05;
/// The least noise that is assumed, since runs can happen to agree more closely than they can be timed.
const LEAST_NOISE: f64 = 0.005;

#[derive(Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub test: Test,
    pub a: Spread,
    pub b: Spread,
    /// B against A, as a fraction.
    pub change: f64,
    /// The change that chance alone exceeds once in a hundred times.
    pub noise: f64,
    #[serde(rename = "tie")]
    pub is_tie: bool,
    /// Whether it is a tie only because the runs varied too much.
    pub could_not_tell: bool,
    #[serde(skip)]
    lead: Lead,
}

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub deviation: f64,
}

impl Spread {
    fn of(samples: &[f64]) -> Self {
        Self {
            mean: samples.mean(),
            deviation: samples.std_dev(),
        }
    }

    fn of_logarithms(samples: &[f64]) -> Self {
        let logarithms: Vec<_> = samples.iter().map(|sample| sample.ln()).collect();
        Self::of(&logarithms)
    }
}

/// How far one set of speeds is ahead of another. Both numbers are differences of logarithms.
#[derive(Clone, Copy)]
pub struct Lead {
    pub size: f64,
    /// The difference that chance alone exceeds, in either direction, once in a hundred times.
    pub margin: f64,
    /// The standard error of `size`.
    error: f64,
    student: StudentsT,
}

impl Lead {
    /// Applies Student's t-test to the logarithms, since a speed's noise grows with the speed.
    /// Returns `None` unless each side has at least two runs.
    pub fn of(behind: &[f64], ahead: &[f64]) -> Option<Self> {
        let runs = behind.len().min(ahead.len()) as f64;
        let student = StudentsT::new(0.0, 1.0, 2.0 * (runs - 1.0)).ok()?;
        let a = Spread::of_logarithms(behind);
        let b = Spread::of_logarithms(ahead);
        let variance =
            a.deviation.powi(2) / behind.len() as f64 + b.deviation.powi(2) / ahead.len() as f64;
        Some(Self {
            size: b.mean - a.mean,
            margin: (student.inverse_cdf(0.995) * variance.sqrt()).max(LEAST_NOISE),
            error: variance.sqrt(),
            student,
        })
    }

    /// Whether a gain of this fraction is not ruled out.
    pub fn may_gain(self, fraction: f64) -> bool {
        self.size + self.doubt(USUAL_RISK) > fraction.ln_1p()
    }

    fn may_lose(self, fraction: f64, risk: f64) -> bool {
        self.size - self.doubt(risk) < (-fraction).ln_1p()
    }

    /// The difference that chance alone exceeds, in one direction, with the probability `risk`.
    fn doubt(self, risk: f64) -> f64 {
        self.student.inverse_cdf(1.0 - risk) * self.error
    }
}

impl Comparison {
    fn of(test: Test, a: &[f64], b: &[f64]) -> Option<Self> {
        let lead = Lead::of(a, b)?;
        let is_tie = lead.size.abs() <= lead.margin;
        let a = Spread::of(a);
        let b = Spread::of(b);
        Some(Self {
            test,
            a,
            b,
            change: b.mean / a.mean - 1.0,
            noise: lead.margin.exp_m1(),
            is_tie,
            could_not_tell: is_tie
                && (lead.may_gain(LARGE_CHANGE) || lead.may_lose(LARGE_CHANGE, USUAL_RISK)),
            lead,
        })
    }

    /// Whether B is surely slower than A by at least this fraction.
    pub fn surely_loses(&self, fraction: f64) -> bool {
        !self.is_tie && !self.lead.may_gain(-fraction)
    }

    /// Whether B may be slower than A by this fraction. `risk` is the accepted chance of missing a real loss.
    pub fn may_lose(&self, fraction: f64, risk: f64) -> bool {
        self.lead.may_lose(fraction, risk)
    }
}

/// Compares the runs `b` with the runs `a`, for each test that both have run at least twice.
pub fn compare(a: &[Speeds], b: &[Speeds]) -> Vec<Comparison> {
    let of_b = by_test(b);
    let mut results = Vec::new();
    for (test, of_a) in by_test(a) {
        if let Some(of_b) = of_b.get(&test) {
            results.extend(Comparison::of(test, &of_a, of_b));
        }
    }
    results
}

/// The standard error, as a fraction of the mean. It needs at least two speeds.
pub fn error_of_the_mean(speeds: &[f64]) -> f64 {
    Spread::of_logarithms(speeds).deviation / (speeds.len() as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(a: &[f64], b: &[f64]) -> Comparison {
        let test = Test {
            n_gen: 0,
            n_depth: 0,
            n_prompt: 512,
        };
        Comparison::of(test, a, b).expect("there are enough runs")
    }

    #[test]
    fn the_same_change_is_real_in_quiet_runs_and_a_tie_in_noisy_ones() {
        let quiet = compare(&[99.0, 100.0, 101.0], &[79.0, 80.0, 81.0]);
        let noisy = compare(&[80.0, 100.0, 120.0], &[60.0, 80.0, 100.0]);
        assert!(!quiet.is_tie);
        assert!(noisy.is_tie && noisy.could_not_tell && noisy.may_lose(0.1, USUAL_RISK));
        assert!(!compare(&[99.0, 100.0, 101.0], &[98.0, 99.0, 100.0]).may_lose(0.1, USUAL_RISK));
        assert!((quiet.change + 0.2).abs() < 1e-9);
        assert!((noisy.change + 0.2).abs() < 1e-9);
    }
}
