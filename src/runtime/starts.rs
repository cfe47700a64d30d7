//! Whether a program gets as far as reading its arguments.

use crate::host::file_name;
use crate::process::Job;

/// The others share their libraries with these, and some of them abort on any argument that they do not know.
pub const MAIN_PROGRAMS: [&str; 5] = [
    "llama-cli",
    "llama-server",
    "llama-perplexity",
    "llama-bench",
    "test-backend-ops",
];

/// The inner error says why not.
pub fn attempt(job: Job) -> std::io::Result<Result<(), String>> {
    let has_version = !matches!(file_name(job.program()), "llama-bench" | "test-backend-ops");
    let finished = job
        .arg(if has_version { "--version" } else { "--help" })
        .run()?;
    let printed_usage = matches!(finished.code(), Some(1 | 2))
        && finished.output().to_lowercase().contains("usage");
    Ok(if printed_usage {
        Ok(())
    } else {
        finished.success()
    })
}
