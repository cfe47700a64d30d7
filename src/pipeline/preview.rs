//! What a build would do, as far as that can be told without a download.

use std::path::PathBuf;

use super::BuildRequest;
use super::plan::{Invocation, Plan, WORK};
use super::preflight::Patched;
use crate::context::Context;
use crate::error::Result;
use crate::host::Tools;
use crate::toolchain::{self, Layout};
use crate::types::{BuildId, Pins};

pub struct Preview {
    pub patched: Patched,
    pub pins: Pins,
    pub cmake: Invocation,
    /// The id and the work folder are known only once the toolchain is in the store.
    pub id: Option<BuildId>,
    pub work: Option<PathBuf>,
}

impl Preview {
    pub(super) fn new(
        cx: &Context,
        request: &BuildRequest<'_>,
        pins: Pins,
        patched: Patched,
        tools: &Tools,
    ) -> Result<Self> {
        let Some(toolchain) = toolchain::installed(cx, &pins.toolchain)? else {
            let layout = Layout::therock();
            let options = patched.planner(&pins, tools).options(&layout)?;
            return Ok(Self {
                cmake: Invocation::new(&options, tools, &layout, WORK),
                patched,
                pins,
                id: None,
                work: None,
            });
        };
        let (pins, patched) = request.finish(cx, pins, patched, &toolchain)?;
        let plan = Plan::new(&patched.planner(&pins, tools), &toolchain)?;
        let work = cx.store.work_path(&plan.work_name);
        Ok(Self {
            cmake: Invocation::new(
                &plan.inputs.options,
                tools,
                &toolchain.layout,
                &work.to_string_lossy(),
            ),
            patched,
            pins: pins.into(),
            id: Some(plan.id),
            work: Some(work),
        })
    }
}
