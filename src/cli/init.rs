//! `rocbake init` writes a recipe to start from.

use std::path::PathBuf;

use super::{App, print};
use crate::actions::init::{self, Written};
use crate::base::document::read_text;
use crate::base::error::Result;
use crate::base::types::GfxTarget;
use crate::base::types::text::{join, quote_sh};

/// Nothing longer is read. The reader of the commands has a lower limit of its own.
const LARGEST_SCRIPT: u64 = 1 << 20;

/// Write a recipe: for this machine, from a guide, or to share
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake init
  rocbake init --from-cmake 'cmake -B build -DGGML_HIP=ON -DGGML_RPC=ON'
  rocbake init for-a-friend/ --from current")]
pub struct Args {
    #[arg(default_value = "rocbake.toml")]
    file: PathBuf,
    /// Start from this recipe or variant, with its lock and its patches
    #[arg(long, value_name = "RECIPE")]
    from: Option<String>,
    /// Start from a guide's commands, or with - from those on standard input; they are not run
    #[arg(
        long,
        value_name = "LINE",
        conflicts_with = "from",
        allow_hyphen_values = true
    )]
    from_cmake: Option<String>,
    /// Write it for this GPU; may be repeated
    #[arg(long = "target", value_name = "GFX", value_parser = GfxTarget::parse_list)]
    targets: Vec<std::vec::Vec<GfxTarget>>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let cx = &app.cx;
        let targets = self.targets.concat();
        let written = match self.from_cmake.as_deref() {
            None => init::from_variant(cx, &self.file, self.from, targets)?,
            Some("-") => {
                if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
                    cx.progress
                        .note("paste the commands, then press Enter and Ctrl-D");
                }
                init::from_guide(
                    cx,
                    &self.file,
                    &read_text("/dev/stdin".as_ref(), LARGEST_SCRIPT)?,
                    &targets,
                )?
            }
            Some(line) => init::from_guide(cx, &self.file, line, &targets)?,
        };
        app.report(&written, || {
            in_words(app, &written);
            if written.path == cx.host.cwd.join("rocbake.toml") {
                out!("\nNext: rocbake build");
            } else {
                out!(
                    "\nNext: rocbake build {}",
                    quote_sh(&self.file.to_string_lossy())
                );
            }
        })
    }
}

fn in_words(app: &App, written: &Written) {
    for path in std::iter::once(&written.path).chain(&written.beside) {
        out!("Wrote {}", app.short(path));
    }
    let mut reasons: Vec<&str> = Vec::new();
    for dropped in &written.dropped {
        if !reasons.contains(&dropped.why.as_str()) {
            reasons.push(&dropped.why);
        }
    }
    if !reasons.is_empty() {
        out!("\nThese were dropped:");
    }
    for why in reasons {
        let alike = written.dropped.iter().filter(|dropped| dropped.why == why);
        let list = join(alike.map(|dropped| format!("`{:.70}`", dropped.what)), ", ");
        out!("{}", print::labelled("-", &format!("{list}: {why}")));
    }
}
