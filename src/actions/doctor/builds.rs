//! Whether the builds find the GPU.

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Distro;
use crate::base::store::{Build, State};
use crate::base::types::Advice;
use crate::base::types::text::join;
use crate::build::runtime::{self, GpuSearch};
use crate::diagnose::{self, Finding, Level};

/// A state or a build that cannot be read is skipped here, since the check of the store reports the damage.
pub fn findings(cx: &Context) -> Vec<Finding> {
    let Ok(state) = cx.store.state() else {
        return Vec::new();
    };
    // A build that does not find the GPU is not made current, so check the newest build too.
    let mut builds = Vec::from_iter(cx.store.find_build(None));
    builds.extend(
        cx.store
            .builds()
            .pop()
            .filter(|newest| !state.is_current(newest.id())),
    );
    builds
        .iter()
        .filter_map(|build| unseen_gpu(cx, &state, build).ok()?)
        .collect()
}

fn unseen_gpu(cx: &Context, state: &State, build: &Build) -> Result<Option<Finding>> {
    let name = &build.variant;
    let env = state.settings(name).env;
    let recipe = &build.manifest.recipe;
    let finding = |cause: String, fix: Advice| {
        Ok(Some(Finding::new("build-gpu", Level::Warning, cause, fix)))
    };
    if state.is_current(build.id()) && !runtime::can_run_here(&cx.host, build, &env) {
        let cause = format!(
            "{name} has code for {} only, which this machine does not have.",
            join(&recipe.targets, ", ")
        );
        return finding(
            cause,
            "To build for this machine's GPU, run: rocbake build auto".into(),
        );
    }
    if build.rocm().is_some_and(|rocm| !rocm.exists()) {
        return Ok(None);
    }
    let GpuSearch::Missed(log) = GpuSearch::of(cx, build, &env)? else {
        return Ok(None);
    };
    let diagnosis = diagnose::explain(log.as_bytes(), &Distro::of(&cx.host))?;
    let said = diagnosis
        .findings
        .first()
        .and_then(|finding| finding.line.as_deref())
        .or(diagnosis.culprit())
        .map(|line| format!(" It says: {line}"))
        .unwrap_or_default();
    finding(
        format!("{name} does not find the GPU, and would run on the CPU.{said}"),
        Advice::build_with("First mend what else is listed here. If nothing is, this ROCm or this driver does not know the GPU. To try the newest ROCm", "-p hip --rocm nightly --use").about(name),
    )
}
