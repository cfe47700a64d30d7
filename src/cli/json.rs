//! The parts that several commands' JSON documents share. Their keys are stable.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::base::store::Build;
use crate::base::types::{
    Backend, BuildId, GfxTarget, GitId, Location, Name, PatchOutcome, Pins, Recipe, RocmVersion,
    Sha256,
};

/// What `build`, `show`, `list`, `use` and `rollback` say of a build.
#[derive(Serialize)]
pub struct BuildJson<'a> {
    id: &'a BuildId,
    variant: &'a Name,
    path: &'a Path,
    current: bool,
    created: Option<Timestamp>,
    patches: &'a [PatchOutcome],
    #[serde(flatten)]
    pub versions: VersionsJson<'a>,
}

impl<'a> BuildJson<'a> {
    pub fn new(build: &'a Build, current: bool) -> Self {
        let manifest = &build.manifest;
        Self {
            id: &manifest.id,
            variant: &build.variant,
            path: &build.path,
            current,
            created: manifest.created,
            patches: &manifest.patches,
            versions: VersionsJson::new(&manifest.recipe, &manifest.pins),
        }
    }
}

/// What is built, for which GPUs, and with which back ends and ROCm.
#[derive(Serialize)]
pub struct VersionsJson<'a> {
    backends: Vec<Backend>,
    targets: &'a [GfxTarget],
    rocwmma: bool,
    toolchain: Option<ToolchainJson<'a>>,
    source: SourceJson<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_set: Option<PatchSetJson<'a>>,
}

#[derive(Serialize)]
struct PatchSetJson<'a> {
    repo: Location,
    commit: &'a GitId,
    release: Option<&'a str>,
}

#[derive(Serialize)]
struct ToolchainJson<'a> {
    version: Option<&'a RocmVersion>,
    family: Option<&'a str>,
    url: &'a Location,
    sha256: Option<Sha256>,
    size: Option<u64>,
}

#[derive(Serialize)]
struct SourceJson<'a> {
    repo: Location,
    #[serde(rename = "ref")]
    reference: &'a str,
    commit: &'a GitId,
    build_number: u64,
}

impl<'a> VersionsJson<'a> {
    pub fn new(recipe: &'a Recipe, pins: &'a Pins) -> Self {
        let source = pins.built_source();
        Self {
            backends: recipe.backends(),
            targets: &recipe.targets,
            rocwmma: recipe.rocwmma,
            toolchain: pins.toolchain.as_ref().map(|toolchain| ToolchainJson {
                version: toolchain.version.as_ref(),
                family: toolchain.family.as_deref(),
                url: &toolchain.url,
                sha256: toolchain.sha256,
                size: toolchain.size,
            }),
            source: SourceJson {
                repo: source.asked.location(),
                reference: &source.reference,
                commit: &source.commit,
                build_number: source.build_number,
            },
            patch_set: pins.patch_set.as_ref().map(|set| PatchSetJson {
                repo: set.source.asked.location(),
                commit: &set.source.commit,
                release: set.release.as_deref(),
            }),
        }
    }
}

#[derive(Serialize)]
struct ErrorJson<'a> {
    message: &'a str,
    hint: Option<&'a str>,
    log: Option<std::borrow::Cow<'a, str>>,
}

pub fn print_error(message: &str, hint: Option<&str>, log: Option<&Path>) {
    let error = ErrorJson {
        message,
        hint,
        log: log.map(Path::to_string_lossy),
    };
    out!("{:#}", serde_json::json!({ "error": error }));
}
