//! Finds the commit of llama.cpp or of a patch set, or the ROCm nightly, with which a gate began to fail.

mod ends;
mod notes;
mod range;
mod report;
mod test;

use std::collections::BTreeMap;

use range::Project;
pub use range::Version;
pub use test::Test;

use super::gc::Leftovers;
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::Build;
use crate::base::types::text::counted;
use crate::base::types::{Pins, Recipe};
use crate::deploy::Policy;
use crate::judge::Setup;
use notes::Notes;
use test::BisectVerdict;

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
    #[error("{0}")]
    #[diagnostic(help(
        "that says nothing of this version; put it right and run this again, and it goes on where it stopped"
    ))]
    Disturbed(String),
    #[error("no version can be blamed, because the {end} end, {version}, is {verdict}: {detail}")]
    #[diagnostic(help(
        "choose a --good that passes and a --bad that fails; if every version fails, see `rocbake doctor`"
    ))]
    WrongEnd {
        end: &'static str,
        version: String,
        verdict: &'static str,
        detail: String,
    },
    #[error(
        "the new llama.cpp cannot be tested on the old ROCm, so it is not known which of the two is at fault"
    )]
    #[diagnostic(help("choose two ends that differ in only one of them"))]
    Entangled,
}

impl Problem for BisectError {
    fn blame(&self) -> Blame {
        match self {
            Self::NoRange { .. } | Self::NoJudge { .. } => Blame::Usage,
            Self::OutOfMemory { .. } | Self::Disturbed { .. } => Blame::Machine,
            Self::WrongEnd { .. } | Self::Entangled => Blame::Unclear,
        }
    }
}

pub struct Bisection<'a> {
    cx: &'a Context,
    /// Every version is built with this build's recipe.
    template: Build,
    setup: Setup,
    policy: Policy,
    good: Pins,
    bad: Pins,
    project: Project,
}

pub struct Conclusion {
    pub last_good: Version,
    /// The last suspect is known to be bad. The suspects before it could not be tested.
    pub suspects: Vec<Version>,
    /// The pins that stayed the same throughout the search.
    pub base: Pins,
    pub tests: BTreeMap<String, Test>,
}

impl Bisection<'_> {
    /// Runs the search, and then removes what it built and downloaded. After a failure of the machine or the network
    /// those files stay, so that a second run can use them.
    pub fn run(&self) -> Result<Conclusion> {
        let notes = Notes::open(self);
        let leftovers = Leftovers::watch(&self.cx.store, notes.path_beside("store"))?;
        let conclusion = self.search(notes);
        if !conclusion
            .as_ref()
            .is_err_and(|error| error.blame().is_outside())
        {
            leftovers.remove(self.cx)?;
        }
        conclusion
    }

    fn search(&self, mut notes: Notes) -> Result<Conclusion> {
        let (base, versions) = if self.suspects_the_source(&mut notes)? {
            (&self.good, self.commits()?)
        } else {
            (&self.bad, self.nightlies()?)
        };
        let count = versions.len() - 1;
        let builds = count.next_power_of_two().ilog2().max(1);
        self.cx.progress.note(format!(
            "searching {}, in about {}",
            counted(count, "version"),
            counted(builds as usize, "build")
        ));

        let mut good = 0;
        let mut bad = count;
        let mut skipped = Vec::new();
        while let Some(next) = nearest_the_middle(good, bad, &skipped) {
            match self.verdict(&mut notes, base, &versions[next])? {
                BisectVerdict::Good => good = next,
                BisectVerdict::Bad => bad = next,
                BisectVerdict::Skipped => skipped.push(next),
            }
        }
        // The search has assumed that the two ends are good and bad. If the result lies next to an end, test that end
        // now.
        if self.verdict(&mut notes, base, &versions[good])? != BisectVerdict::Good {
            return Err(self.wrong_end("good", &versions[good], notes)?.into());
        }
        if self.verdict(&mut notes, base, &versions[bad])? == BisectVerdict::Good {
            return Err(self.wrong_end("bad", &versions[bad], notes)?.into());
        }

        Ok(Conclusion {
            last_good: versions[good].clone(),
            suspects: versions[good + 1..=bad].to_vec(),
            base: base.clone(),
            tests: notes.close()?,
        })
    }

    /// The notes are thrown away, since whatever misled this search must not mislead the next.
    fn wrong_end(&self, end: &'static str, version: &Version, notes: Notes) -> Result<BisectError> {
        let test = &notes.close()?[&version.to_string()];
        Ok(BisectError::WrongEnd {
            end,
            version: self.name(version)?,
            verdict: test.verdict.word(),
            detail: test.detail.clone(),
        })
    }

    fn suspects_the_source(&self, notes: &mut Notes) -> Result<bool> {
        let bad_commit = &self.project.pin_in(&self.bad).commit;
        let source_moved = self.project.pin_in(&self.good).commit != *bad_commit;
        let tarball = |pins: &Pins| pins.toolchain.as_ref().map(|pin| pin.url.file_name());
        let rocm_moved = tarball(&self.good) != tarball(&self.bad);
        if !source_moved && !rocm_moved {
            let reason = "both have the same llama.cpp and the same ROCm";
            return Err(BisectError::NoRange(reason).into());
        }
        if source_moved && rocm_moved {
            // The bad source on the good ROCm tells which of the two to search.
            let verdict = self.verdict(notes, &self.good, &Version::Commit(bad_commit.clone()))?;
            return match verdict {
                BisectVerdict::Good => Ok(false),
                BisectVerdict::Bad => Ok(true),
                BisectVerdict::Skipped => Err(BisectError::Entangled.into()),
            };
        }
        Ok(source_moved)
    }

    fn verdict(&self, notes: &mut Notes, base: &Pins, version: &Version) -> Result<BisectVerdict> {
        if let Some(verdict) = notes.verdict_on(version) {
            return Ok(verdict);
        }
        let test = self.test(base, version)?;
        let verdict = test.verdict;
        let name = self.name(version)?;
        self.cx
            .progress
            .note(format!("{name} is {}: {}", verdict.word(), test.detail));
        notes.add(version, test)?;
        Ok(verdict)
    }

    fn recipe(&self) -> &Recipe {
        &self.template.manifest.recipe
    }
}

fn nearest_the_middle(good: usize, bad: usize, skipped: &[usize]) -> Option<usize> {
    let middle = good.midpoint(bad);
    (good + 1..bad)
        .filter(|index| !skipped.contains(index))
        .min_by_key(|index| index.abs_diff(middle))
}
