//! Stands between ninja and every compiler.
//!
//! Ninja starts from an empty folder in each build, so it asks for every object. The launcher takes out of the
//! command what would differ between two stores, and hands back a kept object if nothing that it can read has changed.

mod dependencies;
mod directives;
pub mod hip;
mod hip_command;
pub mod kernels;
pub mod objects;
mod preamble;
pub mod precompiled;
mod reach;
pub mod scans;
mod settings;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

pub use settings::LauncherSettings;

use super::cmake_child;
use crate::base::process::tether::exit_code;
use crate::base::types::Sha256;
use objects::{KeptObject, Keys};
use reach::Reach;

/// Vulkan's shader tool finds the launcher under its compiler's name.
pub const SHADER_ROLE: &str = "glslc";
/// Compilers read these before the first line of a file.
const IMPLIED_HEADERS: [&str; 2] = ["stdc-predef.h", "__clang_hip_runtime_wrapper.h"];

/// Takes the compiler and its arguments.
pub fn main(arguments: &[OsString]) -> io::Result<ExitCode> {
    let settings = LauncherSettings::received()?;
    if is_orphan() {
        return Err(io::Error::other(
            "the rocbake that started this build is gone",
        ));
    }
    let [compiler, arguments @ ..] = arguments else {
        return Ok(ExitCode::FAILURE);
    };
    let arguments = settings.without_places(arguments);
    let reach = Reach::of(
        &arguments,
        &settings.work,
        settings.built_in_folders(&arguments),
        &IMPLIED_HEADERS,
    );
    let key = Sha256::of_value(&(settings.compiler_key(&arguments), reach.digest));
    reuse_or_run(
        &settings,
        wrapped(&settings, compiler, &arguments, key),
        &arguments,
        key,
        &reach,
    )
}

/// The main function of [`SHADER_ROLE`].
pub fn shader_main(arguments: &[OsString]) -> io::Result<ExitCode> {
    let settings = LauncherSettings::received()?;
    let glslc = settings.glslc.as_ref().ok_or(io::ErrorKind::NotFound)?;
    let arguments: Vec<_> = arguments
        .iter()
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let mut command = Command::new(glslc);
    if let Some(libraries) = &settings.glslc_libraries {
        command.env("LD_LIBRARY_PATH", libraries);
    }
    let reach = Reach::of(&arguments, &settings.work, Vec::new(), &[]);
    // The path identifies the compiler: the SDK's glslc has the SDK's hash in its path, and the version of the host's
    // glslc is part of the work folder's name.
    let key = Sha256::of_value(&(glslc, reach.digest));
    reuse_or_run(&settings, command, &arguments, key, &reach)
}

fn reuse_or_run(
    settings: &LauncherSettings,
    mut command: Command,
    arguments: &[String],
    key: Sha256,
    reach: &Reach,
) -> io::Result<ExitCode> {
    command.args(arguments);
    let Some(output) = value_of(arguments, "-o").filter(|output| *output != "-") else {
        return Err(command.exec());
    };
    let keys = Keys {
        narrow: Sha256::of_value(&(key, reach.arguments_that_count(arguments))),
        whole: Sha256::of_value(&(key, arguments)),
    };
    let kept = KeptObject::new(&settings.work, output, keys)?;
    if kept.reuse()? {
        return Ok(ExitCode::SUCCESS);
    }

    let status = command.status()?;
    if status.success() {
        kept.keep(unforeseen_files(arguments, reach))?;
    } else if status.signal() == Some(rustix::process::Signal::KILL.as_raw()) {
        eprintln!("rocbake: the compiler was killed");
    }
    Ok(exit_code(status))
}

/// The compiler, behind ccache where that is used. A HIP file goes through [`hip`] as well.
fn wrapped(
    settings: &LauncherSettings,
    compiler: &OsStr,
    arguments: &[String],
    key: Sha256,
) -> Command {
    let mut command;
    if let Some(ccache) = &settings.ccache {
        command = Command::new(ccache);
        command.arg(compiler);
        // By itself ccache sees only the files that were read last time, and would miss a header that now shadows one.
        command.env("CCACHE_COMPILERCHECK", format!("string:{key}"));
        if is_hip(arguments) {
            // The key covers the GPU's side too, so ccache need not preprocess a miss twice more.
            command.env("CCACHE_DEPEND", "1");
            // ccache hashes the plain command, and calls the prefix only on a miss.
            command.env("CCACHE_PREFIX", hip::ROLE);
        }
    } else if is_hip(arguments) {
        command = Command::new(hip::ROLE);
        command.arg(compiler);
    } else {
        command = Command::new(compiler);
    }
    // This fixes `__DATE__`. Were it set for cmake as well, it would turn ggml's CPU options off.
    command.env("SOURCE_DATE_EPOCH", "0");
    command
}

/// The files that the compiler says it read and that no directive spells out, since a macro put their names together.
fn unforeseen_files(arguments: &[String], reach: &Reach) -> Vec<PathBuf> {
    let Some(list) = value_of(arguments, "-MF") else {
        return Vec::new();
    };
    let mut read = dependencies::read(list.as_ref());
    read.retain(|path| !reach.holds(path));
    read
}

/// The argument that follows `flag`.
fn value_of<'a>(arguments: &'a [String], flag: &str) -> Option<&'a str> {
    let position = arguments.iter().position(|argument| argument == flag)?;
    arguments.get(position + 1).map(String::as_str)
}

fn is_hip(arguments: &[String]) -> bool {
    value_of(arguments, "-x") == Some("hip")
}

fn is_orphan() -> bool {
    let supervisor = std::env::var(cmake_child::SUPERVISOR).unwrap_or_default();
    Path::new("/proc/self").exists() && !Path::new("/proc").join(supervisor).exists()
}
