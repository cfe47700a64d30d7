//! `rocbake uninstall`

use indicatif::HumanBytes;
use serde::Serialize;

use super::confirm::is_confirmed;
use super::{App, print};
use crate::actions::uninstall::{Uninstall, is_packaged};
use crate::base::context::Config;
use crate::base::error::{Blame, Problem, Result};
use crate::base::types::text::join;

/// Remove rocbake and all that it made
#[derive(clap::Args)]
#[command(
    after_help = "Your models, recipes and config.toml stay.\n\nExample:\n  rocbake uninstall --dry-run"
)]
pub struct Args {
    /// Only say what would be removed
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Leave the rocbake program itself
    #[arg(long)]
    keep_program: bool,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("nothing was removed, because you have not said yes")]
#[diagnostic(help("to remove it all without being asked, run: rocbake uninstall --yes"))]
struct NotConfirmed;

impl Problem for NotConfirmed {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

#[derive(Serialize)]
struct Json<'a> {
    dry_run: bool,
    #[serde(flatten)]
    plan: &'a Uninstall,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let plan = Uninstall::plan(&app.cx, self.keep_program)?;
        if !app.json {
            out!(
                "This {}:",
                if self.dry_run {
                    "would remove"
                } else {
                    "removes"
                }
            );
            list(app, &plan);
            list_the_models(app, &plan);
        }
        if !self.dry_run {
            if !self.yes && !is_confirmed()? {
                return Err(NotConfirmed.into());
            }
            plan.carry_out(&app.cx)?;
        }
        app.report(
            &Json {
                dry_run: self.dry_run,
                plan: &plan,
            },
            || {
                if !self.dry_run {
                    self.say_what_is_left(app);
                }
            },
        )
    }

    fn say_what_is_left(&self, app: &App) {
        let host = &app.cx.host;
        out!("Done.");
        for (folder, what) in [
            (app.cx.store.root(), "files that are not rocbake's"),
            (&Config::folder(host), "your settings"),
        ] {
            if folder.exists() {
                say!("{} stays, since it holds {what}.", app.short(folder));
            }
        }
        if is_packaged(&host.program) && !self.keep_program {
            say!(
                "The program came in a package. To remove it on Debian or Ubuntu, run: sudo apt-get remove rocbake"
            );
        }
    }
}

fn list(app: &App, plan: &Uninstall) {
    let timer = if plan.timer {
        "the nightly upgrade"
    } else {
        ""
    };
    let store = format!(
        "{} of builds, ROCm and downloads in {}",
        HumanBytes(plan.freed),
        app.short(app.cx.store.root())
    );
    print::facts([
        ("timer", timer.into()),
        ("services", join(&plan.services, ", ")),
        ("store", store),
        (
            "program",
            plan.program
                .as_ref()
                .map(|path| app.short(path))
                .unwrap_or_default(),
        ),
    ]);
}

fn list_the_models(app: &App, plan: &Uninstall) {
    if plan.models.is_empty() {
        return;
    }
    say!("These models stay. To delete one first, run: rocbake models remove NAME");
    for model in &plan.models {
        out!(
            "  {} ({})",
            app.short(model.name.as_ref()),
            HumanBytes(model.size)
        );
    }
}
