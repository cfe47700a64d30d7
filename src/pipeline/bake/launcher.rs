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
    /// What ccache cannot see for itself, such as device bitcode and libLLVM: for HIP files, for the others, and
    /// besides for those built for this very CPU.
    hip_check: Sha256,
    host_check: Sha256,
    cpu_check: Sha256,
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
            hip_check: Sha256::of_value(&(
                host,
                inputs.toolchain,
                &inputs.rocwmma_headers,
                inputs.precompiled_headers,
            )),
            host_check: Sha256::of_value(&host),
            cpu_check: Sha256::of_value(&(host, inputs.host.get("cpu"))),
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
        let below = Path::new(path)
            .strip_prefix(&self.work)
            .ok()
            .filter(|_| matches!(flag, "" | "-I" | "-isystem"));
        let Some(below) = below else {
            return argument.to_owned();
        };
        let mut tidy = PathBuf::new();
        for step in below.components() {
            if step != Component::ParentDir || !tidy.pop() {
                tidy.push(step);
            }
        }
        match tidy.strip_prefix("build") {
            Ok(inside) if inside.as_os_str().is_empty() => format!("{flag}."),
            Ok(inside) => format!("{flag}{}", inside.display()),
            Err(_) => format!("{flag}../{}", tidy.display()),
        }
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
    let settings: Settings =
        serde_json::from_str(&std::env::var(VARIABLE).map_err(io::Error::other)?)?;
    let supervisor = std::env::var(cmake_child::SUPERVISOR).unwrap_or_default();
    if Path::new("/proc/self").exists() && !Path::new("/proc").join(supervisor).exists() {
        return Err(io::Error::other(
            "the rocbake that started this build is gone",
        ));
    }
    let [compiler, arguments @ ..] = arguments else {
        return Ok(ExitCode::FAILURE);
    };
    let mut arguments: Vec<_> = arguments
        .iter()
        .map(|argument| settings.relative(&argument.to_string_lossy()))
        .collect();
    arguments.push(format!("-ffile-prefix-map={}=..", settings.work.display()));

    let is_hip = value_of(&arguments, "-x") == Some("hip");
    if is_hip {
        // Clang would hash the absolute path and the arguments into the object's id.
        let object = Sha256::of(value_of(&arguments, "-o").unwrap_or_default());
        arguments.push(format!("-cuid={}", object.prefix()));
        if settings.toolchain != Path::new("/usr") {
            arguments.push(format!(
                "-ffile-prefix-map={}=../rocm",
                settings.toolchain.display()
            ));
        }
    }

    let mut command = match &settings.ccache {
        Some(ccache) => {
            let is_native = arguments
                .iter()
                .any(|argument| argument.ends_with("=native"));
            let check = match (is_hip, is_native) {
                (true, false) => settings.hip_check.to_string(),
                (true, true) => format!("{}{}", settings.hip_check, settings.cpu_check),
                (false, true) => settings.cpu_check.to_string(),
                (false, false) => settings.host_check.to_string(),
            };
            let mut command = Command::new(ccache);
            // ccache hashes the plain command, and calls the prefix only on a miss.
            command.envs(is_hip.then_some(("CCACHE_PREFIX", precompiled::ROLE)));
            // The prefix makes the list of dependencies whole, so ccache need not preprocess a miss twice more.
            command.envs(is_hip.then_some(("CCACHE_DEPEND", "1")));
            command
                .env("CCACHE_COMPILERCHECK", format!("string:{check}"))
                .arg(compiler);
            command
        }
        None if is_hip => {
            let mut command = Command::new(precompiled::ROLE);
            command.arg(compiler);
            command
        }
        None => Command::new(compiler),
    };
    command.envs(settings.precompiles.then_some((precompiled::ENABLED, "1")));
    // Fixes `__DATE__`. Set for cmake as well, it would turn ggml's CPU options off.
    Err(command.args(arguments).env("SOURCE_DATE_EPOCH", "0").exec())
}
