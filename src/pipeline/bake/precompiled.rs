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

use super::launcher::value_of;
use super::{dependencies, preamble};
use crate::host::file_name;
use crate::model::Sha256;
use crate::process::tether::exit_code;

pub const ROLE: &str = "rocbake-pch";
/// Set where the recipe wants the headers. Without it, only the list of dependencies is corrected.
pub const ENABLED: &str = "ROCBAKE_PRECOMPILE";
pub const FOLDER: &str = "pch";
pub const NOTICE: &str = "the compiler rejected the precompiled headers, so files were compiled without; that is only slower";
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
    let fits = std::env::var_os(ENABLED).is_some()
        && preamble::starts_with_header(source.as_ref(), HEADER.as_ref());
    let output = compile(compiler, &arguments, fits.then_some(&headers))?;
    if let Some(list) = value_of(&arguments, "-MF").filter(|_| output.status.success()) {
        let transient = format!("/{FOLDER}/{}/", file_name(&headers.folder));
        dependencies::correct(list.as_ref(), source.as_ref(), HEADER.as_ref(), &transient)?;
    }
    pass_on(&output)
}

/// With the headers if there are any and the compiler takes them, and else plainly.
fn compile(
    compiler: &OsStr,
    arguments: &[String],
    headers: Option<&Headers>,
) -> io::Result<Output> {
    let run = |extra: &[String]| Command::new(compiler).args(arguments).args(extra).output();
    let Some(headers) = headers else {
        return run(&[]);
    };
    if headers.make(compiler)? {
        let output = run(&headers.flags())?;
        if output.status.success() || was_killed(&output) {
            return Ok(output);
        }
    }
    let output = run(&[])?;
    if output.status.success()
        && File::create_new(Path::new("..").join(FOLDER).join("noticed")).is_ok()
    {
        eprintln!("{NOTICE}");
    }
    Ok(output)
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
        let (mut shared, mut targets, mut arguments) = (Vec::new(), Vec::new(), arguments.iter());
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "-o" | "-MF" | "-MT" | "-MQ" | "-x" => drop(arguments.next()),
                "-c" | "-MD" | "-MMD" => {}
                other if other == source || other.starts_with("-cuid=") => {}
                other => match other.strip_prefix("--offload-arch=") {
                    Some(target) if targets.iter().any(|known| known == target) => {}
                    Some(target) => targets.push(target.to_owned()),
                    None => shared.push(argument.clone()),
                },
            }
        }
        let folder = Path::new("..")
            .join(FOLDER)
            .join(Sha256::of_value(&(&shared, &targets)).prefix());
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
        let lock = File::open(&self.folder)?;
        lock.lock()?;
        let (made, rejected) = (self.folder.join("made"), self.folder.join("rejected"));
        if made.exists() || rejected.exists() {
            return Ok(made.exists());
        }
        // Found through the include path, the header has the same name as in a plain compile.
        let source = self.folder.join("preamble.h");
        fs_err::write(&source, "#include \"ggml-cuda/common.cuh\"\n")?;
        let start = |side: &str| {
            fs_err::write(self.stub(side), "")?;
            let mut command = Command::new(compiler);
            command
                .args(&self.shared)
                .args([
                    "-x",
                    "hip",
                    "-S",
                    "-Xclang",
                    "-emit-pch",
                    "-fpch-instantiate-templates",
                ])
                .arg(&source);
            match side {
                "host" => command
                    .arg("--offload-host-only")
                    .args(self.targets.iter().map(|it| format!("--offload-arch={it}"))),
                _ => command.args([
                    "--offload-device-only",
                    "--no-gpu-bundle-output",
                    "-emit-llvm",
                    &format!("--offload-arch={side}"),
                ]),
            };
            command
                .arg("-o")
                .arg(self.stub(side).with_added_extension("pch"))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
        };
        let mut all_made = true;
        for mut child in self.sides().map(start).collect::<io::Result<Vec<_>>>()? {
            let status = child.wait()?;
            if status.signal().is_some() {
                return Err(io::Error::other("the compiler was killed"));
            }
            all_made &= status.success();
        }
        fs_err::write(if all_made { made } else { rejected }, "").map(|()| all_made)
    }
}
