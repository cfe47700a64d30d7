//! `gc`.

use serde::Serialize;

use super::{App, print};
use crate::actions::gc::{Removal, Sweep};
use crate::error::Result;
use crate::model::Name;

/// Remove builds, toolchains and downloads that nothing needs
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rocbake gc --dry-run\n  rocbake gc --keep 0\n  rocbake gc --forget strix-halo@pr-12345"
)]
pub struct Args {
    /// Keep N earlier builds to roll back to, for each variant and for the current one
    #[arg(long, value_name = "N", default_value_t = Sweep::DEFAULT_KEEP)]
    keep: usize,
    /// First give up this variant or trial, so that its builds and its ROCm can go; may be repeated
    #[arg(long, value_name = "VARIANT", conflicts_with = "dry_run")]
    forget: Vec<Name>,
    /// Only say what would be removed
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Serialize)]
struct Json {
    dry_run: bool,
    freed: u64,
    removed: Vec<Removal>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let sweep = Sweep {
            keep: self.keep,
            dry_run: self.dry_run,
        };
        let removed = sweep.forgetting(&app.cx, &self.forget)?;
        let outcome = Json {
            dry_run: self.dry_run,
            freed: removed.iter().map(|removal| removal.size).sum(),
            removed,
        };
        app.report(&outcome, || in_words(app, &outcome))
    }
}

fn in_words(app: &App, outcome: &Json) {
    if outcome.removed.is_empty() {
        out!("There is nothing to remove.");
        return;
    }
    let root = app.cx.store.root();
    let verb = if outcome.dry_run {
        "Would free"
    } else {
        "Freed"
    };
    out!(
        "{verb} {} in {}",
        print::size(outcome.freed),
        app.short(root)
    );
    let rows = outcome.removed.iter().map(|Removal { path, size }| {
        let name = path.strip_prefix(root).unwrap_or(path);
        [format!("  {:.40}", name.display()), print::size(*size)]
    });
    print::table(&[], rows);
}
