//! What a build would do, as far as that can be told without a download.

use std::path::PathBuf;

use super::BuildRequest;
use super::plan::{Invocation, Plan, WORK};
use super::preflight::Patched;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Tools;
use crate::base::store::Store;
use crate::base::types::{BuildId, Location, Pins, Sha256};
use crate::build::toolchain::{self, Layout};

pub struct Preview {
    pub patched: Patched,
    pub pins: Pins,
    pub cmake: Invocation,
    /// The id and the work folder are known only once the downloads are in the store.
    pub id: Option<BuildId>,
    pub work: Option<PathBuf>,
}

/// One of the large files that a build is made with.
pub struct Download<'a> {
    pub url: &'a Location,
    pub size: Option<u64>,
    pub is_stored: bool,
}

impl<'a> Download<'a> {
    pub fn all_for(store: &Store, pins: &'a Pins) -> Vec<Self> {
        let download = |url, size, sha256: Option<Sha256>| Self {
            url,
            size,
            is_stored: sha256.is_some_and(|hash| store.file_path(&hash).exists()),
        };
        let rocm = pins
            .toolchain
            .iter()
            .map(|pin| download(&pin.url, pin.size, pin.sha256));
        let sdk = pins
            .vulkan_sdk
            .iter()
            .map(|pin| download(&pin.url, pin.size, pin.sha256));
        rocm.chain(sdk).collect()
    }
}

impl Preview {
    pub(super) fn new(
        cx: &Context,
        request: &BuildRequest<'_>,
        pins: Pins,
        patched: Patched,
        tools: &Tools,
    ) -> Result<Self> {
        let rocm = match &pins.toolchain {
            Some(pin) => toolchain::installed(cx, pin)?,
            None => None,
        };
        let awaits_rocm = pins.toolchain.is_some() && rocm.is_none();
        let awaits_sdk = pins
            .vulkan_sdk
            .as_ref()
            .is_some_and(|sdk| sdk.sha256.is_none());
        if awaits_rocm || awaits_sdk {
            let layout = pins.toolchain.as_ref().map(|_| Layout::therock());
            let options = patched.planner(&pins, tools).options(layout.as_ref())?;
            return Ok(Self {
                cmake: Invocation::new(&options, tools, layout.as_ref(), WORK),
                patched,
                pins,
                id: None,
                work: None,
            });
        }
        let (pins, patched) = request.finish(cx, pins, patched, rocm.as_ref())?;
        let plan = Plan::new(&patched.planner(&pins, tools), rocm.as_ref())?;
        let work = cx.store.work_path(&plan.work_name);
        Ok(Self {
            cmake: Invocation::new(
                &plan.inputs.options,
                tools,
                rocm.as_ref().map(|rocm| &rocm.layout),
                &work.to_string_lossy(),
            ),
            patched,
            pins: pins.into(),
            id: Some(plan.id),
            work: Some(work),
        })
    }
}
