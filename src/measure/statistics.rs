//! Tells a real difference between two sets of speeds from chance.

use serde::Serialize;

use super::bench::Test;

/// Student's t, two-sided at 99%, for 2, 3, 4 and more runs a side.
const CRITICAL_T: [f64; 9] = [9.92, 4.60, 3.71, 3.36, 3.17, 3.05, 2.98, 2.92, 2.88];
/// Runs can agree better than their clock is worth.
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
}

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub deviation: f64,
}

impl Spread {
    fn of(samples: &[f64]) -> Self {
        let count = samples.len() as f64;
        let mean = samples.iter().sum::<f64>() / count;
        let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
        Self {
            mean,
            deviation: (squares / (count - 1.0)).sqrt(),
        }
    }

    fn of_logarithms(samples: &[f64]) -> Self {
        let logarithms: Vec<_> = samples.iter().map(|sample| sample.ln()).collect();
        Self::of(&logarithms)
    }
}

/// How far one set of speeds is ahead of another. Both numbers are differences of logarithms.
pub struct Lead {
    pub size: f64,
    /// What chance alone exceeds, either way, once in a hundred times.
    pub margin: f64,
}

impl Lead {
    /// Applies Student's t-test to the logarithms, since a speed's noise grows with the speed.
    /// It takes two runs a side.
    pub fn of(behind: &[f64], ahead: &[f64]) -> Option<Self> {
        let extra_runs = behind.len().min(ahead.len()).checked_sub(2)?;
        let t = CRITICAL_T[extra_runs.min(CRITICAL_T.len() - 1)];
        let a = Spread::of_logarithms(behind);
        let b = Spread::of_logarithms(ahead);
        let variance =
            a.deviation.powi(2) / behind.len() as f64 + b.deviation.powi(2) / ahead.len() as f64;
        Some(Self {
            size: b.mean - a.mean,
            margin: (t * variance.sqrt()).max(LEAST_NOISE),
        })
    }
}

impl Comparison {
    pub fn of(test: Test, a: &[f64], b: &[f64]) -> Option<Self> {
        let Lead { size, margin } = Lead::of(a, b)?;
        let a = Spread::of(a);
        let b = Spread::of(b);
        Some(Self {
            test,
            a,
            b,
            change: b.mean / a.mean - 1.0,
            noise: margin.exp_m1(),
            is_tie: size.abs() <= margin,
        })
    }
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
        assert!(noisy.is_tie);
        assert!((quiet.change + 0.2).abs() < 1e-9);
        assert!((noisy.change + 0.2).abs() < 1e-9);
    }
}
