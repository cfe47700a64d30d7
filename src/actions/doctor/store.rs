//! Looks for damage in what each variant's newest build, and the current one, are made of.

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::{BuildId, Name};
use crate::build::source::Repository;
use crate::build::toolchain;
use crate::diagnose::{Finding, Level};

const ID: &str = "store";

/// An empty store gives no finding.
pub fn findings(cx: &Context) -> Vec<Finding> {
    let state = match cx.store.state() {
        Ok(state) => state,
        Err(error) => {
            let fix = error.hint().unwrap_or_default();
            return vec![Finding::new(ID, Level::Error, error.to_string(), fix)];
        }
    };
    let mut builds = Vec::new();
    for (name, variant) in &state.variants {
        builds.extend(variant.head().map(|head| (name, &head.id)));
    }
    if let Some(current) = &state.current
        && builds.iter().all(|(_, id)| **id != current.id)
    {
        builds.push((&current.variant, &current.id));
    }
    if builds.is_empty() {
        return Vec::new();
    }

    let mut findings: Vec<_> = builds
        .into_iter()
        .filter_map(|(name, id)| examine(cx, name, id))
        .collect();
    if findings.is_empty() {
        findings.push(Finding::new(
            ID,
            Level::Ok,
            "The builds, their ROCm and their sources are whole.",
            "",
        ));
    }
    findings
}

fn examine(cx: &Context, name: &Name, id: &BuildId) -> Option<Finding> {
    let cause = match cx
        .store
        .require_build(id, name)
        .and_then(|build| damage(cx, &build))
    {
        Ok(damage) => damage?,
        Err(error) => format!("The build {name} cannot be opened: {error}"),
    };
    Some(Finding::new(
        ID,
        Level::Error,
        cause,
        format!("To repair it, run: rocbake build {name}"),
    ))
}

fn damage(cx: &Context, build: &Build) -> Result<Option<String>> {
    let name = &build.variant;
    if let Some(damage) = build.rocm().and_then(|rocm| toolchain::damage(&rocm)) {
        return Ok(Some(format!("The ROCm of {name} is damaged: {damage}.")));
    }
    if let Some(file) = build.damaged_file() {
        return Ok(Some(format!(
            "The build {name} is damaged: {file} is missing or changed."
        )));
    }
    let pin = build.manifest.pins.built_source();
    if let Some(repository) = Repository::existing(cx, &pin.asked.location())?
        && !repository.can_list(pin)
    {
        return Ok(Some(format!(
            "The store's copy of the source of {name} is damaged."
        )));
    }
    Ok(None)
}
