//! Whether a program gets as far as reading its arguments.

use crate::base::host::file_name;
use crate::base::process::{Failure, Job};

/// The programs whose start is tested. The others use the same libraries, and some abort on any unknown argument.
pub const MAIN_PROGRAMS: [&str; 5] = [
    "llama-cli",
    "llama-server",
    "llama-perplexity",
    "llama-bench",
    "test-backend-ops",
];

/// Starts the program with an argument that makes it stop at once. The inner error says why it did not start.
pub fn attempt(job: Job) -> std::io::Result<Result<(), Failure>> {
    let argument = match file_name(job.program()) {
        "llama-bench" | "test-backend-ops" => "--help",
        _ => "--version",
    };
    let finished = job.arg(argument).run()?;
    let printed_usage = finished.output().to_lowercase().contains("usage");
    if printed_usage && matches!(finished.code(), Some(1 | 2)) {
        return Ok(Ok(()));
    }
    Ok(finished.success())
}
