//! `compare`: races two builds, and says how they differ.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::check::settings_for;
use crate::context::Context;
use crate::error::Result;
use crate::gates::{Hooks, ModelError};
use crate::measure::bench::{self, BenchError, Runner, Speeds};
use crate::measure::model_args::LeftOut;
use crate::measure::race::{self, Race};
use crate::measure::statistics::Comparison;
use crate::model::{Check, Settings, Step};
use crate::recipe;
use crate::store::Build;

/// Which build wins can change with the depth, so one depth would mislead.
const DEFAULT_DEPTHS: [u32; 3] = [0, 4096, 16384];
/// A tie this far apart means noise, not equal speed.
const LARGE_CHANGE: f64 = 0.1;

pub struct Side<'a> {
    /// This is `BUILD` or `BUILD:DEVICE`, as it was typed.
    pub name: &'a str,
    pub device: Option<&'a str>,
    pub build: Build,
    settings: Settings,
}

pub struct Compared {
    pub model: PathBuf,
    pub results: Vec<Comparison>,
    pub differences: Vec<String>,
}

pub fn run(cx: &Context, a: &Side<'_>, b: &Side<'_>, flags: Check) -> Result<Compared> {
    // Both sides are measured one way, each in its own environment.
    let mut check = settings_for(cx, &a.build.variant, flags)?.check;
    check.depths.get_or_insert(DEFAULT_DEPTHS.into());
    let model = check.model.clone().ok_or(ModelError::NoModel {
        what: "compare".into(),
        otherwise: "",
    })?;
    let mut left_out = LeftOut::default();
    let contestants = [
        a.enter(cx, &check, &model, &mut left_out)?,
        b.enter(cx, &check, &model, &mut left_out)?,
    ];
    left_out.mention(&*cx.progress);

    let hooks = Hooks {
        cx,
        check: &check,
        variant: &a.build.variant,
    };
    let rounds = race::rounds(&check);
    let mut race = Race::new(&contestants);
    hooks
        .around(|| race.run(rounds, |contestant| contestant.measure(cx)))?
        .done()?;

    let results = race.compare(0, 1);
    if results.iter().any(is_too_noisy) {
        cx.progress
            .note("the runs were too noisy to tell; close other programs, or raise --rounds");
    }
    Ok(Compared {
        model,
        results,
        differences: a.differences(b),
    })
}

fn is_too_noisy(result: &Comparison) -> bool {
    result.is_tie && result.change.abs() > LARGE_CHANGE
}

impl<'a> Side<'a> {
    pub fn find(cx: &Context, name: &'a str) -> Result<Self> {
        let (build, device) = match name.split_once(':') {
            Some((build, device)) => (build, Some(device)),
            None => (name, None),
        };
        let build = cx.store.find_build(Some(build))?;
        let settings = recipe::settings_of(&build.variant, &cx.host, &cx.store.state()?);
        Ok(Self {
            name,
            device,
            build,
            settings,
        })
    }

    fn enter(
        &self,
        cx: &Context,
        check: &Check,
        model: &Path,
        left_out: &mut LeftOut,
    ) -> Result<Contestant<'a>> {
        let settings = Settings {
            env: self.settings.env.clone(),
            check: check.clone(),
        };
        Ok(Contestant {
            name: self.name,
            runner: Runner::new(cx, &self.build, &settings, model, self.device, left_out)?,
        })
    }

    /// Each value in which `other` differs, as `name: mine -> theirs`.
    fn differences(&self, other: &Self) -> Vec<String> {
        let mut differences = Vec::new();
        for ((name, mine), (_, theirs)) in self.facts().into_iter().zip(other.facts()) {
            if mine != theirs {
                differences.push(format!("{name}: {mine} -> {theirs}"));
            }
        }
        // The values are left out, since people paste this and one may be a key.
        let names: BTreeSet<_> = self
            .settings
            .env
            .keys()
            .chain(other.settings.env.keys())
            .collect();
        for name in names {
            match (self.settings.env.get(name), other.settings.env.get(name)) {
                (None, _) => differences.push(format!("[env] {name}: not set -> set")),
                (_, None) => differences.push(format!("[env] {name}: set -> not set")),
                (mine, theirs) if mine != theirs => {
                    differences.push(format!("[env] {name}: set -> set to something else"))
                }
                _ => {}
            }
        }
        let inputs = &self.build.manifest.inputs;
        for line in inputs.differences(&other.build.manifest.inputs) {
            if !self.is_told_by_the_versions(other, &line) {
                differences.push(line);
            }
        }
        differences
    }

    /// Whether a difference in the inputs only repeats that llama.cpp or ROCm differs.
    fn is_told_by_the_versions(&self, other: &Self, difference: &str) -> bool {
        const OF_THE_SOURCE: [&str; 6] = [
            "commit:",
            "source tree:",
            "build number:",
            "web page:",
            "LLAMA_BUILD_NUMBER:",
            "LLAMA_BUILD_COMMIT:",
        ];
        let [my_source, my_rocm, _] = self.facts();
        let [their_source, their_rocm, _] = other.facts();
        if difference.starts_with("toolchain:") {
            return my_rocm != their_rocm;
        }
        my_source != their_source
            && OF_THE_SOURCE
                .iter()
                .any(|name| difference.starts_with(name))
    }

    fn facts(&self) -> [(&'static str, String); 3] {
        let pins = &self.build.manifest.pins;
        [
            ("llama.cpp", pins.built_source().to_string()),
            ("ROCm", pins.toolchain.version_or_file()),
            ("device", self.device.unwrap_or("default").to_owned()),
        ]
    }
}

struct Contestant<'a> {
    name: &'a str,
    runner: Runner,
}

impl Contestant<'_> {
    fn measure(&self, cx: &Context) -> Result<Speeds> {
        let what = format!("the speed of {}", self.name);
        let _step = cx.progress.start(Step::Check, what);
        let failed = |reason| BenchError::Failed {
            side: self.name.to_owned(),
            reason,
        };
        let finished = self.runner.run()?;
        finished
            .success()
            .map_err(|failure| failed(failure.to_string()))?;
        bench::speeds(&finished).ok_or_else(|| failed("it printed no result".into()).into())
    }
}
