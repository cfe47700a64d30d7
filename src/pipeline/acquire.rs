//! Brings everything that a build is made from into the store.

use super::BuildRequest;
use super::plan::Planner;
use super::preflight::Patched;
use crate::context::Context;
use crate::error::Result;
use crate::host::Tools;
use crate::source::{Tree, page, rocwmma};
use crate::toolchain::{self, Extent, Kernels, Toolchain};
use crate::types::{FinishedPins, Pins};

/// The toolchain comes last, so that a fault in one of the small things costs no large download.
pub fn download(cx: &Context, patched: &Patched, pins: &Pins) -> Result<Toolchain> {
    if let Some(headers) = &pins.rocwmma_headers {
        rocwmma::headers(cx, headers)?;
    }
    if let Some(pin) = &pins.page {
        page::keep(cx, pin)?;
    }
    toolchain::acquire(cx, &pins.toolchain, &extent(patched))
}

/// A package that the source looks for must be there, since a build could go on without it and give other bytes.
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
    pub toolchain: Toolchain,
    /// `None` where rocWMMA is off, or the toolchain's own headers serve.
    pub rocwmma_headers: Option<Tree>,
}

impl Materials {
    pub(super) fn gather(
        cx: &Context,
        request: &BuildRequest<'_>,
        patched: Patched,
        pins: FinishedPins,
        toolchain: Toolchain,
    ) -> Result<Self> {
        let recipe = &patched.recipe;
        // A tarball with a name of its own has only now told its version.
        patched.warn_of_known_trouble(cx, request, &pins);
        for warning in Kernels::of(&toolchain.root).warnings(&recipe.targets) {
            cx.progress.warn(warning.about(&request.words));
        }

        let rocwmma_headers = match &pins.rocwmma_headers {
            Some(pin) => Some(rocwmma::headers(cx, pin)?),
            None => None,
        };
        if recipe.rocwmma {
            let version_header = match &rocwmma_headers {
                Some(tree) => tree.text(rocwmma::VERSION_HEADER)?,
                None => toolchain.header(rocwmma::VERSION_HEADER),
            };
            rocwmma::require_version(&version_header.unwrap_or_default(), &recipe.targets)?;
        }
        Ok(Self {
            patched,
            pins,
            toolchain,
            rocwmma_headers,
        })
    }

    pub fn planner<'a>(&'a self, tools: &'a Tools) -> Planner<'a> {
        self.patched.planner(&self.pins, tools)
    }
}
