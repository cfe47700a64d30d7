//! `env`.

use super::App;
use crate::actions::run;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::types::holds_a_secret;
use crate::base::types::text::{join, quote_fish, quote_sh};

/// Print the variables for using a build's ROCm yourself
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eval \"$(rocbake env)\"\n  rocbake env --shell fish | source")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the current build]
    build: Option<String>,
    /// [default: fish if that is $SHELL, else bash]
    #[arg(long)]
    shell: Option<Shell>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let (build, mut runtime) = run::runtime(&app.cx, self.build.as_deref())?;
        run::complete_rocm(&app.cx, &build);
        let is_secret = |name: &String, value: &mut Option<String>| {
            value
                .as_ref()
                .is_some_and(|value| holds_a_secret(name, value))
        };
        let secrets = join(
            runtime
                .changes
                .extract_if(.., is_secret)
                .map(|(name, _)| name),
            ", ",
        );
        if !secrets.is_empty() {
            app.cx.progress.note(format!("leaving out {secrets}, since secrets are never printed; `rocbake run` passes them on"));
        }
        let shell = self.shell.unwrap_or_else(|| Shell::of(&app.cx.host));
        app.report(&runtime.changes, || {
            for (name, value) in &runtime.changes {
                match value {
                    Some(value) => out!("{}", shell.set(name, value)),
                    None => out!("{}", shell.unset(name)),
                }
            }
        })
    }
}

impl Shell {
    fn of(host: &Host) -> Self {
        match host.var("SHELL") {
            Some(path) if path.ends_with("/fish") => Self::Fish,
            _ => Self::Bash,
        }
    }

    fn set(self, name: &str, value: &str) -> String {
        match self {
            Self::Bash | Self::Zsh => format!("export {name}={}", quote_sh(value)),
            Self::Fish => format!("set -gx {name} {};", quote_fish(value)),
        }
    }

    fn unset(self, name: &str) -> String {
        match self {
            Self::Bash | Self::Zsh => format!("unset {name}"),
            Self::Fish => format!("set -e {name};"),
        }
    }
}
