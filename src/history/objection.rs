//! Why a build does not take the place of one that is in use, unless the user insists.

use std::fmt;

use super::{Night, nights};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::{GfxTarget, Settings};
use crate::build::runtime::{self, GpuSearch};
use crate::build::toolchain::Kernels;

pub enum Objection {
    NoCodeForTheGpu,
    NoBlasKernels(GfxTarget),
    DoesNotListTheGpu,
    FailedItsGates(Box<Night>),
}

impl Objection {
    /// `in_use` is the build that `new` would replace.
    pub fn against(
        cx: &Context,
        new: &Build,
        in_use: Option<&Build>,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        if let Some(night) = nights::night_that_held(&cx.store, new.id()) {
            return Ok(Some(Self::FailedItsGates(Box::new(night))));
        }
        if !runtime::can_run_here(&cx.host, new, &settings.env) {
            return Ok(Some(Self::NoCodeForTheGpu));
        }
        let recipe = &new.manifest.recipe;
        if !runtime::is_for_a_gpu_here(&cx.host, recipe) {
            return Ok(None);
        }
        let mut targets_here = recipe.targets.clone();
        targets_here.retain(|target| cx.host.has_gpu_for(std::slice::from_ref(target)));
        if let Some(rocm) = new.rocm()
            && let Some(target) = Kernels::of(&rocm).lacking(&targets_here).next()
        {
            return Ok(Some(Self::NoBlasKernels(target.clone())));
        }
        // If the old build does not list the GPU either, the machine is at fault and not the new build.
        let search = |build| GpuSearch::of(cx, build, &settings.env);
        if search(new)? != GpuSearch::Found
            && in_use.is_some_and(|old| matches!(search(old), Ok(GpuSearch::Found)))
        {
            return Ok(Some(Self::DoesNotListTheGpu));
        }
        Ok(None)
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCodeForTheGpu => f.write_str("has no code for this machine's GPU"),
            Self::NoBlasKernels(target) => write!(f, "has no BLAS kernels for {target}"),
            Self::DoesNotListTheGpu => f.write_str("does not find this machine's GPU"),
            Self::FailedItsGates(night) => write!(
                f,
                "did not pass its checks on {}: {}",
                night.time.strftime("%F"),
                night.summary()
            ),
        }
    }
}
