//! The versions from the good end to the bad one, with both ends included.

use std::fmt;

use super::{BisectError, Bisection};
use crate::base::error::Result;
use crate::base::types::{Channel, GitId, Pins, RocmVersion, SourcePin};
use crate::build::toolchain::Catalog;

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

/// The project whose commits are searched.
#[derive(Clone, Copy, PartialEq)]
pub enum Project {
    LlamaCpp,
    PatchSet,
}

impl Project {
    pub fn that_differs_in(good: &Pins, bad: &Pins) -> Result<Self, BisectError> {
        let (old, new) = match (&good.patch_set, &bad.patch_set) {
            (None, None) => return Ok(Self::LlamaCpp),
            (Some(old), Some(new)) if old.name() == new.name() => (old, new),
            _ => {
                return Err(BisectError::NoRange(
                    "the two builds do not have the same patch set",
                ));
            }
        };
        if new.base.is_some() || good.built_source().commit == bad.built_source().commit {
            return Ok(Self::PatchSet);
        }
        if old.patches == new.patches {
            return Ok(Self::LlamaCpp);
        }
        Err(BisectError::NoRange(
            "both llama.cpp and a patch set that names no base differ between the two",
        ))
    }

    pub fn pin_in(self, pins: &Pins) -> &SourcePin {
        match (self, &pins.patch_set) {
            (Self::PatchSet, Some(set)) => &set.source,
            _ => pins.built_source(),
        }
    }
}

impl Bisection<'_> {
    pub(super) fn commits(&self) -> Result<Vec<Version>> {
        let good = self.project.pin_in(&self.good);
        let bad = self.project.pin_in(&self.bad);
        let repository = self.repository()?;
        repository.require(good)?;
        repository.require(bad)?;
        let later = repository.between(&good.commit, &bad.commit)?;
        if later.last() != Some(&bad.commit) {
            let reason = "the good commit is not an ancestor of the bad one";
            return Err(BisectError::NoRange(reason).into());
        }
        let mut versions = vec![Version::Commit(good.commit.clone())];
        versions.extend(later.into_iter().map(Version::Commit));
        Ok(versions)
    }

    pub(super) fn nightlies(&self) -> Result<Vec<Version>> {
        let ends = (self.good.rocm_version(), self.bad.rocm_version());
        let (good, bad, pin) = match (ends, &self.bad.toolchain) {
            ((Some(good), Some(bad)), Some(pin)) if good < bad => (good, bad, pin),
            _ => {
                let reason = "the good ROCm is not older than the bad one";
                return Err(BisectError::NoRange(reason).into());
            }
        };
        let catalog = Catalog::new(self.cx, &pin.asked, &self.recipe().targets);
        let mut versions = vec![Version::Rocm(good.clone())];
        for offer in catalog.all()? {
            let is_between = *good < offer.version && offer.version < *bad;
            if is_between && offer.version.channel() == Some(Channel::Nightly) {
                versions.push(Version::Rocm(offer.version));
            }
        }
        versions.push(Version::Rocm(bad.clone()));
        Ok(versions)
    }
}
