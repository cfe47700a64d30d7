//! Observes a build at work, and judges what was seen.

pub mod gate_run;
pub mod gates;
pub mod measure;
pub mod routed;
pub mod setup;
