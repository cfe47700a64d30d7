use serde_json::{Value, json};

use super::{App, print};
use crate::error::Result;
use crate::model::text::join;
use crate::model::{Manifest, Pins, Recipe};
use crate::store::Build;

/// Show what a build was made from
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake show\n  rocbake show strix-halo+rocwmma --json")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the current build]
    build: Option<String>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let build = app.cx.store.find_build(self.build.as_deref())?;
        let (manifest, is_current) = (
            &build.manifest,
            app.cx.store.state()?.is_current(build.id()),
        );
        app.report(
            &merged(json!(manifest), document(&build, is_current)),
            || {
                out!(
                    "{} ({}){}",
                    build.variant,
                    build.id(),
                    if is_current { ", current" } else { "" }
                );
                let more = [
                    (
                        "options",
                        join(
                            manifest
                                .recipe
                                .cmake
                                .iter()
                                .map(|(name, value)| format!("{name}={value}")),
                            " ",
                        ),
                    ),
                    ("HIP flags", manifest.recipe.hip_flags.join(" ")),
                    (
                        "repository",
                        manifest.pins.source.asked.location().to_string(),
                    ),
                    ("tarball", manifest.pins.toolchain.url.to_string()),
                    (
                        "compiler",
                        manifest.tools.get("g++").cloned().unwrap_or_default(),
                    ),
                    (
                        "made",
                        manifest
                            .created
                            .map(|time| time.strftime("%F %R UTC").to_string())
                            .unwrap_or_default(),
                    ),
                    ("programs", join(build.programs(), " ")),
                    ("manifest", app.short(&build.path.join(Build::MANIFEST))),
                ];
                print::facts(
                    facts(&manifest.recipe, &manifest.pins, &manifest.patches)
                        .into_iter()
                        .chain(more),
                );
            },
        )
    }
}

/// The keys of `base` and of `more`, which wins.
pub fn merged(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}

/// What `build`, `show` and `list` say of a build in JSON.
pub fn document(build: &Build, is_current: bool) -> Value {
    let Manifest {
        id,
        recipe,
        pins,
        patches,
        created,
        ..
    } = &build.manifest;
    let own = json!({
        "id": id, "variant": build.variant, "path": build.path, "current": is_current, "created": created,
        "patches": patches,
    });
    merged(inputs(recipe, pins), own)
}

pub fn inputs(recipe: &Recipe, pins: &Pins) -> Value {
    let (toolchain, source) = (&pins.toolchain, pins.built_source());
    json!({
        "targets": recipe.targets,
        "rocwmma": recipe.rocwmma,
        "toolchain": {
            "version": toolchain.version, "family": toolchain.family, "url": toolchain.url, "sha256": toolchain.sha256,
            "size": toolchain.size,
        },
        "source": {
            "repo": source.asked.location(), "ref": source.reference, "commit": source.commit,
            "build_number": source.build_number,
        },
    })
}

pub fn facts(
    recipe: &Recipe,
    pins: &Pins,
    patches: &[crate::model::PatchOutcome],
) -> [(&'static str, String); 5] {
    [
        (
            "GPU",
            join(
                recipe
                    .targets
                    .iter()
                    .map(|target| format!("{target} ({})", target.product())),
                ", ",
            ),
        ),
        ("llama.cpp", pins.built_source().to_string()),
        (
            "ROCm",
            pins.toolchain
                .version
                .as_ref()
                .map_or_else(|| pins.toolchain.url.file_name(), ToString::to_string),
        ),
        (
            "rocWMMA",
            if recipe.rocwmma { "on" } else { "off" }.to_owned(),
        ),
        ("patches", join(patches, ", ")),
    ]
}
