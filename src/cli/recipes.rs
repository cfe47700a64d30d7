//! `rocbake recipes` lists what is built in.

use super::{App, print};
use crate::base::error::Result;
use crate::build::recipe::builtin::{Listed, PATCHES, PROFILES, RECIPES};

#[derive(serde::Serialize)]
struct Report {
    patches: Vec<Listed>,
    profiles: Vec<Listed>,
    recipes: Vec<Listed>,
}

pub fn run(app: &App) -> Result<()> {
    let report = Report {
        patches: PATCHES.list()?,
        profiles: PROFILES.list()?,
        recipes: RECIPES.list()?,
    };
    app.report(&report, || {
        print_builtins("Recipes: rocbake build NAME", &report.recipes);
        print_builtins("\nProfiles: rocbake build -p NAME", &report.profiles);
        print_builtins("\nPatches: rocbake build --patch NAME", &report.patches);
    })
}

fn print_builtins(heading: &str, items: &[Listed]) {
    out!("{}", console::style(heading).bold());
    for item in items {
        let label = format!("  {:19}", item.name);
        out!("{}", print::labelled(label, &item.description));
    }
}
