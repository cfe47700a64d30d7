//! `use` and `rollback`.

use super::App;
use super::json::BuildJson;
use crate::actions::switch;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::deploy::Policy;

/// The flag of every command that can switch builds, or pause a server.
#[derive(clap::Args)]
pub struct Restart {
    /// Leave the service running as it is
    #[arg(long)]
    no_restart: bool,
}

impl Restart {
    pub fn policy(&self) -> Policy {
        if self.no_restart {
            Policy::LeaveRunning
        } else {
            Policy::Restart
        }
    }
}

/// Make a build the current one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake use rocwmma\n  rocbake use 3fa9")]
pub struct Use {
    /// A variant or its unique part, or an id or its start
    build: String,
    #[command(flatten)]
    restart: Restart,
}

/// Go back to the previous build, and to its versions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake rollback               To the build that was current before
  rocbake rollback strix-halo    To that variant's build before its newest")]
pub struct Rollback {
    variant: Option<String>,
    #[command(flatten)]
    restart: Restart,
}

impl Use {
    pub fn run(self, app: &App) -> Result<()> {
        let build = app.cx.store.find_build(Some(&self.build))?;
        switch::make_current(&app.cx, self.restart.policy(), &build)?;
        report(app, &build)
    }
}

impl Rollback {
    pub fn run(self, app: &App) -> Result<()> {
        let build = switch::roll_back(&app.cx, self.restart.policy(), self.variant.as_deref())?;
        report(app, &build)
    }
}

fn report(app: &App, build: &Build) -> Result<()> {
    let state = app.cx.store.state()?;
    let is_current = state.is_current(build.id());
    app.report(&BuildJson::new(build, is_current), || {
        let name = &build.variant;
        let id = build.id();
        let pins = &build.manifest.pins;
        if is_current {
            say!("The current build is {name} ({id}): {pins}");
        } else {
            say!("{name} is back at {id}: {pins}");
        }
    })
}
