//! Compiles a HIP file that neither a kept object nor ccache could answer for.
//!
//! Half of the time goes into optimising the GPU's code, and most edits of a header leave that code's IR as it was.
//! So where code is kept for the same IR, only the host's side is compiled around it. That gives the same object.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, Output};

use bstr::ByteSlice;

use super::hip_command::{HOST, HipCommand};
use super::kernels::{self, KeptKernels, Proof};
use super::precompiled::{Headers, was_killed};
use super::{LauncherSettings, objects, value_of};
use crate::base::process::tether::exit_code;
use crate::base::types::Sha256;
use crate::build::toolchain::elf;

pub const ROLE: &str = "rocbake-hip";
/// This section of an object holds the GPU's code for all targets.
const GPU_CODE: &str = ".hip_fatbin";

/// Takes the compiler and its arguments. It runs in the work folder's `build`.
pub fn main(arguments: &[OsString]) -> io::Result<ExitCode> {
    let settings = LauncherSettings::received()?;
    let [compiler, arguments @ ..] = arguments else {
        return Ok(ExitCode::FAILURE);
    };
    let arguments: Vec<_> = arguments
        .iter()
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let Some(command) = HipCommand::parse(compiler, &arguments) else {
        return pass_on(&Command::new(compiler).args(&arguments).output()?);
    };
    let headers = if settings.precompiles {
        Headers::for_file(&command)
    } else {
        None
    };
    let file = HipFile {
        work: &settings.work,
        command: &command,
        headers,
    };

    let output = match &settings.kernels {
        Some(kept) => file.compile_with(kept)?,
        None => file.compile_whole()?,
    };
    if output.status.success()
        && let Some(headers) = &file.headers
        && let Some(list) = value_of(&arguments, "-MF")
    {
        headers.leave_out_of(list.as_ref())?;
    }
    pass_on(&output)
}

fn pass_on(output: &Output) -> io::Result<ExitCode> {
    io::stdout().write_all(&output.stdout)?;
    io::stderr().write_all(&output.stderr)?;
    if output.status.signal() == Some(9) {
        eprintln!("rocbake: the compiler was killed");
    }
    Ok(exit_code(output.status))
}

struct HipFile<'a> {
    work: &'a Path,
    command: &'a HipCommand<'a>,
    headers: Option<Headers<'a>>,
}

impl HipFile<'_> {
    /// Compiles around kept GPU code if there is any. If that fails, compiles the whole file, which reports any real
    /// error.
    fn compile_with(&self, kept: &KeptKernels) -> io::Result<Output> {
        let method = kept.method(self.command);
        let mut key = None;
        if kept.proof(method) == Some(Proof::SameObject) {
            key = self.key(method);
        }
        if let Some(code) = key.and_then(|key| kept.code(key))
            && let Some(output) = self.compile_around(&code, self.command.object.as_ref())
            && output.status.success()
        {
            objects::add_to_list(&self.work.join(kernels::REUSED), self.command.object)?;
            return Ok(output);
        }

        let output = self.compile_whole()?;
        if output.status.success() {
            self.keep_code(kept, method, key);
        }
        Ok(output)
    }

    fn compile_whole(&self) -> io::Result<Output> {
        match &self.headers {
            Some(headers) => headers.compile(),
            None => self.command.whole().output(),
        }
    }

    /// The hash of everything that decides this file's GPU code.
    fn key(&self, method: Sha256) -> Option<Sha256> {
        let mut hashes = vec![method];
        for target in &self.command.targets {
            let printed = self.run_for(target, self.command.printing_ir(target))?;
            if !printed.status.success() || printed.stdout.is_empty() {
                return None;
            }
            hashes.push(Sha256::of(printed.stdout));
        }
        (hashes.len() > 1).then(|| Sha256::of_value(&hashes))
    }

    /// Compiles the host's side alone, and puts this GPU code into the object.
    fn compile_around(&self, code: &[u8], object: &Path) -> Option<Output> {
        let mut file = self.scratch_file()?;
        file.write_all(code).ok()?;
        let mut command = self.command.whole();
        command.args(["--offload-host-only", "-Qunused-arguments"]);
        command
            .args(["-Xclang", "-fcuda-include-gpubinary", "-Xclang"])
            .arg(file.path());
        command.arg("-o").arg(object);
        self.run_for(HOST, command)
    }

    /// Keeps the GPU code of the object that was just compiled whole. A file without kernels has none.
    fn keep_code(&self, kept: &KeptKernels, method: Sha256, key: Option<Sha256>) -> Option<()> {
        let object = std::fs::read(self.command.object).ok()?;
        let code = elf::section(&object, GPU_CODE)?;
        if kept.prove_once(method, || self.try_the_short_way(code, &object))? == Proof::SameObject {
            kept.keep(key.or_else(|| self.key(method))?, code);
        }
        Some(())
    }

    /// Tests whether compiling around `code` gives the same object as the whole compile. `None` if the test could not
    /// run, as when the compiler was killed or the disk is full.
    fn try_the_short_way(&self, code: &[u8], whole_object: &[u8]) -> Option<Proof> {
        let object = self.scratch_file()?;
        let output = self.compile_around(code, object.path())?;
        if was_killed(&output) || output.stderr.contains_str("No space left") {
            return None;
        }
        if output.status.success() && std::fs::read(object.path()).ok()? == whole_object {
            return Some(Proof::SameObject);
        }
        Some(Proof::OtherObject)
    }

    /// Runs a command for the host or for one target, with that side's precompiled header. `None` if it cannot be run.
    fn run_for(&self, side: &str, mut command: Command) -> Option<Output> {
        if let Some(headers) = &self.headers {
            if !headers.make().ok()? {
                return None;
            }
            command.args(headers.flags_for(side));
        }
        command.output().ok()
    }

    fn scratch_file(&self) -> Option<tempfile::NamedTempFile> {
        tempfile::NamedTempFile::new_in(self.work.join("tmp")).ok()
    }
}
