//! Drives the real binary, real cmake and real git against a loopback mirror. docs/testing.md describes the suites.

#![allow(
    clippy::unwrap_used,
    reason = "a helper that cannot do its job should stop the test"
)]

mod cases;
mod support;
