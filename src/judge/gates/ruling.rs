//! How a rule stops short of passing, and the conditions that several rules share.

use crate::judge::Fault;
use crate::judge::observe::{Breakdown, Gpus, ModelFile, Need, Observation};

/// A rule's result. `Ok` means that the gate passed, and describes what it found.
pub type Ruling = Result<String, Halt>;

pub enum Halt {
    /// The rule is applied again once this has been observed.
    Needs(Need),
    Skipped(String),
    Failed(Fault, String),
}

impl Halt {
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::Skipped(reason.into())
    }

    pub fn broken(detail: impl Into<String>) -> Self {
        Self::Failed(Fault::Broken, detail.into())
    }

    pub fn worse(detail: String) -> Self {
        Self::Failed(Fault::Worse, detail)
    }

    pub fn could_not_tell(reason: impl AsRef<str>) -> Self {
        Self::Failed(
            Fault::Unclear,
            format!("could not tell: {}", reason.as_ref()),
        )
    }
}

impl From<Need> for Halt {
    fn from(need: Need) -> Self {
        Self::Needs(need)
    }
}

impl From<&Breakdown> for Halt {
    fn from(breakdown: &Breakdown) -> Self {
        Self::Failed(breakdown.fault, breakdown.detail.clone())
    }
}

/// Turns a breakdown of the build itself into `None`, for the rule to weigh. Any other breakdown ends the gate.
pub fn unless_broken<T>(seen: Result<T, &Breakdown>) -> Result<Option<T>, Halt> {
    match seen {
        Ok(value) => Ok(Some(value)),
        Err(breakdown) if breakdown.fault == Fault::Broken => Ok(None),
        Err(breakdown) => Err(breakdown.into()),
    }
}

/// A program that the last good build has, and the new one lacks, is a failure.
pub fn require_program(
    new: &Observation,
    old: Option<&Observation>,
    name: &str,
) -> Result<(), Halt> {
    if new.has(name) {
        return Ok(());
    }
    if old.is_some_and(|old| old.has(name)) {
        return Err(Halt::worse(format!(
            "the build has no {name}, and the last good build has"
        )));
    }
    Err(Halt::Skipped(format!("the build has no {name}")))
}

pub fn require_model(build: &Observation) -> Result<(), Halt> {
    match &build.facts.model {
        ModelFile::Present => Ok(()),
        ModelFile::NotSet => Err(Halt::skipped("no model is set")),
        ModelFile::Missing(path) => Err(Halt::could_not_tell(format!(
            "the model {} does not exist",
            path.display()
        ))),
    }
}

pub fn require_gpus(build: &Observation) -> Result<&Gpus, Halt> {
    match &build.listing()?.gpus {
        Ok(gpus) => Ok(gpus),
        Err(Breakdown {
            fault: Fault::Broken,
            detail,
            ..
        }) => Err(Halt::skipped(detail)),
        // Fail rather than skip, since skipping would let an unchecked build through.
        Err(Breakdown { fault, detail, .. }) => Err(Halt::Failed(
            *fault,
            format!("the listing of the devices {detail}"),
        )),
    }
}

/// Applies a rule once for each back end, given its devices with commas between them.
///
/// If there is only one back end, or the user has chosen the devices, the rule is applied once, with `None`.
pub fn on_each_back_end(build: &Observation, rule: impl Fn(Option<String>) -> Ruling) -> Ruling {
    let back_ends = match &build.listing()?.gpus {
        Ok(gpus) if gpus.by_back_end.len() > 1 && !build.facts.has_chosen_devices => {
            &gpus.by_back_end
        }
        _ => return rule(None),
    };
    let mut details = Vec::new();
    let mut any_passed = false;
    for devices in back_ends {
        let devices = devices.join(",");
        match rule(Some(devices.clone())) {
            Ok(detail) => {
                any_passed = true;
                details.push(format!("{devices}: {detail}"));
            }
            Err(Halt::Skipped(reason)) => {
                details.push(format!("{devices}: skipped, since {reason}"))
            }
            Err(Halt::Failed(fault, reason)) => {
                return Err(Halt::Failed(fault, format!("{devices}: {reason}")));
            }
            Err(need) => return Err(need),
        }
    }
    let details = details.join("\n");
    if !any_passed {
        return Err(Halt::Skipped(details));
    }
    Ok(details)
}
