use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use super::App;
use crate::error::Result;
use crate::model::text;
use crate::runtime::{Runtime, RuntimeError};
use crate::store::Build;

/// Run one of a build's programs, or any other, in the build's environment
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake run llama-server -m my.gguf
  rocbake run --build strix-halo+rocwmma llama-bench -m my.gguf
  rocbake run amd-smi")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the current build]
    #[arg(long)]
    build: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// A build and its environment. The user is told what that overrules.
pub fn runtime(app: &App, build: Option<&str>) -> Result<(Build, Runtime)> {
    let build = app.cx.store.find_build(build)?;
    let runtime = Runtime::new(
        &app.cx,
        &build,
        &app.cx.store.state()?.settings(&build.variant).env,
    )?;
    runtime
        .notes
        .iter()
        .for_each(|note| app.cx.progress.note(note));
    Ok((build, runtime))
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let (build, runtime) = runtime(app, self.build.as_deref())?;
        let [program, arguments @ ..] = &self.command[..] else {
            return Ok(());
        };
        let name = program.to_string_lossy().into_owned();
        let mut command =
            std::process::Command::new(build.program(&name).map_or(program.clone(), Into::into));
        runtime.apply(command.args(arguments));
        let reason = command.exec();
        let hint = text::suggest(
            &name,
            build.programs(),
            &format!("this build has: {}", text::join(build.programs(), ", ")),
        );
        Err(RuntimeError::NoProgram {
            program: name,
            reason,
            hint,
        }
        .into())
    }
}
