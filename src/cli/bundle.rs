//! `bundle`.

use std::path::PathBuf;

use super::{App, print};
use crate::actions::bundle::{self, Bundle};
use crate::error::Result;
use crate::host::file_name;
use crate::model::text::quote_sh;

/// Pack a build into a tar.gz that runs without ROCm or rocbake
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rocbake build -p portable && rocbake bundle -o llama.tar.gz")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the current build]
    build: Option<String>,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let cx = &app.cx;
        let build = cx.store.find_build(self.build.as_deref())?;
        let output = cx.host.anchor(&cx.host.cwd, &self.output);
        let bundle = bundle::write(cx, &build, &output)?;
        app.report(&bundle, || in_words(app, &bundle))
    }
}

fn in_words(app: &App, bundle: &Bundle) {
    let size = print::size(bundle.size);
    out!("Wrote {} ({size})", app.short(&bundle.path));
    let libraries = bundle.host_libraries.join(", ");
    let needs = format!(
        "glibc {} or later, the amdgpu driver, {libraries}",
        bundle.glibc
    );
    out!("{}", print::labelled("  needs ", &needs));
    out!("  sha256 {}", bundle.sha256);
    let file = quote_sh(file_name(&bundle.path));
    out!(
        "\nOn the other machine: mkdir llama && tar -C llama -xf {file} && llama/bin/llama-cli --list-devices"
    );
}
