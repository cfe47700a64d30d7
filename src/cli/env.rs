use super::{App, run};
use crate::error::Result;
use crate::model::text::{quote_fish, quote_sh};

/// Print a build's environment, to run ROCm's tools or to compile another HIP project
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eval \"$(rocbake env)\"\n  rocbake env --shell fish | source")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the current build]
    build: Option<String>,
    /// [default: fish if that is $SHELL, else bash]
    #[arg(long)]
    shell: Option<Shell>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let (_, runtime) = run::runtime(app, self.build.as_deref())?;
        let logs_in_with_fish = || {
            app.cx
                .host
                .var("SHELL")
                .is_some_and(|shell| shell.ends_with("/fish"))
        };
        let is_fish = self
            .shell
            .map_or_else(logs_in_with_fish, |shell| shell == Shell::Fish);
        app.report(&runtime.changes, || {
            for (name, value) in &runtime.changes {
                match (value, is_fish) {
                    (Some(value), false) => out!("export {name}={}", quote_sh(value)),
                    (Some(value), true) => out!("set -gx {name} {};", quote_fish(value)),
                    (None, false) => out!("unset {name}"),
                    (None, true) => out!("set -e {name};"),
                }
            }
        })
    }
}
