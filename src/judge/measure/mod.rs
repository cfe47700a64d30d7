//! Runs llama.cpp's measuring programs with a user's model, and compares speeds.

pub mod bench;
pub mod fit;
pub mod race;
mod runner;
pub mod speedometer;
pub mod statistics;

pub use runner::{MeasureError, Measured, Runner, Tool};

use crate::base::types::Check;
use crate::server::workload::Workload;

/// Real text, for perplexity and for a server's prompt.
pub const PROSE: &str = include_str!("prose.txt");

/// What to measure with, and how.
#[derive(Clone, serde::Serialize)]
pub struct CheckSetup {
    /// Its `model` and `args` have gone into the workload.
    pub check: Check,
    pub workload: Workload,
}
