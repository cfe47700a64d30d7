//! `rocbake show`

use std::collections::BTreeMap;

use serde::Serialize;

use super::json::BuildJson;
use super::{App, print};
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::text::join;
use crate::base::types::{Inputs, PatchOutcome, Pins, Recipe};

/// Show what a build was made from
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake show\n  rocbake show strix-halo+rocwmma --json")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the current build]
    build: Option<String>,
}

/// Every key of the manifest is here too.
#[derive(Serialize)]
pub struct ShowJson<'a> {
    #[serde(flatten)]
    build: BuildJson<'a>,
    version: u32,
    recipe: &'a Recipe,
    pins: &'a Pins,
    inputs: &'a Inputs,
    tools: &'a BTreeMap<String, String>,
    files: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    lacks_page: bool,
}

impl<'a> ShowJson<'a> {
    pub fn new(build: &'a Build, is_current: bool) -> Self {
        let manifest = &build.manifest;
        Self {
            build: BuildJson::new(build, is_current),
            version: manifest.version,
            recipe: &manifest.recipe,
            pins: &manifest.pins,
            inputs: &manifest.inputs,
            tools: &manifest.tools,
            files: &manifest.files,
            lacks_page: manifest.lacks_page,
        }
    }
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let build = app.cx.store.find_build(self.build.as_deref())?;
        let is_current = app.cx.store.state()?.is_current(build.id());
        app.report(&ShowJson::new(&build, is_current), || {
            in_words(app, &build, is_current)
        })
    }
}

fn in_words(app: &App, build: &Build, is_current: bool) {
    let manifest = &build.manifest;
    let recipe = &manifest.recipe;
    let mark = if is_current { ", current" } else { "" };
    out!("{} ({}){mark}", build.variant, build.id());

    let options = recipe
        .cmake
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let made = manifest
        .created
        .map(|time| time.strftime("%F %R UTC").to_string());
    let mut facts = facts(recipe, &manifest.pins, &manifest.patches);
    facts.extend([
        ("options", join(options, " ")),
        ("HIP flags", recipe.hip_flags.join(" ")),
        (
            "repository",
            manifest.pins.source.asked.location().to_string(),
        ),
        (
            "tarball",
            join(manifest.pins.toolchain.iter().map(|pin| &pin.url), ""),
        ),
        (
            "compiler",
            manifest.tools.get("g++").cloned().unwrap_or_default(),
        ),
        ("made", made.unwrap_or_default()),
        ("programs", join(build.programs(), " ")),
        ("manifest", app.short(&build.path.join(Build::MANIFEST))),
    ]);
    print::facts(facts);
}

/// The lines that every description of a build starts with.
pub fn facts(
    recipe: &Recipe,
    pins: &Pins,
    patches: &[PatchOutcome],
) -> Vec<(&'static str, String)> {
    let gpus = recipe
        .targets
        .iter()
        .map(|target| format!("{target} ({})", target.product()));
    let rocwmma = if recipe.rocwmma { "on" } else { "off" };
    let sdk = pins.vulkan_sdk.iter().map(|sdk| &sdk.version);
    vec![
        ("back ends", recipe.backends_in_words()),
        ("GPU", join(gpus, ", ")),
        ("llama.cpp", pins.built_source().to_string()),
        ("patch set", join(&pins.patch_set, "")),
        ("ROCm", pins.rocm_name().unwrap_or_default()),
        ("rocWMMA", join(recipe.has_hip().then_some(rocwmma), "")),
        ("Vulkan SDK", join(sdk, "")),
        ("patches", join(patches, ", ")),
    ]
}
