//! `run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::App;
use crate::error::Result;
use crate::model::text;
use crate::runtime::{Runtime, RuntimeError};
use crate::store::Build;

/// Run one of llama.cpp's programs, such as llama-server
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
    let settings = app.cx.store.state()?.settings(&build.variant);
    let runtime = Runtime::new(&app.cx, &build, &settings.env)?;
    for note in &runtime.notes {
        app.cx.progress.note(note);
    }
    Ok((build, runtime))
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let (build, runtime) = runtime(app, self.build.as_deref())?;
        let [program, arguments @ ..] = &self.command[..] else {
            return Ok(());
        };
        let name = program.to_string_lossy().into_owned();
        let mut command = match build.program(&name) {
            Some(own) => Command::new(own),
            None => Command::new(program),
        };
        command.args(arguments);
        runtime.apply(&mut command);

        // This returns only if the program could not be started.
        let reason = command.exec();
        let all = format!("this build has: {}", text::join(build.programs(), ", "));
        let hint = text::suggest(&name, build.programs(), &all);
        Err(RuntimeError::NoProgram {
            program: name,
            reason,
            hint,
        }
        .into())
    }
}
