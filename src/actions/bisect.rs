//! Finds the llama.cpp commit or the ROCm nightly with which a check began to fail.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::gates::{GateResult, Hooks, Judge, Status};
use crate::model::{
    Channel, Gate, GitId, Pins, Recipe, RocmVersion, Settings, Sha256, SourceRequest,
    ToolchainChoice, VersionRequest,
};
use crate::pipeline::bake::BakeError;
use crate::pipeline::{Request, Versions};
use crate::source::Repository;
use crate::store::{Build, Rejected, remove, write_atomically};
use crate::toolchain::Catalog;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BisectError {
    #[error("there is nothing to search: {0}")]
    #[diagnostic(help("--good must be an earlier llama.cpp commit or ROCm version than --bad"))]
    NoRange(&'static str),

    #[error("no gate can tell good from bad here: {0}")]
    #[diagnostic(help("name one that can run with --gate, or give --command"))]
    NoJudge(String),

    #[error("{0}")]
    #[diagnostic(help("free the GPU and run this again; it goes on where it stopped"))]
    OutOfMemory(String),
}

impl Problem for BisectError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoRange { .. } | Self::NoJudge { .. } => Blame::Call,
            Self::OutOfMemory { .. } => Blame::Machine,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Version {
    Commit(GitId),
    Rocm(RocmVersion),
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(commit) => commit.fmt(f),
            Self::Rocm(version) => version.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Good,
    Bad,
    Skipped,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Test {
    pub verdict: Verdict,
    pub detail: String,
}

pub struct Conclusion {
    pub last_good: Version,
    /// The last is known to be bad. Any before it could not be tested.
    pub suspects: Vec<Version>,
    /// What stayed the same throughout.
    pub base: Pins,
    pub tests: BTreeMap<String, Test>,
}

pub struct Bisection<'a> {
    pub cx: &'a Context,
    /// Gives the recipe.
    pub template: &'a Build,
    pub settings: &'a Settings,
    pub good: Pins,
    pub bad: Pins,
}

/// The pins of `base` with one input exchanged.
pub fn pin(
    cx: &Context,
    name: &crate::model::Name,
    recipe: &Recipe,
    base: &Pins,
    exchange: impl FnOnce(&mut Recipe),
) -> Result<Pins> {
    let mut recipe = asking_for(recipe, base);
    exchange(&mut recipe);
    let versions = Versions {
        known: vec![base.clone()],
        ..Versions::default()
    };
    Request {
        name,
        recipe: &recipe,
        settings: &Settings::default(),
        versions,
        pins: None,
        recorded_for: None,
    }
    .resolve(cx)
}

fn asking_for(recipe: &Recipe, pins: &Pins) -> Recipe {
    Recipe {
        toolchain: pins.toolchain.asked.clone(),
        source: pins.source.asked.clone(),
        ..recipe.clone()
    }
}

/// Makes a recipe ask for a ROCm version or, failing that, a ref of its repository.
pub fn ask_for(typed: &str) -> Result<impl FnOnce(&mut Recipe)> {
    let (version, reference) = (typed.parse::<RocmVersion>(), typed.parse()?);
    Ok(move |recipe: &mut Recipe| match version {
        Ok(version) => {
            (recipe.toolchain.choice, recipe.toolchain.sha256) = (
                ToolchainChoice::Version(VersionRequest::Exact(version)),
                None,
            )
        }
        Err(_) => {
            recipe.source = SourceRequest::Git {
                repo: recipe.source.location(),
                reference,
            }
        }
    })
}

impl Bisection<'_> {
    fn recipe(&self) -> &Recipe {
        &self.template.manifest.recipe
    }

    pub fn run(&self) -> Result<Conclusion> {
        let key = Sha256::of_value(&(
            Rejected::pair(&self.good),
            Rejected::pair(&self.bad),
            self.recipe(),
            self.settings,
        ));
        let notes = self
            .cx
            .store
            .root()
            .join(format!("cache/bisect/{}.json", key.prefix()));
        let saved = std::fs::read(&notes)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        let mut tests: BTreeMap<String, Test> = saved.unwrap_or_default();
        if !tests.is_empty() {
            self.cx
                .progress
                .note(format!("going on from {} earlier tests", tests.len()));
        }
        let mut verdict = |base: &Pins, version: &Version| -> Result<Verdict> {
            if let Some(test) = tests.get(&version.to_string()) {
                return Ok(test.verdict);
            }
            let test = self.test(base, version)?;
            self.cx.progress.note(format!(
                "{version} is {}: {}",
                format!("{:?}", test.verdict).to_lowercase(),
                test.detail
            ));
            let verdict = test.verdict;
            tests.insert(version.to_string(), test);
            write_atomically(&notes, serde_json::to_vec(&tests)?)?;
            Ok(verdict)
        };

        let (good, bad) = (&self.good, &self.bad);
        let source_moved = good.built_source().commit != bad.built_source().commit;
        let is_the_source = match (
            source_moved,
            good.toolchain.url.file_name() != bad.toolchain.url.file_name(),
        ) {
            (false, false) => {
                return Err(
                    BisectError::NoRange("both have the same llama.cpp and the same ROCm").into(),
                );
            }
            // The bad source on the good ROCm tells which of the two to search.
            (true, true) => {
                verdict(good, &Version::Commit(bad.built_source().commit.clone()))? != Verdict::Good
            }
            (source_moved, _) => source_moved,
        };
        let (base, versions) = if is_the_source {
            (good, self.commits()?)
        } else {
            (bad, self.nightlies()?)
        };
        self.cx.progress.note(format!(
            "searching {} versions, in about {} builds",
            versions.len() - 1,
            (versions.len() - 1).next_power_of_two().ilog2()
        ));

        let (mut low, mut high, mut skipped) = (0, versions.len() - 1, Vec::new());
        while let Some(next) = (low + 1..high)
            .filter(|index| !skipped.contains(index))
            .min_by_key(|index| index.abs_diff(low.midpoint(high)))
        {
            match verdict(base, &versions[next])? {
                Verdict::Good => low = next,
                Verdict::Bad => high = next,
                Verdict::Skipped => skipped.push(next),
            }
        }
        remove(&notes)?;
        Ok(Conclusion {
            last_good: versions[low].clone(),
            suspects: versions[low + 1..=high].to_vec(),
            base: base.clone(),
            tests,
        })
    }

    /// From the good one to the bad one.
    fn commits(&self) -> Result<Vec<Version>> {
        let (good, bad) = (self.good.built_source(), self.bad.built_source());
        let mirror = Repository::open(self.cx, &bad.asked.location())?;
        [good, bad]
            .into_iter()
            .try_for_each(|pin| mirror.require(pin))?;
        let later = mirror.between(&good.commit, &bad.commit)?;
        if later.last() != Some(&bad.commit) {
            return Err(
                BisectError::NoRange("the good commit is not an ancestor of the bad one").into(),
            );
        }
        Ok([good.commit.clone()]
            .into_iter()
            .chain(later)
            .map(Version::Commit)
            .collect())
    }

    fn nightlies(&self) -> Result<Vec<Version>> {
        let ends = self
            .good
            .toolchain
            .version
            .clone()
            .zip(self.bad.toolchain.version.clone());
        let (good, bad) = ends
            .filter(|(good, bad)| good < bad)
            .ok_or(BisectError::NoRange(
                "the good ROCm is not older than the bad one",
            ))?;
        let offers =
            Catalog::new(self.cx, &self.bad.toolchain.asked, &self.recipe().targets).all()?;
        let is_between = |version: &RocmVersion| {
            good < *version && *version < bad && version.channel() == Some(Channel::Nightly)
        };
        let between: Vec<_> = offers
            .into_iter()
            .map(|offer| offer.version)
            .filter(is_between)
            .collect();
        Ok([vec![good], between, vec![bad]]
            .concat()
            .into_iter()
            .map(Version::Rocm)
            .collect())
    }

    fn build(&self, pins: Pins) -> Result<Build> {
        Ok(
            Request::pinned(&self.template.variant, self.recipe(), self.settings, pins)
                .build(self.cx)?
                .build,
        )
    }

    fn test(&self, base: &Pins, version: &Version) -> Result<Test> {
        let (cx, check) = (self.cx, &self.settings.check);
        let runs = |gate| {
            check
                .gates
                .as_ref()
                .is_none_or(|gates| gates.contains(&gate))
        };
        let build = match pin(
            cx,
            &self.template.variant,
            self.recipe(),
            base,
            ask_for(&version.to_string())?,
        )
        .and_then(|pins| self.build(pins))
        {
            Err(error) if error.blame().is_lasting() => {
                // A build that does not start is never published, so that gate would not see it.
                let fails_to_start =
                    matches!(error.downcast(), Some(BakeError::DoesNotStart { .. }));
                let verdict = if fails_to_start && runs(Gate::Starts) {
                    Verdict::Bad
                } else {
                    Verdict::Skipped
                };
                return Ok(Test {
                    verdict,
                    detail: error.to_string().replace('\n', ": "),
                });
            }
            build => build?,
        };
        let measures_speed = check.model.is_some() && runs(Gate::Speed);
        let baseline = measures_speed
            .then(|| self.build(self.good.clone()))
            .transpose()?;
        let hooks = Hooks {
            cx,
            check,
            variant: &build.variant,
        };
        let gates =
            hooks.around(|| Judge::new(cx, &build, self.settings, baseline.as_ref())?.run())?;

        let words = |gate: &GateResult| format!("{}: {}", gate.name, gate.detail);
        if let Some(gate) = gates.iter().find(|gate| gate.blames_build) {
            return Ok(Test {
                verdict: Verdict::Bad,
                detail: words(gate),
            });
        }
        let is_asked = |gate: &&GateResult| {
            check
                .gates
                .as_ref()
                .is_some_and(|asked| asked.contains(&gate.name))
        };
        match gates.iter().find(|gate| {
            gate.status == Status::Failed || gate.status == Status::Skipped && is_asked(gate)
        }) {
            None => Ok(Test {
                verdict: Verdict::Good,
                detail: "no gate failed".into(),
            }),
            Some(gate) if gate.is_out_of_memory => {
                Err(BisectError::OutOfMemory(words(gate)).into())
            }
            Some(gate) if gate.name == Gate::Command && check.command.is_some() => Ok(Test {
                verdict: Verdict::Skipped,
                detail: words(gate),
            }),
            Some(gate) => Err(BisectError::NoJudge(words(gate)).into()),
        }
    }
}
