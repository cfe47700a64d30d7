//! Runs llama.cpp's measuring programs with a user's model, and compares speeds.

pub mod bench;
pub mod gguf;
pub mod help;
pub mod model_args;
pub mod race;
mod runner;
pub mod server;
pub mod statistics;

use std::num::NonZeroU32;
use std::time::Duration;

pub use runner::{FailedRun, MeasureError, Runner};

use crate::types::Check;

/// Real text, for perplexity and for a server's prompt.
pub const PROSE: &str = include_str!("prose.txt");
const DEFAULT_TIMEOUT_SECONDS: u32 = 1200;

/// How long one program may run.
pub fn time_limit(check: &Check) -> Duration {
    let seconds = check
        .timeout
        .map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU32::get);
    Duration::from_secs(seconds.into())
}
