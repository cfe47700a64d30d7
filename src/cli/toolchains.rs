//! `toolchains`.

use indicatif::HumanBytes;

use super::recipe_args::RecipeArgs;
use super::{App, print};
use crate::actions::toolchains::{self, Installed};
use crate::base::error::Result;
use crate::base::types::Channel;
use crate::build::recipe::RecipeError;
use crate::build::toolchain::{Catalog, Offer};

/// Without --all, a table shows only so many nightlies.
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
        let asked = recipe.toolchain.ok_or(RecipeError::NoRocm)?;
        let offers = Catalog::new(&app.cx, &asked, &recipe.targets).all()?;
        app.report(&offers, || self.print_offers(app, &offers))
    }

    fn print_offers(&self, app: &App, offers: &[Offer]) {
        let (nightlies, others): (Vec<_>, Vec<_>) = offers
            .iter()
            .partition(|offer| offer.version.channel() == Some(Channel::Nightly));
        let hidden = if self.all {
            0
        } else {
            nightlies.len().saturating_sub(NIGHTLIES_SHOWN)
        };
        let shown = others.iter().chain(&nightlies[hidden..]);
        let rows = shown.map(|offer| offer_row(offer));
        print::table(&["VERSION", "CHANNEL", "FAMILY"], rows);
        if hidden > 0 {
            app.cx
                .progress
                .note(format!("--all adds {hidden} older nightlies"));
        }
    }
}

fn offer_row(offer: &Offer) -> [String; 3] {
    let channel = match offer.version.channel() {
        Some(Channel::Nightly) => "nightly",
        Some(Channel::Candidate) => "candidate",
        Some(Channel::Stable) => "stable",
        None => "one-off",
    };
    [
        offer.version.to_string(),
        channel.to_owned(),
        offer.family.clone(),
    ]
}

fn installed(app: &App) -> Result<()> {
    let installed = toolchains::installed(&app.cx.store)?;
    app.report(&installed, || print_installed(app, &installed))
}

fn print_installed(app: &App, installed: &[Installed]) {
    if installed.is_empty() {
        say!("No ROCm is installed yet. `rocbake toolchains --remote` lists what is on offer.");
        return;
    }
    let rows = installed.iter().map(|toolchain| {
        let version = toolchain.version.as_ref().map(ToString::to_string);
        [
            version.unwrap_or_default(),
            toolchain.family.clone().unwrap_or_default(),
            HumanBytes(toolchain.size).to_string(),
            toolchain.builds.to_string(),
            app.short(&toolchain.path),
        ]
    });
    print::table(&["VERSION", "FAMILY", "SIZE", "BUILDS", "PATH"], rows);
}
