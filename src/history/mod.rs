//! What has happened before: the nights, and what they found against a build.

mod night;
pub mod nights;
pub mod objection;

pub use night::{GateRecord, Night, NightOutcome, RecordedStatus};
