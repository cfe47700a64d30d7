//! `gc`.

use indicatif::HumanBytes;
use serde::Serialize;

use super::{App, print};
use crate::actions::gc::{MoreToFree, Removal, Sweep, total};
use crate::actions::schedule;
use crate::actions::usage::Usage;
use crate::base::error::Result;

/// Free disk space, and show what takes the rest
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rocbake gc --dry-run\n  rocbake gc --keep 0\n  rocbake gc --forget strix-halo@pr-12345"
)]
pub struct Args {
    /// Keep N earlier builds to roll back to, for each variant and for the current one [default: the timer's, else 2]
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// First give up this variant or build, so that it and its ROCm can go; may be repeated
    #[arg(long, value_name = "VARIANT|ID", conflicts_with = "dry_run")]
    forget: Vec<String>,
    /// Only say what would be removed
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Serialize)]
struct Json {
    dry_run: bool,
    freed: u64,
    removed: Vec<Removal>,
    kept: Usage,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let sweep = Sweep {
            keep: self
                .keep
                .unwrap_or_else(|| schedule::builds_to_keep(&app.cx)),
            dry_run: self.dry_run,
        };
        let removed = sweep.forgetting(&app.cx, &self.forget)?;
        let paths: Vec<_> = removed.iter().map(|removal| removal.path.clone()).collect();
        let outcome = Json {
            dry_run: self.dry_run,
            freed: total(&removed),
            kept: Usage::of(&app.cx.store, &paths),
            removed,
        };
        let ways = ways_to_free(&MoreToFree::after(&app.cx, &outcome.removed)?);
        app.report(&outcome, || {
            for name in &self.forget {
                out!("Gave up {name}.");
            }
            print_removed(app, &outcome);
            print_kept(&outcome.kept);
            if !ways.is_empty() {
                out!("\nTo free more:");
                print::table(&[], ways);
            }
        })
    }
}

/// Each is a command, and what it would do.
fn ways_to_free(more: &MoreToFree) -> Vec<[String; 2]> {
    let mut ways = Vec::new();
    if !more.earlier_builds.is_empty() {
        let size = HumanBytes(total(&more.earlier_builds));
        let effect = format!("{size}, and no way to roll back");
        ways.push(["  rocbake gc --keep 0".into(), effect]);
    }
    for name in &more.unused_variants {
        let command = format!("  rocbake gc --forget {name}");
        ways.push([command, "a variant that is not in use".into()]);
    }
    ways
}

fn print_removed(app: &App, outcome: &Json) {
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
        HumanBytes(outcome.freed),
        app.short(root)
    );
    let rows = outcome.removed.iter().map(|removal| {
        let name = removal.path.strip_prefix(root).unwrap_or(&removal.path);
        [
            format!("  {:.40}", name.display()),
            HumanBytes(removal.size).to_string(),
        ]
    });
    print::table(&[], rows);
}

fn print_kept(kept: &Usage) {
    if kept.used == 0 {
        return;
    }
    out!("\n{} is kept:", HumanBytes(kept.used));
    let parts = kept.parts.iter().filter(|part| part.size > 0);
    print::table(
        &[],
        parts.map(|part| {
            [
                format!("  {}", part.name),
                HumanBytes(part.size).to_string(),
                part.reason.into(),
            ]
        }),
    );
}
