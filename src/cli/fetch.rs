//! `rocbake fetch` and `rocbake update`, which differ only in what they resolve anew.

use std::path::Path;

use serde::Serialize;

use super::json::VersionsJson;
use super::recipe_args::{Only, RecipeArgs, refresh};
use super::{App, print, show};
use crate::actions::build::Fetched;
use crate::base::error::Result;
use crate::base::types::{Name, PatchOutcome};
use crate::build::recipe::Variant;

/// Download all that a build needs, and compile nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rocbake fetch && rocbake build --offline")]
pub struct Fetch {
    #[command(flatten)]
    recipe: RecipeArgs,
}

/// Choose and download today's versions, and compile nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rocbake update && rocbake build\n  rocbake update --only source"
)]
pub struct Update {
    /// Move only this one
    #[arg(long, conflicts_with = "locked")]
    only: Option<Only>,
    #[command(flatten)]
    recipe: RecipeArgs,
}

#[derive(Serialize)]
struct Json<'a> {
    variant: &'a Name,
    lock: &'a Path,
    changed: bool,
    patches: &'a [PatchOutcome],
    #[serde(flatten)]
    versions: VersionsJson<'a>,
}

impl Fetch {
    pub fn run(self, app: &mut App) -> Result<()> {
        let variant = self.recipe.load(app)?;
        let fetched = self
            .recipe
            .build_command(&app.cx, &variant)
            .fetch(&app.cx)?;
        report(app, &variant, &fetched, &all_fetched(&variant.name))
    }
}

impl Update {
    pub fn run(self, app: &mut App) -> Result<()> {
        let variant = self.recipe.load(app)?;
        let mut command = self.recipe.build_command(&app.cx, &variant);
        command.refresh = refresh(self.only);
        let fetched = command.fetch(&app.cx)?;

        let name = &variant.name;
        let heading = match &fetched.before {
            Some(before) if *before != fetched.materials.pins => {
                format!("Updated {name}, which had {before}")
            }
            Some(_) => format!("{name} is up to date"),
            None => all_fetched(name),
        };
        report(app, &variant, &fetched, &heading)
    }
}

fn all_fetched(name: &Name) -> String {
    format!("Fetched all that {name} needs")
}

fn report(app: &App, variant: &Variant, fetched: &Fetched, heading: &str) -> Result<()> {
    let pins = &fetched.materials.pins;
    let patches = &fetched.materials.patched.source.outcomes;
    let json = Json {
        variant: &variant.name,
        lock: &fetched.lock,
        changed: fetched.before.as_ref() != Some(pins),
        patches,
        versions: VersionsJson::new(&variant.recipe, pins),
    };
    app.report(&json, || {
        say!("{heading}");
        let mut facts = show::facts(&variant.recipe, pins, patches);
        facts.push(("lock", app.short(&fetched.lock)));
        print::facts(facts);
        out!("\nNext: rocbake build {}", variant.name);
    })
}
