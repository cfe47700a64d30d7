//! `compare`: races two builds and says how they differ, or measures one alone.

use std::path::PathBuf;

use super::diff;
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::flags::ServerArgs;
use crate::base::store::{Build, PauseReason};
use crate::base::types::{Check, Settings};
use crate::build::recipe;
use crate::build::runtime::mesa_under;
use crate::deploy::Policy;
use crate::judge::choice::Choice;
use crate::judge::statistics::{Comparison, compare};
use crate::judge::{GpuRequest, Lap, Pair, Setup, Subject, routed, with_the_gpu};
use crate::server::models::ModelError;
use crate::server::workload::Workload;

/// The faster build at one depth may be the slower at another, so a single depth would mislead.
const DEFAULT_DEPTHS: [u32; 3] = [0, 4096, 16384];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{side} could not be measured: {reason}")]
#[diagnostic(help(
    "try fewer or smaller depths, a longer --timeout, or the model's arguments after `--`"
))]
struct NotMeasured {
    side: String,
    reason: String,
}

impl Problem for NotMeasured {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub struct Side<'a> {
    /// This is `BUILD` or `BUILD:DEVICE`, as it was typed.
    pub name: &'a str,
    pub device: Option<&'a str>,
    pub build: Build,
    pub settings: Settings,
}

pub struct Compared {
    pub model: PathBuf,
    /// The model's flags.
    pub args: ServerArgs,
    /// When one build is measured alone, it is both sides of each comparison.
    pub results: Vec<Comparison>,
    pub differences: Vec<String>,
    /// The version of the driver, where either side has Vulkan.
    pub mesa: Option<String>,
}

pub fn run(
    cx: &Context,
    a: &Side<'_>,
    other: Option<&Side<'_>>,
    flags: Check,
    policy: Policy,
) -> Result<Compared> {
    let b = other.unwrap_or(a);
    let Setup {
        workload,
        settings,
        hooks,
    } = setup(cx, &a.build, flags)?;
    let workload = routed::one_model(cx, workload, &a.build)?;
    let model = workload
        .model
        .clone()
        .ok_or(ModelError::none_set("compare", ""))?;
    for side in [a, b] {
        settings.speed.tool.require_in(&side.build)?;
    }

    let request = GpuRequest {
        hooks: &hooks,
        policy,
        reason: PauseReason::Compare,
    };
    let results = with_the_gpu(cx, &request, |gpu| {
        gpu.free()?;
        let first = other.is_some().then(|| a.subject(&workload));
        let mut pair = Pair::new(cx, &settings, b.subject(&workload), first);
        let rounds = settings.speed.rounds;
        let results = race(&mut pair, [a, b], rounds)?;
        if other.is_some() && results.iter().any(|result| result.could_not_tell) {
            return race(&mut pair, [a, b], rounds.saturating_mul(2));
        }
        Ok(results)
    })?;

    Ok(Compared {
        model,
        args: workload.args,
        results,
        differences: a.differences(b),
        mesa: [a, b]
            .iter()
            .find_map(|side| mesa_under(&cx.host, &side.build.manifest.recipe)),
    })
}

/// Measures both sides with the same tool. A service's model goes through the server, since llama-bench lacks some of
/// its flags.
fn setup(cx: &Context, build: &Build, flags: Check) -> Result<Setup> {
    let mut choice = Choice::for_stored_variant(cx, &build.variant, flags)?;
    let uses_the_server = *choice.check.server.get_or_insert(choice.service.is_some());
    if !uses_the_server {
        // Only llama-bench gets the default depths. A server's context may be too small for them, so its depth is
        // chosen later.
        choice.check.depths.get_or_insert(DEFAULT_DEPTHS.into());
    }
    Ok(choice.resolve())
}

fn race(pair: &mut Pair<'_>, sides: [&Side<'_>; 2], rounds: usize) -> Result<Vec<Comparison>> {
    let laps = pair.race(&Lap::SHORT, rounds)?;
    for (side, laps) in sides.iter().zip(laps) {
        if let Some(breakdown) = &laps.breakdown {
            return Err(NotMeasured {
                side: side.name.to_owned(),
                reason: breakdown.detail.clone(),
            }
            .into());
        }
    }
    Ok(compare(&laps[0].runs, &laps[1].runs))
}

impl<'a> Side<'a> {
    pub fn find(cx: &Context, name: &'a str) -> Result<Self> {
        let (build, device) = match name.split_once(':') {
            Some((build, device)) => (build, Some(device)),
            None => (name, None),
        };
        let build = cx.store.find_build(Some(build))?;
        let settings = recipe::settings_of(cx, &build.variant, &cx.store.state()?)?;
        Ok(Self {
            name,
            device,
            build,
            settings,
        })
    }

    /// Each side runs in its own environment.
    fn subject(&self, workload: &Workload) -> Subject {
        let mut workload = workload.with_env(&self.settings.env);
        if let Some(device) = self.device {
            workload.args.set("--device", device);
        }
        Subject {
            name: self.name.to_owned(),
            build: self.build.clone(),
            workload,
        }
    }

    fn differences(&self, other: &Self) -> Vec<String> {
        let mut differences = diff::inputs(&self.build, &other.build);
        if self.device != other.device {
            let [mine, theirs] = [self, other].map(|side| side.device.unwrap_or("default"));
            differences.push(format!("device: {mine} -> {theirs}"));
        }
        differences.extend(diff::variables(&self.settings, &other.settings));
        differences
    }
}
