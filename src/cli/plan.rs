//! `rocbake plan`

use std::borrow::Cow;
use std::collections::BTreeMap;

use indicatif::HumanBytes;
use serde::Serialize;

use super::json::VersionsJson;
use super::recipe_args::RecipeArgs;
use super::{App, print, show};
use crate::base::error::Result;
use crate::base::types::text::{join, quote_sh};
use crate::base::types::{BuildId, Name, PatchOutcome, redact};
use crate::build::pipeline::plan::WORK;
use crate::build::pipeline::{Download, Preview};
use crate::build::recipe::{Origin, Variant};

/// Show what `build` would do; -v adds every option
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake plan\n  rocbake plan my.toml -p rocwmma --json")]
pub struct Args {
    #[command(flatten)]
    recipe: RecipeArgs,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a BuildId>,
    variant: &'a Name,
    #[serde(flatten)]
    versions: VersionsJson<'a>,
    patches: &'a [PatchOutcome],
    layers: Vec<Origin>,
    cmake_args: Vec<String>,
    env: BTreeMap<&'a str, Cow<'a, str>>,
    warnings: Vec<String>,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        let variant = self.recipe.load(app)?;
        let preview = self
            .recipe
            .build_command(&app.cx, &variant)
            .preview(&app.cx)?;
        let json = Json {
            id: preview.id.as_ref(),
            variant: &variant.name,
            versions: VersionsJson::new(&preview.patched.recipe, &preview.pins),
            patches: &preview.patched.source.outcomes,
            layers: variant
                .origins
                .iter()
                .map(Origin::without_secrets)
                .collect(),
            cmake_args: preview.cmake.arguments(),
            env: preview
                .cmake
                .env
                .iter()
                .map(|(name, value)| (name.as_str(), redact(value)))
                .collect(),
            warnings: app.terminal.warnings(),
        };
        app.report(&json, || {
            summarise(app, &variant, &preview);
            if app.verbose {
                print_layers(&variant);
                print_cmake(&preview);
            } else {
                out!("\n`-v` adds where each value comes from, and the options for cmake.");
            }
        })
    }
}

fn summarise(app: &App, variant: &Variant, preview: &Preview) {
    let Preview { patched, pins, .. } = preview;
    let work = match &preview.id {
        Some(id) if app.cx.store.build_path(id).exists() => {
            format!("reuse build {id}, and compile nothing")
        }
        Some(id) => format!("compile build {id}"),
        None => {
            let downloads = Download::all_for(&app.cx.store, pins);
            format!(
                "{}, then compile",
                join(downloads.iter().map(step_for), ", ")
            )
        }
    };
    out!("Plan for {}", variant.name);
    let mut facts = show::facts(&patched.recipe, pins, &patched.source.outcomes);
    facts.push(("would", work));
    print::facts(facts);
}

fn step_for(download: &Download<'_>) -> String {
    let verb = if download.is_stored {
        "unpack"
    } else {
        "download"
    };
    let size = download
        .size
        .map(|bytes| format!(" ({})", HumanBytes(bytes)));
    format!("{verb} {}{}", download.url, size.unwrap_or_default())
}

fn print_layers(variant: &Variant) {
    out!("\nValues, each from the layer that set it; all others are defaults");
    let origins = variant
        .origins
        .iter()
        .map(Origin::without_secrets)
        .filter(|origin| origin.key != "description");
    let rows = origins.map(
        |Origin {
             key, value, layer, ..
         }| [format!("  {key}"), value.replace('\n', " "), layer.clone()],
    );
    print::table(&[], rows);
}

fn print_cmake(preview: &Preview) {
    let work = preview.work.as_ref().map(|work| work.to_string_lossy());
    let shorten = |text: &str| text.replace(work.as_deref().unwrap_or(WORK), WORK);
    out!("\nOptions for cmake, with Ninja");
    for (name, value) in &preview.cmake.defines {
        out!("  -D{name}={}", shorten(value));
    }
    out!("\nIts environment");
    for (name, value) in &preview.cmake.env {
        out!("  {name}={}", shorten(&redact(value)));
    }
    if let Some(work) = &work {
        out!("\n{WORK} is {}", quote_sh(work));
    }
}
