//! `bundle`.

use std::path::PathBuf;

use indicatif::HumanBytes;

use super::{App, Resources, print};
use crate::actions::bundle::{self, Bundle};
use crate::base::error::Result;
use crate::base::host::file_name;
use crate::base::types::text::join;
use crate::base::types::text::quote_sh;
use crate::base::types::{Backend, GfxTarget};

/// Pack a build for another machine
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake bundle --target \"RX 6700 XT\"    Build for that GPU, and pack it
  rocbake bundle -o llama.tar.gz          Pack the current build, for any CPU")]
pub struct Args {
    /// The build to pack as it is [default: the current one, built for any CPU], or with --target the recipe to build
    #[arg(value_name = "BUILD|RECIPE")]
    subject: Option<String>,
    /// First build for this GPU, without switching; may be repeated
    #[arg(long = "target", value_name = "GPU", value_parser = GfxTarget::parse_list)]
    targets: Vec<std::vec::Vec<GfxTarget>>,
    /// The file to write [default: llama-TARGET.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    resources: Resources,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        self.resources.apply(&mut app.cx);
        let cx = &app.cx;
        let build = match self.subject {
            recipe if !self.targets.is_empty() => {
                bundle::build_portable(cx, recipe, self.targets.concat())?
            }
            Some(named) => cx.store.find_build(Some(&named))?,
            None => bundle::for_any_cpu(cx, cx.store.find_build(None)?)?,
        };
        let recipe = &build.manifest.recipe;
        let (kind, driver) = match recipe.main_backend() {
            Some(Backend::Hip) => (join(&recipe.targets, "-"), "the amdgpu driver, "),
            Some(Backend::Vulkan) => ("vulkan".to_owned(), "a Vulkan driver, "),
            None => ("cpu".to_owned(), ""),
        };
        let name = format!("llama-{kind}.tar.gz");
        let output = cx
            .host
            .anchor(&cx.host.cwd, &self.output.unwrap_or(name.into()));
        let bundle = bundle::write(cx, &build, &output)?;
        app.report(&bundle, || in_words(app, &bundle, driver))
    }
}

fn in_words(app: &App, bundle: &Bundle, driver: &str) {
    let size = HumanBytes(bundle.size);
    out!("Wrote {} ({size})", app.short(&bundle.path));
    let libraries = bundle.host_libraries.join(", ");
    let needs = format!("glibc {} or later, {driver}{libraries}", bundle.glibc);
    out!("{}", print::labelled("  needs ", &needs));
    out!("  sha256 {}", bundle.sha256);
    let file = quote_sh(file_name(&bundle.path));
    out!(
        "\nOn the other machine, run:\n  mkdir llama && tar -C llama -xf {file}\n  llama/bin/llama-cli --list-devices"
    );
}
