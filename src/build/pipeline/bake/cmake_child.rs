//! The helper in which the `cmake` crate runs.
//!
//! That crate is made for build scripts: it reads the environment, prints, and panics on failure. In a process of its
//! own all three are just what is wanted: the environment is the plan's, the output is the log, and a panic is an
//! exit code.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use crate::base::process::tether;
use crate::build::pipeline::plan::Invocation;

pub const ROLE: &str = "rocbake-cmake";
/// Names this process to the compiler launchers.
pub const SUPERVISOR: &str = "ROCBAKE_SUPERVISOR";
const TRIPLE: &str = "x86_64-unknown-linux-gnu";

/// Takes the work folder, then `NAME=VALUE` for each option.
pub fn main(arguments: &[OsString]) -> io::Result<ExitCode> {
    let [work, defines @ ..] = tether::watch_parent(arguments)? else {
        return Ok(ExitCode::FAILURE);
    };
    let mut cmake = cmake::Config::new(Path::new(work).join("src"));
    cmake
        .out_dir(work)
        .host(TRIPLE)
        .target(TRIPLE)
        .profile("Release")
        .no_default_flags(true)
        .no_build_target(true)
        .generator(Invocation::GENERATOR)
        .configure_arg(Invocation::QUIET)
        .env(SUPERVISOR, std::process::id().to_string());
    for define in defines {
        if let Some((name, value)) = define.to_string_lossy().split_once('=') {
            cmake.define(name, value);
        }
    }
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        let first_line = message.trim().lines().next().unwrap_or_default();
        eprintln!("rocbake: {first_line}");
    }));
    cmake.build();
    Ok(ExitCode::SUCCESS)
}
