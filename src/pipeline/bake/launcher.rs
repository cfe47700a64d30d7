//! Stands between ninja and every compiler, and takes out of the command what would differ between two folders.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, ExitCode};

use serde::{Deserialize, Serialize};

use super::{cmake_child, precompiled};
use crate::model::{Inputs, Sha256};
use crate::toolchain::Toolchain;

const VARIABLE: &str = "ROCBAKE_LAUNCHER";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    work: PathBuf,
    toolchain: PathBuf,
    ccache: Option<PathBuf>,
    precompiles: bool,
    /// This stands for what ccache cannot see of a HIP compile, such as device bitcode and libLLVM.
    hip_key: Sha256,
    /// This stands for the host's compiler.
    host_key: Sha256,
    /// This stands for the host's compiler and its CPU, for a file that is built for this very CPU.
    cpu_key: Sha256,
}

impl Settings {
    pub fn new(work: &Path, toolchain: &Toolchain, inputs: &Inputs, ccache: Option<&Path>) -> Self {
        let host = (
            inputs.version,
            inputs.host.get("g++"),
            inputs.host.get("linker"),
        );
        Self {
            work: work.to_owned(),
            toolchain: toolchain.root.clone(),
            ccache: ccache.map(Path::to_owned),
            precompiles: inputs.precompiled_headers,
            hip_key: Sha256::of_value(&(
                host,
                inputs.toolchain,
                &inputs.rocwmma_headers,
                inputs.precompiled_headers,
            )),
            host_key: Sha256::of_value(&host),
            cpu_key: Sha256::of_value(&(host, inputs.host.get("cpu"))),
        }
    }

    pub fn pass_in(&self, env: &mut BTreeMap<String, String>) -> serde_json::Result<()> {
        env.insert(VARIABLE.to_owned(), serde_json::to_string(self)?);
        Ok(())
    }

    /// A path in the work folder, as seen from `build` and with no `..` inside.
    ///
    /// ccache tidies paths like this too, and `__FILE__` must not depend on whether it is installed.
    fn relative(&self, argument: &str) -> String {
        let (flag, path) = argument.split_at(argument.find('/').unwrap_or(0));
        if !matches!(flag, "" | "-I" | "-isystem") {
            return argument.to_owned();
        }
        let Ok(below) = Path::new(path).strip_prefix(&self.work) else {
            return argument.to_owned();
        };
        let mut tidy = PathBuf::new();
        for step in below.components() {
            if step == Component::ParentDir && tidy.pop() {
                continue;
            }
            tidy.push(step);
        }
        match tidy.strip_prefix("build") {
            Ok(inside) if inside.as_os_str().is_empty() => format!("{flag}."),
            Ok(inside) => format!("{flag}{}", inside.display()),
            Err(_) => format!("{flag}../{}", tidy.display()),
        }
    }

    /// The arguments as they would be in any other folder.
    fn without_places(&self, arguments: &[OsString]) -> Vec<String> {
        let mut arguments: Vec<_> = arguments
            .iter()
            .map(|argument| self.relative(&argument.to_string_lossy()))
            .collect();
        arguments.push(format!("-ffile-prefix-map={}=..", self.work.display()));
        if is_hip(&arguments) {
            // Clang would hash the absolute path and the arguments into the object's id.
            let object = Sha256::of(value_of(&arguments, "-o").unwrap_or_default());
            arguments.push(format!("-cuid={}", object.prefix()));
            if self.toolchain != Path::new("/usr") {
                arguments.push(format!(
                    "-ffile-prefix-map={}=../rocm",
                    self.toolchain.display()
                ));
            }
        }
        arguments
    }

    fn through_ccache(&self, ccache: &Path, arguments: &[String]) -> Command {
        let is_native = arguments
            .iter()
            .any(|argument| argument.ends_with("=native"));
        let key = match (is_hip(arguments), is_native) {
            (true, false) => self.hip_key.to_string(),
            (true, true) => format!("{}{}", self.hip_key, self.cpu_key),
            (false, true) => self.cpu_key.to_string(),
            (false, false) => self.host_key.to_string(),
        };
        let mut command = Command::new(ccache);
        command.env("CCACHE_COMPILERCHECK", format!("string:{key}"));
        if is_hip(arguments) {
            // ccache hashes the plain command, and calls the prefix only on a miss.
            command.env("CCACHE_PREFIX", precompiled::ROLE);
            // The prefix makes the list of dependencies whole, so ccache need not preprocess a miss twice more.
            command.env("CCACHE_DEPEND", "1");
        }
        command
    }
}

/// The argument that follows `flag`.
pub fn value_of<'a>(arguments: &'a [String], flag: &str) -> Option<&'a str> {
    arguments
        .windows(2)
        .find(|pair| pair[0] == flag)
        .map(|pair| pair[1].as_str())
}

/// Takes the compiler and its arguments.
pub fn main(arguments: &[OsString]) -> io::Result<ExitCode> {
    let settings = std::env::var(VARIABLE).map_err(io::Error::other)?;
    let settings: Settings = serde_json::from_str(&settings)?;
    if is_orphan() {
        return Err(io::Error::other(
            "the rocbake that started this build is gone",
        ));
    }
    let [compiler, arguments @ ..] = arguments else {
        return Ok(ExitCode::FAILURE);
    };
    let arguments = settings.without_places(arguments);

    let wrapper = match &settings.ccache {
        Some(ccache) => Some(settings.through_ccache(ccache, &arguments)),
        None if is_hip(&arguments) => Some(Command::new(precompiled::ROLE)),
        None => None,
    };
    let mut command = match wrapper {
        Some(mut wrapper) => {
            wrapper.arg(compiler);
            wrapper
        }
        None => Command::new(compiler),
    };
    if settings.precompiles {
        command.env(precompiled::ENABLED, "1");
    }
    // This fixes `__DATE__`. Were it set for cmake as well, it would turn ggml's CPU options off.
    command.env("SOURCE_DATE_EPOCH", "0");
    Err(command.args(arguments).exec())
}

fn is_hip(arguments: &[String]) -> bool {
    value_of(arguments, "-x") == Some("hip")
}

fn is_orphan() -> bool {
    let supervisor = std::env::var(cmake_child::SUPERVISOR).unwrap_or_default();
    Path::new("/proc/self").exists() && !Path::new("/proc").join(supervisor).exists()
}
