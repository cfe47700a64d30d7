//! `run` and `env`: a program in a build's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::flags::ServerArgs;
use crate::base::host::file_name;
use crate::base::store::Build;
use crate::base::types::text;
use crate::build::runtime::{Runtime, RuntimeError};
use crate::build::toolchain::{self, Extent, LeftOut};

pub struct Invocation {
    pub command: Command,
    build: Build,
    program: String,
}

impl Invocation {
    pub fn of(
        cx: &Context,
        build: Option<&str>,
        program: &OsStr,
        arguments: &[OsString],
    ) -> Result<Self> {
        let (build, runtime) = runtime(cx, build)?;
        let name = program.to_string_lossy().into_owned();
        if build.program(&name).is_none() && is_one_of_rocms(&build, &name) {
            complete_rocm(cx, &build);
        }
        let mut command = Command::new(build.program(&name).unwrap_or(program.into()));
        runtime.apply(&mut command);
        match with_secrets(&name, arguments) {
            Some(arguments) => {
                let mut env = variables_of(cx, &build)?;
                if let Some(key) = cx.host.var("LLAMA_API_KEY") {
                    env.entry("LLAMA_API_KEY".into()).or_insert(key.into());
                }
                command.args(arguments.without_secrets().words());
                command.envs(arguments.secrets(&env))
            }
            None => command.args(arguments),
        };
        Ok(Self {
            command,
            build,
            program: name,
        })
    }

    /// This returns only if the program could not be started.
    pub fn exec(mut self) -> Error {
        let reason = self.command.exec();
        let all = format!(
            "this build has: {}",
            text::join(self.build.programs(), ", ")
        );
        RuntimeError::NoProgram {
            hint: text::suggest(&self.program, self.build.programs(), &all),
            program: self.program,
            reason,
        }
        .into()
    }
}

/// A build and its environment. The user is told what that overrules.
pub fn runtime(cx: &Context, build: Option<&str>) -> Result<(Build, Runtime)> {
    let build = cx.store.find_build(build)?;
    let runtime = Runtime::new(cx, &build, &variables_of(cx, &build)?)?;
    for note in &runtime.notes {
        cx.progress.note(note);
    }
    Ok((build, runtime))
}

fn variables_of(cx: &Context, build: &Build) -> Result<BTreeMap<String, String>> {
    let mut state = cx.store.state()?;
    state.machine.clone_from(&cx.config.settings);
    Ok(state.settings(&build.variant).env)
}

/// Unpacks the parts of a build's ROCm that llama.cpp does not need. A failure is only a warning.
pub fn complete_rocm(cx: &Context, build: &Build) {
    if build
        .rocm()
        .is_some_and(|rocm| LeftOut::of(&rocm).is_some())
        && let Err(error) = toolchain::restore(cx, build, &Extent::Whole)
    {
        cx.progress.warn(format!(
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

/// The parsed arguments, if the program is llama.cpp's and they hold a secret. Those programs also take secrets from
/// variables.
fn with_secrets(program: &str, arguments: &[OsString]) -> Option<ServerArgs> {
    let mut words = Vec::new();
    for argument in arguments {
        words.push(argument.to_str()?.to_owned());
    }
    let arguments = ServerArgs::parse(&words);
    let has_secret = arguments.iter().any(|argument| argument.is_secret());
    (file_name(program.as_ref()).starts_with("llama-") && has_secret).then_some(arguments)
}
