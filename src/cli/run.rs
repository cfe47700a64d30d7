//! `run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{App, secret_args};
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::host::file_name;
use crate::base::store::Build;
use crate::base::types::text;
use crate::build::runtime::{Runtime, RuntimeError};
use crate::build::toolchain::{self, Extent, LeftOut};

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

/// Unpacks the parts of a build's ROCm that llama.cpp does without. What is there serves even if that fails.
pub fn complete_rocm(app: &App, build: &Build) {
    if build
        .rocm()
        .is_some_and(|rocm| LeftOut::of(&rocm).is_some())
        && let Err(error) = toolchain::restore(&app.cx, build, &Extent::Whole)
    {
        app.cx.progress.warn(format!(
            "this ROCm has only what llama.cpp needs, since the rest could not be unpacked: {error}"
        ));
    }
}

fn is_one_of_rocms(build: &Build, program: &str) -> bool {
    let name = file_name(program.as_ref());
    let was_left_out =
        |left_out: LeftOut| left_out.paths.iter().any(|path| file_name(path) == name);
    build.rocm().is_some_and(|rocm| {
        rocm.join("bin").join(name).exists() || LeftOut::of(&rocm).is_some_and(was_left_out)
    })
}

/// The arguments of one of llama.cpp's programs, if they hold a secret. It takes those from variables too.
fn with_secrets(program: &str, arguments: &[OsString]) -> Option<ServerArgs> {
    let mut words = Vec::new();
    for argument in arguments {
        words.push(argument.to_str()?.to_owned());
    }
    let arguments = ServerArgs::parse(&words);
    let has_secret = arguments.iter().any(|argument| argument.is_secret());
    (file_name(program.as_ref()).starts_with("llama-") && has_secret).then_some(arguments)
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let (build, runtime) = runtime(app, self.build.as_deref())?;
        let [program, arguments @ ..] = &self.command[..] else {
            return Ok(());
        };
        let name = program.to_string_lossy().into_owned();
        if build.program(&name).is_none() && is_one_of_rocms(&build, &name) {
            complete_rocm(app, &build);
        }
        let mut command = match build.program(&name) {
            Some(own) => Command::new(own),
            None => Command::new(program),
        };
        runtime.apply(&mut command);
        command.env_remove(secret_args::VARIABLE);
        match with_secrets(&name, arguments) {
            Some(arguments) => {
                let mut env = app.cx.store.state()?.settings(&build.variant).env;
                if let Some(key) = app.cx.host.var("LLAMA_API_KEY") {
                    env.entry("LLAMA_API_KEY".into()).or_insert(key.into());
                }
                command.args(arguments.without_secrets().words());
                command.envs(arguments.secrets(&env))
            }
            None => command.args(arguments),
        };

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
