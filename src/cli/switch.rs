//! `use` and `rollback`.

use super::App;
use super::json::BuildJson;
use crate::actions::switch;
use crate::error::Result;
use crate::store::Build;

/// Make a build the current one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake use strix-halo+rocwmma\n  rocbake use 3fa9")]
pub struct Use {
    /// An id, the start of one, or a variant
    build: String,
}

/// Go back to the build before, pins included
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake rollback               To the build that was current before
  rocbake rollback strix-halo    To that variant's build before its newest")]
pub struct Rollback {
    variant: Option<String>,
}

impl Use {
    pub fn run(self, app: &App) -> Result<()> {
        let build = app.cx.store.find_build(Some(&self.build))?;
        switch::make_current(&app.cx, &build)?;
        report(app, &build)
    }
}

impl Rollback {
    pub fn run(self, app: &App) -> Result<()> {
        report(app, &switch::roll_back(&app.cx, self.variant.as_deref())?)
    }
}

fn report(app: &App, build: &Build) -> Result<()> {
    let is_current = app.cx.store.state()?.is_current(build.id());
    app.report(&BuildJson::new(build, is_current), || {
        let name = &build.variant;
        let id = build.id();
        let pins = &build.manifest.pins;
        if is_current {
            out!("The current build is {name} ({id}): {pins}");
            out!("A server that is running keeps its old build until it restarts.");
        } else {
            out!("{name} is back at {id}: {pins}");
        }
    })
}
