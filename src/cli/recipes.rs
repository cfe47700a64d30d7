use serde_json::json;

use super::{App, print};
use crate::error::Result;
use crate::recipe::builtin::{PATCHES, PROFILES, RECIPES, Shelf};

#[derive(serde::Serialize, serde::Deserialize)]
struct Item {
    #[serde(skip_deserializing)]
    name: &'static str,
    description: String,
}

fn items(shelf: &Shelf) -> Result<Vec<Item>> {
    shelf
        .names()
        .map(|name| {
            Ok(Item {
                name,
                ..shelf.get(name)?.parse()?
            })
        })
        .collect()
}

pub fn run(app: &App) -> Result<()> {
    let (recipes, profiles, patches) = (items(&RECIPES)?, items(&PROFILES)?, items(&PATCHES)?);
    app.report(
        &json!({ "recipes": recipes, "profiles": profiles, "patches": patches }),
        || {
            let shelves = [
                ("Recipes: rocbake build NAME", &recipes),
                ("\nProfiles: rocbake build -p NAME", &profiles),
                ("\nPatches: rocbake build --patch NAME", &patches),
            ];
            for (heading, items) in shelves {
                out!("{}", console::style(heading).bold());
                items.iter().for_each(|item| {
                    out!(
                        "{}",
                        print::labelled(format!("  {:19}", item.name), &item.description)
                    )
                });
            }
        },
    )
}
