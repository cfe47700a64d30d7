//! `rocbake init` writes a recipe to start from.

use std::path::PathBuf;

use super::App;
use crate::actions::init;
use crate::error::Result;
use crate::model::GfxTarget;
use crate::model::text::quote_sh;
use crate::recipe::Request;

/// Write a commented recipe for this machine
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake init\n  rocbake init my.toml --from rx6700xt")]
pub struct Args {
    #[arg(default_value = "rocbake.toml")]
    file: PathBuf,
    /// Start from this recipe or variant
    #[arg(long, value_name = "RECIPE", default_value = "auto")]
    from: String,
    /// Write it for this GPU; may be repeated
    #[arg(long = "target", value_name = "GFX", value_parser = GfxTarget::parse_list)]
    targets: Vec<std::vec::Vec<GfxTarget>>,
}

#[derive(serde::Serialize)]
struct Report {
    path: PathBuf,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let from = Request {
            recipe: Some(self.from),
            targets: self.targets.concat(),
            ..Request::default()
        };
        let report = Report {
            path: init::write(&app.cx, &self.file, from)?,
        };
        app.report(&report, || {
            out!("Wrote {}\n", app.short(&report.path));
            if report.path == app.cx.host.cwd.join("rocbake.toml") {
                out!("Next: rocbake build");
            } else {
                let file = quote_sh(&self.file.to_string_lossy());
                out!("Next: rocbake build {file}");
            }
        })
    }
}
