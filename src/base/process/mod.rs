//! Runs other programs, so that none of them outlives rocbake or its time limit.

pub mod family;
mod job;
pub mod tether;

pub use job::{FailedRun, Failure, Finished, Job, Started, Symptom};
