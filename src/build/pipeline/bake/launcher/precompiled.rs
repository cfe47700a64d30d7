//! Compiles a HIP file with ggml's `common.cuh` precompiled. Parsing it is most of the time of a small file.
//!
//! A stale header would compile wrong code without a word: clang misses an edit of the same size within one second.
//! So the headers are made anew in each run, on first need, and once for each set of flags.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};

use super::{dependencies, preamble, value_of};
use crate::base::host::file_name;
use crate::base::process::tether::exit_code;
use crate::base::types::Sha256;

pub const ROLE: &str = "rocbake-pch";
pub const FOLDER: &str = "pch";
/// This file of [`FOLDER`] tells the build that a file compiles without the headers, and not with them.
const REJECTED: &str = "rejected";
const HEADER: &str = "../src/ggml/src/ggml-cuda/common.cuh";

/// Takes the compiler and its arguments. It runs in the work folder's `build`.
pub fn main(arguments: &[OsString]) -> io::Result<ExitCode> {
    let [compiler, arguments @ ..] = arguments else {
        return Ok(ExitCode::FAILURE);
    };
    let arguments: Vec<_> = arguments
        .iter()
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let Some(source) = arguments.iter().rfind(|argument| argument.ends_with(".cu")) else {
        return pass_on(&Command::new(compiler).args(&arguments).output()?);
    };
    let headers = Headers::for_command(&arguments, source);
    let output = if preamble::starts_with_header(source.as_ref(), HEADER.as_ref()) {
        compile_with(&headers, compiler, &arguments)?
    } else {
        Command::new(compiler).args(&arguments).output()?
    };
    if output.status.success()
        && let Some(list) = value_of(&arguments, "-MF")
    {
        let transient = format!("/{FOLDER}/{}/", file_name(&headers.folder));
        dependencies::leave_out(list.as_ref(), &transient)?;
    }
    pass_on(&output)
}

pub fn were_rejected(work: &Path) -> bool {
    work.join(FOLDER).join(REJECTED).exists()
}

/// An object that was compiled without the headers has other bytes, so it is never given out in place of one with them.
fn compile_with(headers: &Headers, compiler: &OsStr, arguments: &[String]) -> io::Result<Output> {
    let run = |extra: &[String]| Command::new(compiler).args(arguments).args(extra).output();

    if headers.make(compiler)? {
        let output = run(&headers.flags())?;
        if output.status.success() || was_killed(&output) {
            return Ok(output);
        }
    }
    let plain = run(&[])?;
    if !plain.status.success() {
        return Ok(plain);
    }
    fs_err::write(Path::new("..").join(FOLDER).join(REJECTED), "")?;
    Err(io::Error::other(
        "the compiler rejected the precompiled headers",
    ))
}

fn was_killed(output: &Output) -> bool {
    output.status.signal().is_some()
        || String::from_utf8_lossy(&output.stderr).contains("unable to execute command: Killed")
}

fn pass_on(output: &Output) -> io::Result<ExitCode> {
    io::stdout().write_all(&output.stdout)?;
    io::stderr().write_all(&output.stderr)?;
    if output.status.signal() == Some(9) {
        eprintln!("rocbake: the compiler was killed");
    }
    Ok(exit_code(output.status))
}

struct Headers {
    folder: PathBuf,
    /// The command's flags, without its targets and without what names one file.
    shared: Vec<String>,
    targets: Vec<String>,
}

impl Headers {
    fn for_command(arguments: &[String], source: &str) -> Self {
        let mut shared = Vec::new();
        let mut targets: Vec<String> = Vec::new();
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            if matches!(argument.as_str(), "-o" | "-MF" | "-MT" | "-MQ" | "-x") {
                // Its value goes too.
                arguments.next();
            } else if let Some(target) = argument.strip_prefix("--offload-arch=") {
                if !targets.iter().any(|known| known == target) {
                    targets.push(target.to_owned());
                }
            } else if !matches!(argument.as_str(), "-c" | "-MD" | "-MMD")
                && argument != source
                && !argument.starts_with("-cuid=")
            {
                shared.push(argument.clone());
            }
        }
        let key = Sha256::of_value(&(&shared, &targets));
        let folder = Path::new("..").join(FOLDER).join(key.prefix());
        Self {
            folder,
            shared,
            targets,
        }
    }

    fn sides(&self) -> impl Iterator<Item = &str> {
        ["host"]
            .into_iter()
            .chain(self.targets.iter().map(String::as_str))
    }

    /// Clang reads `X.h.pch` in place of `X.h` when it lies beside it.
    fn stub(&self, side: &str) -> PathBuf {
        self.folder.join(format!("{side}.h"))
    }

    fn flags(&self) -> Vec<String> {
        self.sides()
            .flat_map(|side| {
                [
                    format!("-Xarch_{side}"),
                    format!("-include{}", self.stub(side).display()),
                ]
            })
            .collect()
    }

    /// Says whether the headers are there. The first caller makes them, all sides at once, and the others wait.
    fn make(&self, compiler: &OsStr) -> io::Result<bool> {
        fs_err::create_dir_all(&self.folder)?;
        let folder = File::open(&self.folder)?;
        folder.lock()?;
        let made = self.folder.join("made");
        let failed = self.folder.join("failed");
        if made.exists() || failed.exists() {
            return Ok(made.exists());
        }
        // Found through the include path, the header has the same name as in a plain compile.
        let source = self.folder.join("preamble.h");
        fs_err::write(&source, "#include \"ggml-cuda/common.cuh\"\n")?;

        let mut children = Vec::new();
        for side in self.sides() {
            fs_err::write(self.stub(side), "")?;
            children.push(self.command(compiler, &source, side).spawn()?);
        }
        let mut all_made = true;
        for mut child in children {
            let status = child.wait()?;
            if status.signal().is_some() {
                return Err(io::Error::other("the compiler was killed"));
            }
            all_made &= status.success();
        }
        fs_err::write(if all_made { made } else { failed }, "")?;
        Ok(all_made)
    }

    /// The command that precompiles `source` for the host, or for one target.
    fn command(&self, compiler: &OsStr, source: &Path, side: &str) -> Command {
        let mut command = Command::new(compiler);
        command.args(&self.shared);
        command.args([
            "-x",
            "hip",
            "-S",
            "-Xclang",
            "-emit-pch",
            "-fpch-instantiate-templates",
        ]);
        command.arg(source);
        if side == "host" {
            command.arg("--offload-host-only");
            for target in &self.targets {
                command.arg(format!("--offload-arch={target}"));
            }
        } else {
            command.args([
                "--offload-device-only",
                "--no-gpu-bundle-output",
                "-emit-llvm",
            ]);
            command.arg(format!("--offload-arch={side}"));
        }
        command
            .arg("-o")
            .arg(self.stub(side).with_added_extension("pch"));
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}
