//! `fetch` and `update`, which differ only in what they resolve anew.

use serde_json::json;

use super::recipe_args::{Only, RecipeArgs, refresh};
use super::{App, print, show};
use crate::actions::switch;
use crate::error::Result;
use crate::pipeline;
use crate::pipeline::resolve::Refresh;
use crate::recipe::Lock;
use crate::recipe::Variant;

/// Lock, download and unpack without compiling, so that the store can go offline
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rocbake fetch && rocbake build --offline")]
pub struct Fetch {
    #[command(flatten)]
    recipe: RecipeArgs,
}

/// Move a variant's pins to today's versions, and fetch them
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

impl Fetch {
    pub fn run(self, app: &mut App) -> Result<()> {
        fetch(app, &self.recipe, None)
    }
}

impl Update {
    pub fn run(self, app: &mut App) -> Result<()> {
        fetch(app, &self.recipe, Some(refresh(self.only)))
    }
}

fn fetch(app: &mut App, args: &RecipeArgs, refresh: Option<Refresh>) -> Result<()> {
    let variant = args.load(app)?;
    let (cx, Variant { name, recipe, .. }) = (&app.cx, &variant);
    let lock = Lock::path_of(&cx.store, &variant);
    let before = Lock::read(&lock)?.variants.remove(name);
    let ready = args.resolving(cx, &variant, refresh, |resolver| {
        // A machine that only fetches needs no compiler.
        let tools = pipeline::find_tools(cx, recipe).ok();
        pipeline::preflight(
            cx,
            recipe,
            pipeline::pin(&variant, resolver)?,
            tools.as_ref(),
        )?
        .acquire(resolver)
    })?;
    let pins = &ready.checked.pins;
    switch::record_pins(cx, &variant, pins)?;

    let changed = before.as_ref() != Some(pins);
    let more = json!({ "variant": name, "lock": lock, "changed": changed, "patches": ready.checked.source.outcomes });
    app.report(&show::merged(show::inputs(recipe, pins), more), || {
        match before.filter(|_| refresh.is_some()) {
            Some(before) if changed => out!("Updated {name}, which had {before}"),
            Some(_) => out!("{name} is up to date"),
            None => out!("Fetched all that {name} needs"),
        }
        print::facts(
            show::facts(recipe, pins, &ready.checked.source.outcomes)
                .into_iter()
                .chain([("lock", app.short(&lock))]),
        );
        out!("\nNext: rocbake build {name}");
    })
}
