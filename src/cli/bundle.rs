use std::path::PathBuf;

use super::{App, print};
use crate::actions::bundle;
use crate::error::Result;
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
        let bundle = bundle::write(cx, &build, &cx.host.anchor(&cx.host.cwd, &self.output))?;
        app.report(&bundle, || {
            out!("Wrote {} ({})", app.short(&bundle.path), print::size(bundle.size));
            let needs =
                format!("glibc {} or later, the amdgpu driver, {}", bundle.glibc, bundle.host_libraries.join(", "));
            out!("{}\n  sha256 {}", print::labelled("  needs ", &needs), bundle.sha256);
            let file = quote_sh(crate::host::file_name(&bundle.path));
            out!(
                "\nOn the other machine: mkdir llama && tar -C llama -xf {file} && llama/bin/llama-cli --list-devices"
            );
        })
    }
}
