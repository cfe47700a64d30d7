//! What has happened before: the nights, and what they found against a build.

pub mod bans;
mod night;
pub mod nights;
pub mod objection;
pub mod proven;

pub use night::{GateRecord, Night, NightOutcome, RecordedStatus, Speed};
