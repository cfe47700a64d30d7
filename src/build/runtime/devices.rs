//! The GPUs that a build offers, by llama.cpp's names for them.

use std::time::Duration;

use super::Runtime;
use crate::base::error::Result;
use crate::base::process::{Failure, Job};
use crate::base::store::Build;
use crate::base::types::Backend;

/// There is at least one.
#[derive(Clone)]
pub struct Devices {
    /// Such as `ROCm0` and `Vulkan0`.
    names: Vec<String>,
    /// Vulkan also lists other makers' GPUs, and software that runs on the CPU.
    has_amd_through_vulkan: bool,
}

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
        let lines = listing.stdout.lines();
        let described = lines.filter_map(|line| line.trim().split_once(':'));
        let gpus: Vec<_> = described.filter(|(name, _)| is_gpu(name)).collect();
        if gpus.is_empty() {
            return Ok(Err(Failure::own("the build lists no GPU")));
        }
        let is_amds = |text: &str| {
            ["AMD", "Radeon", "RADV"]
                .iter()
                .any(|word| text.contains(word))
        };
        Ok(Ok(Self {
            has_amd_through_vulkan: gpus
                .iter()
                .any(|(name, description)| back_end(name) == "Vulkan" && is_amds(description)),
            names: gpus.into_iter().map(|(name, _)| name.to_owned()).collect(),
        }))
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn has_amd_gpu_through(&self, backend: Backend) -> bool {
        match backend {
            Backend::Hip => self.names.iter().any(|name| Self::is_rocm(name)),
            Backend::Vulkan => self.has_amd_through_vulkan,
        }
    }

    pub fn is_rocm(name: &str) -> bool {
        back_end(name) == "ROCm"
    }

    /// The devices of each back end. Two back ends drive the same cards, so a model runs on one at a time.
    pub fn by_back_end(&self) -> impl Iterator<Item = &[String]> {
        self.names.chunk_by(|a, b| back_end(a) == back_end(b))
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
