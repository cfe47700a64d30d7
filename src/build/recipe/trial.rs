//! The flags of a trial, one by one.

use std::path::Path;

use crate::base::types::{GitRef, Location, ToolchainChoice, Trial};

pub enum TrialFlag<'a> {
    Repo(&'a Location),
    Ref(&'a GitRef),
    Source(&'a Path),
    Rocm(&'a ToolchainChoice),
    PatchSet(&'a Location),
    Patch(&'a Location),
    NoPatch(&'a str),
    Define { name: &'a str, value: &'a str },
}

/// The order is part of a trial's name, so it must not change.
pub fn flags_of(trial: &Trial) -> Vec<TrialFlag<'_>> {
    let Trial {
        name: _,
        repo,
        reference,
        source,
        rocm,
        patch_set,
        patches,
        no_patches,
        defines,
    } = trial;
    let mut flags = Vec::new();
    flags.extend(repo.as_ref().map(TrialFlag::Repo));
    flags.extend(reference.as_ref().map(TrialFlag::Ref));
    flags.extend(source.as_deref().map(TrialFlag::Source));
    flags.extend(rocm.as_ref().map(TrialFlag::Rocm));
    flags.extend(patch_set.as_ref().map(TrialFlag::PatchSet));
    flags.extend(patches.iter().map(TrialFlag::Patch));
    for name in no_patches {
        flags.push(TrialFlag::NoPatch(name));
    }
    for (name, value) in defines {
        flags.push(TrialFlag::Define { name, value });
    }
    flags
}

impl TrialFlag<'_> {
    /// The flag and its value, as a user would type them.
    pub fn as_typed(&self) -> (&'static str, String) {
        match self {
            Self::Repo(repo) => ("--repo", repo.to_string()),
            Self::Ref(reference) => ("--ref", reference.to_string()),
            Self::Source(folder) => ("--source", folder.display().to_string()),
            Self::Rocm(ToolchainChoice::Version(version)) => ("--rocm", version.to_string()),
            Self::Rocm(ToolchainChoice::Url(url)) => ("--rocm", url.to_string()),
            Self::Rocm(ToolchainChoice::Path(folder)) => ("--rocm", folder.display().to_string()),
            Self::PatchSet(repo) => ("--patch-set", repo.to_string()),
            Self::Patch(patch) => ("--patch", patch.to_string()),
            Self::NoPatch(name) => ("--no-patch", name.to_string()),
            Self::Define { name, value } => ("-D", format!("{name}={value}")),
        }
    }
}
