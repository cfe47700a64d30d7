//! `run`.

use std::ffi::OsString;

use super::{App, secret_args};
use crate::actions::run;
use crate::base::error::Result;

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

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let [program, arguments @ ..] = &self.command[..] else {
            return Ok(());
        };
        let mut invocation =
            run::Invocation::of(&app.cx, self.build.as_deref(), program, arguments)?;
        invocation.command.env_remove(secret_args::VARIABLE);
        Err(invocation.exec())
    }
}
