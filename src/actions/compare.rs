//! `compare`: races two builds, and says how they differ.

use std::path::PathBuf;

use super::diff;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Build, PauseReason};
use crate::base::types::{Check, Settings, Step};
use crate::build::recipe;
use crate::build::runtime::mesa_under;
use crate::deploy::{self, Policy};
use crate::judge::gates::Hooks;
use crate::judge::measure::bench::Speeds;
use crate::judge::measure::race::{self, Race};
use crate::judge::measure::statistics::Comparison;
use crate::judge::measure::{CheckSetup, MeasureError, Measured, Runner, Tool};
use crate::judge::{routed, setup};
use crate::server::models::ModelError;

/// Which build wins can change with the depth, so one depth would mislead.
const DEFAULT_DEPTHS: [u32; 3] = [0, 4096, 16384];

pub struct Side<'a> {
    /// This is `BUILD` or `BUILD:DEVICE`, as it was typed.
    pub name: &'a str,
    pub device: Option<&'a str>,
    pub build: Build,
    pub settings: Settings,
}

pub struct Compared {
    pub model: PathBuf,
    pub results: Vec<Comparison>,
    pub differences: Vec<String>,
    /// The version of the driver, where either side has Vulkan.
    pub mesa: Option<String>,
}

pub fn run(
    cx: &Context,
    a: &Side<'_>,
    b: &Side<'_>,
    flags: Check,
    policy: Policy,
) -> Result<Compared> {
    // Both sides are measured one way, each in its own environment.
    let names_a_model = flags.model.is_some();
    let setup = setup::for_stored_variant(cx, &a.build.variant, flags)?;
    let mut setup = routed::narrowed(cx, setup, &a.build)?;
    // llama-bench cannot take all of a service's flags.
    let is_the_service = setup.workload.is_a_service && !names_a_model;
    let mut tool = Tool::Server;
    if !setup.check.server.unwrap_or(is_the_service) {
        tool = Tool::Bench;
        // A server's context may be too small for these, so that finds a depth by itself.
        setup.check.depths.get_or_insert(DEFAULT_DEPTHS.into());
    }
    let model = setup
        .workload
        .model
        .clone()
        .ok_or(ModelError::none_set("compare", ""))?;
    let contestants = [a.enter(cx, tool, &setup)?, b.enter(cx, tool, &setup)?];

    let hooks = Hooks {
        cx,
        check: &setup.check,
        variant: &a.build.variant,
    };
    let rounds = race::rounds(&setup.check);
    let mut race = Race::new(&contestants);
    let measure = || {
        race.run(rounds, |contestant| contestant.measure(cx))?;
        if race.compare().iter().any(|result| result.could_not_tell) {
            race.run(rounds, |contestant| contestant.measure(cx))?;
        }
        Ok(())
    };
    hooks
        .around(|| deploy::while_paused(cx, policy, PauseReason::Compare, measure))?
        .done()?;

    Ok(Compared {
        model,
        results: race.compare(),
        differences: a.differences(b),
        mesa: [a, b]
            .iter()
            .find_map(|side| mesa_under(&cx.host, &side.build.manifest.recipe)),
    })
}

impl<'a> Side<'a> {
    pub fn find(cx: &Context, name: &'a str) -> Result<Self> {
        let (build, device) = match name.split_once(':') {
            Some((build, device)) => (build, Some(device)),
            None => (name, None),
        };
        let build = cx.store.find_build(Some(build))?;
        let settings = recipe::settings_of(&build.variant, &cx.host, &cx.store.state()?)?;
        Ok(Self {
            name,
            device,
            build,
            settings,
        })
    }

    fn enter(&self, cx: &Context, tool: Tool, setup: &CheckSetup) -> Result<Contestant<'a>> {
        let setup = CheckSetup {
            workload: setup.workload.with_env(&self.settings.env),
            check: setup.check.clone(),
        };
        Ok(Contestant {
            name: self.name,
            runner: Runner::new(cx, tool, &self.build, &setup, self.device)?,
        })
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

struct Contestant<'a> {
    name: &'a str,
    runner: Runner,
}

impl Contestant<'_> {
    fn measure(&self, cx: &Context) -> Result<Speeds> {
        let what = format!("the speed of {}", self.name);
        let _step = cx.progress.start(Step::Measure, what);
        match self.runner.run()? {
            Measured::Speeds(speeds) => Ok(speeds),
            Measured::Failed(run) => Err(MeasureError::Failed {
                program: self.runner.tool.program(),
                side: self.name.to_owned(),
                reason: run.failure,
            }
            .into()),
        }
    }
}
