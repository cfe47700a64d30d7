use serde_json::json;

use super::{App, print};
use crate::actions::gc::Sweep;
use crate::actions::switch;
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
    dry_run: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let store = &app.cx.store;
        self.forget
            .iter()
            .try_for_each(|variant| switch::forget(&app.cx, variant))?;
        let removed = Sweep {
            keep: self.keep,
            dry_run: self.dry_run,
        }
        .run(store)?;
        let freed: u64 = removed.iter().map(|removal| removal.size).sum();
        app.report(
            &json!({ "dry_run": self.dry_run, "removed": removed, "freed": freed }),
            || {
                if removed.is_empty() {
                    return out!("There is nothing to remove.");
                }
                out!(
                    "{} {} in {}",
                    if self.dry_run { "Would free" } else { "Freed" },
                    print::size(freed),
                    app.short(store.root())
                );
                let name = |path: &std::path::Path| {
                    format!(
                        "  {:.40}",
                        path.strip_prefix(store.root()).unwrap_or(path).display()
                    )
                };
                print::table(
                    &[],
                    removed
                        .iter()
                        .map(|removal| [name(&removal.path), print::size(removal.size)]),
                );
            },
        )
    }
}
