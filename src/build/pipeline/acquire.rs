//! Brings everything that a build is made from into the store.

use super::BuildRequest;
use super::plan::Planner;
use super::preflight::Patched;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Tools;
use crate::base::types::{FinishedPins, Pins};
use crate::build::source::{Tree, page, rocwmma};
use crate::build::toolchain::vulkan_sdk::{self, VulkanSdk};
use crate::build::toolchain::{self, Extent, Kernels, Toolchain};

/// The compilers that do not come from the host.
pub struct Compilers {
    /// `None` for a build without HIP.
    pub rocm: Option<Toolchain>,
    pub vulkan_sdk: Option<VulkanSdk>,
}

/// ROCm comes last, so that a fault in one of the smaller things costs no large download.
pub fn download(cx: &Context, patched: &Patched, pins: &Pins) -> Result<Compilers> {
    if let Some(headers) = &pins.rocwmma_headers {
        rocwmma::headers(cx, headers)?;
    }
    if let Some(pin) = &pins.page {
        page::keep(cx, pin)?;
    }
    let acquire_sdk = |pin| vulkan_sdk::acquire(cx, pin);
    let acquire_rocm = |pin| toolchain::acquire(cx, pin, &extent(patched));
    Ok(Compilers {
        vulkan_sdk: pins.vulkan_sdk.as_ref().map(acquire_sdk).transpose()?,
        rocm: pins.toolchain.as_ref().map(acquire_rocm).transpose()?,
    })
}

/// The parts of ROCm to unpack. Every package that the source looks for is included, since a build could go on without
/// it and give other bytes.
fn extent(patched: &Patched) -> Extent {
    // RCCL is large, and ggml looks for it only when it is asked to.
    let packages = patched
        .source
        .options
        .packages()
        .filter(|name| *name != "rccl");
    let rccl = (patched.recipe.switch("GGML_HIP_RCCL") == Some(true)).then_some("rccl");
    Extent::with_packages(packages.chain(rccl))
}

/// All that a build is made from. None of it needs the network any more.
pub struct Materials {
    pub patched: Patched,
    pub pins: FinishedPins,
    pub compilers: Compilers,
    /// `None` where rocWMMA is off, or the toolchain's own headers serve.
    pub rocwmma_headers: Option<Tree>,
}

impl Materials {
    pub(super) fn gather(
        cx: &Context,
        request: &BuildRequest<'_>,
        patched: Patched,
        pins: FinishedPins,
        compilers: Compilers,
    ) -> Result<Self> {
        let recipe = &patched.recipe;
        let rocwmma_headers = match &pins.rocwmma_headers {
            Some(pin) => Some(rocwmma::headers(cx, pin)?),
            None => None,
        };
        if let Some(rocm) = &compilers.rocm {
            for warning in Kernels::of(&rocm.root).warnings(&recipe.targets) {
                cx.progress.warn(warning.about(&request.words));
            }
            if recipe.rocwmma {
                let version_header = match &rocwmma_headers {
                    Some(tree) => tree.text(rocwmma::VERSION_HEADER)?,
                    None => rocm.header(rocwmma::VERSION_HEADER),
                };
                rocwmma::require_version(&version_header.unwrap_or_default(), &recipe.targets)?;
            }
        }
        Ok(Self {
            patched,
            pins,
            compilers,
            rocwmma_headers,
        })
    }

    pub fn rocm(&self) -> Option<&Toolchain> {
        self.compilers.rocm.as_ref()
    }

    pub fn planner<'a>(&'a self, tools: &'a Tools) -> Planner<'a> {
        self.patched.planner(&self.pins, tools)
    }
}
