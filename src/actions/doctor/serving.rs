//! Whether the builds find the GPU, and whether the services run on it.

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Distro;
use crate::base::store::{Build, State};
use crate::base::types::Advice;
use crate::base::types::text::join;
use crate::build::runtime::{self, GpuSearch};
use crate::deploy::{Activity, Server, ServiceStatus};
use crate::diagnose::{self, Finding, Level};

/// What cannot be looked at is damaged, and has a finding of its own.
pub fn findings(cx: &Context) -> Vec<Finding> {
    let Ok(state) = cx.store.state() else {
        return Vec::new();
    };
    // A build that does not find the GPU is not made current, so the newest is asked too.
    let mut builds = Vec::from_iter(cx.store.find_build(None));
    builds.extend(
        cx.store
            .builds()
            .pop()
            .filter(|newest| !state.is_current(newest.id())),
    );
    let mut findings: Vec<_> = builds
        .iter()
        .filter_map(|build| unseen_gpu(cx, &state, build).ok()?)
        .collect();
    let servers = Server::all(&cx.store, &state);
    findings.extend(
        servers
            .iter()
            .filter_map(|server| trouble_of(cx, server).ok()?),
    );
    findings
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
        .culprit()
        .map(|line| format!(" It says: {line}"))
        .unwrap_or_default();
    finding(
        format!("{name} does not find the GPU, and would run on the CPU.{said}"),
        Advice::build_with("First mend what else is listed here. If nothing is, this ROCm or this driver does not know the GPU. To try the newest ROCm", "-p hip --rocm nightly --use").about(name),
    )
}

fn trouble_of(cx: &Context, server: &Server) -> Result<Option<Finding>> {
    let status = ServiceStatus::as_far_as_known(cx, server)?;
    let Some(fault) = status.fault else {
        return Ok(None);
    };
    if status.state == Activity::Unknown {
        let cause = format!(
            "systemd does not answer, so the service {} cannot be looked at or changed.",
            server.name
        );
        let fix = "Log in as the user who installed the service, without `su` or `sudo`.";
        return Ok(Some(Finding::new("service", Level::Warning, cause, fix)));
    }
    let cause = format!(
        "The service {} is failing: {}",
        server.name,
        fault.lines().next().unwrap_or_default()
    );
    let fix = "If all else here is ok, restart the machine: only then does a service get the groups that you have.";
    Ok(Some(Finding::new("service", Level::Warning, cause, fix)))
}
