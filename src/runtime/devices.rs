//! The GPUs that a build offers, by llama.cpp's names for them.

use std::time::Duration;

use super::Runtime;
use crate::error::Result;
use crate::process::{Failure, Job};
use crate::store::Build;

/// Names such as `ROCm0` and `Vulkan0`. There is at least one.
#[derive(Clone)]
pub struct Devices(Vec<String>);

impl Devices {
    /// Asks the build. The inner error says why it offers none.
    pub fn of(build: &Build, runtime: &Runtime, limit: Duration) -> Result<Result<Self, Failure>> {
        let listers = ["llama-cli", "llama-server", "llama-bench"];
        let Some(program) = listers.iter().find_map(|name| build.program(name)) else {
            return Ok(Err(Failure::own(
                "the build has no program that lists devices",
            )));
        };
        Self::listed_by(runtime.job(&program, limit))
    }

    pub fn listed_by(job: Job) -> Result<Result<Self, Failure>> {
        let listing = job.arg("--list-devices").run()?;
        if let Err(reason) = listing.success() {
            return Ok(Err(reason));
        }
        let names = listing
            .stdout
            .lines()
            .filter_map(|line| line.trim().split_once(':'))
            .map(|(name, _)| name);
        let gpus: Vec<_> = names
            .filter(|name| is_gpu(name))
            .map(str::to_owned)
            .collect();
        if gpus.is_empty() {
            return Ok(Err(Failure::own("the build lists no GPU")));
        }
        Ok(Ok(Self(gpus)))
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }

    pub fn has_rocm(&self) -> bool {
        self.0.iter().any(|name| Self::is_rocm(name))
    }

    pub fn is_rocm(name: &str) -> bool {
        back_end(name) == "ROCm"
    }

    /// The devices of each back end. Two back ends drive the same cards, so a model runs on one at a time.
    pub fn by_back_end(&self) -> impl Iterator<Item = &[String]> {
        self.0.chunk_by(|a, b| back_end(a) == back_end(b))
    }
}

fn back_end(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// A GPU's name is one word with a number. `BLAS` has none, and `RPC0` is another machine.
fn is_gpu(name: &str) -> bool {
    let back_end = back_end(name);
    back_end != name && back_end != "RPC" && back_end.chars().all(|c| c.is_ascii_alphabetic())
}
