//! The GPUs that a build offers, by llama.cpp's names for them.

use std::path::PathBuf;
use std::time::Duration;

use super::{Runtime, Variables, is_for_a_gpu_here};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::process::{Failure, Finished, Job};
use crate::base::store::Build;
use crate::base::types::Backend;

const LIST: &str = "--list-devices";

/// The GPUs that a build lists. The list is never empty.
#[derive(Clone)]
pub struct Devices {
    /// Such as `ROCm0` and `Vulkan0`.
    names: Vec<String>,
    /// Vulkan also lists other makers' GPUs, and software that runs on the CPU.
    has_amd_through_vulkan: bool,
}

/// Whether a build sees the GPU of this machine that it was made for.
#[derive(PartialEq)]
pub enum GpuSearch {
    /// The build is for the CPU, or for another machine's GPU.
    NotExpected,
    Found,
    /// This holds what the build printed.
    Missed(String),
}

impl GpuSearch {
    pub fn of(cx: &Context, build: &Build, recipe_env: &Variables) -> Result<Self> {
        let recipe = &build.manifest.recipe;
        let backend = match recipe.main_backend() {
            Some(backend) if is_for_a_gpu_here(&cx.host, recipe) => backend,
            _ => return Ok(Self::NotExpected),
        };
        let Some(program) = lister(build) else {
            return Ok(Self::Missed(String::new()));
        };
        let job = Runtime::new(cx, build, recipe_env)?.job(&program, Devices::TIME_LIMIT);
        let listing = job.arg(LIST).run()?;
        Ok(match Devices::read(&listing) {
            Ok(devices) if devices.has_amd_gpu_through(backend) => Self::Found,
            _ => Self::Missed(listing.output()),
        })
    }
}

impl Devices {
    /// systemd allows 90 s for all that comes before a server's start.
    pub const TIME_LIMIT: Duration = Duration::from_secs(60);

    /// Asks the build. The inner error says why it offers none.
    pub fn of(build: &Build, runtime: &Runtime, limit: Duration) -> Result<Result<Self, Failure>> {
        match lister(build) {
            Some(program) => Self::listed_by(runtime.job(&program, limit)),
            None => Ok(Err(Failure::own(
                "the build has no program that lists devices",
            ))),
        }
    }

    pub fn listed_by(job: Job) -> Result<Result<Self, Failure>> {
        Ok(Self::read(&job.arg(LIST).run()?))
    }

    fn read(listing: &Finished) -> Result<Self, Failure> {
        listing.success()?;
        let lines = listing.stdout.lines();
        let described = lines.filter_map(|line| line.trim().split_once(':'));
        let gpus: Vec<_> = described.filter(|(name, _)| is_gpu(name)).collect();
        if gpus.is_empty() {
            return Err(Failure::own("the build lists no GPU"));
        }
        let is_amds = |text: &str| {
            ["AMD", "Radeon", "RADV"]
                .iter()
                .any(|word| text.contains(word))
        };
        Ok(Self {
            has_amd_through_vulkan: gpus
                .iter()
                .any(|(name, description)| back_end(name) == "Vulkan" && is_amds(description)),
            names: gpus.into_iter().map(|(name, _)| name.to_owned()).collect(),
        })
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

fn lister(build: &Build) -> Option<PathBuf> {
    let listers = ["llama-cli", "llama-server", "llama-bench"];
    listers.iter().find_map(|name| build.program(name))
}

fn back_end(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// A GPU's name is one word with a number. `BLAS` has none, and `RPC0` is another machine.
fn is_gpu(name: &str) -> bool {
    let back_end = back_end(name);
    back_end != name && back_end != "RPC" && back_end.chars().all(|c| c.is_ascii_alphabetic())
}
