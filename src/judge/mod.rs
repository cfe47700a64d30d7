//! Observes a build at work, and judges what was seen.

pub mod gates;
pub mod measure;
