//! What has happened before: the nights, the services' incidents, and what they show against a build.

pub mod bans;
pub mod incident;
mod night;
pub mod nights;
pub mod objection;
pub mod probation;
pub mod proven;
mod record;
mod requests;

pub use incident::{Incident, IncidentKind};
pub use night::{GateRecord, Night, NightOutcome, RecordedStatus, Speed};
pub use record::ServiceRecord;
