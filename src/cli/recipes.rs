//! `rocbake recipes` lists what is built in.

use super::{App, print};
use crate::error::Result;
use crate::recipe::builtin::{Listed, PATCHES, PROFILES, RECIPES};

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
        print_shelf("Recipes: rocbake build NAME", &report.recipes);
        print_shelf("\nProfiles: rocbake build -p NAME", &report.profiles);
        print_shelf("\nPatches: rocbake build --patch NAME", &report.patches);
    })
}

fn print_shelf(heading: &str, items: &[Listed]) {
    out!("{}", console::style(heading).bold());
    for item in items {
        let label = format!("  {:19}", item.name);
        out!("{}", print::labelled(label, &item.description));
    }
}
