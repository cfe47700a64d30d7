use serde_json::json;

use super::recipe_args::RecipeArgs;
use super::{App, print};
use crate::error::Result;
use crate::model::Channel;
use crate::store::{Area, disk_usage};
use crate::toolchain::{Catalog, Layout};

/// Without -v, a table shows only so many nightlies.
const NIGHTLIES_SHOWN: usize = 5;

/// List the installed ROCm versions, or those on offer
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rocbake toolchains\n  rocbake toolchains --remote --target gfx1100"
)]
pub struct Args {
    /// List what AMD, or your mirror, offers for the recipe's GPU
    #[arg(long)]
    remote: bool,
    /// With --remote, list every nightly and not just the newest
    #[arg(long, requires = "remote")]
    all: bool,
    #[command(flatten)]
    recipe: RecipeArgs,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        if self.remote {
            self.offered(app)
        } else {
            installed(app)
        }
    }

    fn offered(&self, app: &mut App) -> Result<()> {
        let recipe = self.recipe.load(app)?.recipe;
        let offers = Catalog::new(&app.cx, &recipe.toolchain, &recipe.targets).all()?;
        app.report(&offers, || {
            let (nightlies, others): (Vec<_>, Vec<_>) = offers
                .iter()
                .partition(|offer| offer.version.channel() == Some(Channel::Nightly));
            let hidden = if self.all {
                0
            } else {
                nightlies.len().saturating_sub(NIGHTLIES_SHOWN)
            };
            let rows = others.iter().chain(&nightlies[hidden..]).map(|offer| {
                let channel = offer.version.channel().map_or("one-off".into(), |channel| {
                    format!("{channel:?}").to_lowercase()
                });
                [offer.version.to_string(), channel, offer.family.clone()]
            });
            print::table(&["VERSION", "CHANNEL", "FAMILY"], rows);
            if hidden > 0 {
                app.cx
                    .progress
                    .note(format!("--all adds {hidden} older nightlies"));
            }
        })
    }
}

fn installed(app: &App) -> Result<()> {
    let store = &app.cx.store;
    let (builds, locked) = (
        store.builds(),
        crate::actions::gc::locked_pins(store, &store.state()?)?,
    );
    let (mut documents, mut rows) = (Vec::new(), Vec::new());
    for path in store.contents(Area::Toolchains) {
        let is_here = |pins: &&crate::model::Pins| {
            pins.toolchain
                .sha256
                .is_some_and(|hash| store.toolchain_path(&hash) == path)
        };
        let built: Vec<_> = builds
            .iter()
            .map(|build| &*build.manifest.pins)
            .filter(is_here)
            .collect();
        let pin = built
            .first()
            .copied()
            .or_else(|| locked.iter().find(is_here))
            .map(|pins| &pins.toolchain);
        let version = pin
            .and_then(|pin| pin.version.clone())
            .or_else(|| Layout::version(&path));
        let (family, size) = (pin.and_then(|pin| pin.family.clone()), disk_usage(&path));
        documents.push(json!({
            "version": version, "family": family, "url": pin.map(|pin| &pin.url), "sha256": pin.map(|pin| pin.sha256),
            "path": path, "size": size, "builds": built.len(),
        }));
        let version = version
            .map(|version| version.to_string())
            .unwrap_or_default();
        rows.push([
            version,
            family.unwrap_or_default(),
            print::size(size),
            built.len().to_string(),
            app.short(&path),
        ]);
    }
    app.report(&documents, || {
        if rows.is_empty() {
            return out!(
                "No ROCm is installed yet. `rocbake toolchains --remote` lists what is on offer."
            );
        }
        print::table(&["VERSION", "FAMILY", "SIZE", "BUILDS", "PATH"], rows);
    })
}
