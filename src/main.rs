//! rocbake builds llama.cpp for AMD GPUs. docs/architecture.md is the map of these modules.

mod actions;
mod base;
mod build;
mod cli;
mod deploy;
mod diagnose;
mod history;
mod judge;
mod server;

use std::process::ExitCode;

use base::process::tether;
use build::pipeline::bake::{self, launcher};
use build::pipeline::plan;

/// The same program serves as a build's helpers, chosen by the name that it is called by.
fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    let helper = match base::host::file_name(name.as_ref()) {
        bake::cmake_child::ROLE => bake::cmake_child::main,
        launcher::hip::ROLE => launcher::hip::main,
        launcher::SHADER_ROLE => launcher::shader_main,
        plan::LAUNCHER => launcher::main,
        tether::ROLE => tether::main,
        _ => return cli::main(),
    };
    helper(&arguments.collect::<Vec<_>>()).unwrap_or_else(|error| {
        eprintln!("rocbake: error: {error}");
        ExitCode::from(127)
    })
}

/// Property tests try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1151),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A page of the manual that is made from the code must be up to date. `INSTA_UPDATE=always` writes it anew.
#[cfg(test)]
fn assert_page(name: &str, text: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("docs")
        .join(name);
    if std::env::var("INSTA_UPDATE").is_ok_and(|value| value == "always") {
        std::fs::write(&path, text).expect("the page can be written");
    }
    let is_fresh = std::fs::read_to_string(&path).is_ok_and(|page| page == text);
    assert!(
        is_fresh,
        "docs/{name} is out of date; run: INSTA_UPDATE=always tests/run reference"
    );
}
