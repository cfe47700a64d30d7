//! Precompiles ggml's `common.cuh`. Parsing it is most of the time of a small file.
//!
//! A stale header would compile wrong code without a word: clang misses an edit of the same size within one second.
//! So the headers are made anew in each run, on first need, and once for each set of flags.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::hip_command::{HOST, HipCommand};
use super::{dependencies, preamble};
use crate::base::host::file_name;
use crate::base::types::Sha256;

pub const FOLDER: &str = "pch";
/// This file of [`FOLDER`] tells the build that a file compiles without the headers, and not with them.
const REJECTED: &str = "rejected";
const HEADER: &str = "../src/ggml/src/ggml-cuda/common.cuh";

pub fn were_rejected(work: &Path) -> bool {
    work.join(FOLDER).join(REJECTED).exists()
}

pub fn was_killed(output: &Output) -> bool {
    output.status.signal().is_some()
        || String::from_utf8_lossy(&output.stderr).contains("unable to execute command: Killed")
}

pub struct Headers<'a> {
    folder: PathBuf,
    command: &'a HipCommand<'a>,
}

impl<'a> Headers<'a> {
    /// There are none for a file that reads anything else first.
    pub fn for_file(command: &'a HipCommand<'a>) -> Option<Self> {
        if !preamble::starts_with_header(command.source.as_ref(), HEADER.as_ref()) {
            return None;
        }
        let key = Sha256::of_value(&(&command.shared, &command.targets));
        let folder = Path::new("..").join(FOLDER).join(key.prefix());
        Some(Self { folder, command })
    }

    /// An object that was compiled without the headers has other bytes, so it is never given out in place of one with them.
    pub fn compile(&self) -> io::Result<Output> {
        if self.make()? {
            let flags = self.sides().flat_map(|side| self.flags_for(side));
            let output = self.command.whole().args(flags).output()?;
            if output.status.success() || was_killed(&output) {
                return Ok(output);
            }
        }
        let plain = self.command.whole().output()?;
        if !plain.status.success() {
            return Ok(plain);
        }
        fs_err::write(Path::new("..").join(FOLDER).join(REJECTED), "")?;
        Err(io::Error::other(
            "the compiler rejected the precompiled headers",
        ))
    }

    pub fn flags_for(&self, side: &str) -> [String; 2] {
        [
            format!("-Xarch_{side}"),
            format!("-include{}", self.stub(side).display()),
        ]
    }

    /// Takes the headers out of the compiler's list of the files that it has read.
    pub fn leave_out_of(&self, list: &Path) -> io::Result<()> {
        dependencies::leave_out(list, &format!("/{FOLDER}/{}/", file_name(&self.folder)))
    }

    /// Says whether the headers are there. The first caller makes them, all sides at once, and the others wait.
    pub fn make(&self) -> io::Result<bool> {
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
            children.push(self.precompiling(&source, side).spawn()?);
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

    fn sides(&self) -> impl Iterator<Item = &str> {
        std::iter::once(HOST).chain(self.command.targets.iter().copied())
    }

    /// Clang reads `X.h.pch` in place of `X.h` when it lies beside it.
    fn stub(&self, side: &str) -> PathBuf {
        self.folder.join(format!("{side}.h"))
    }

    /// The command that precompiles `source` for the host, or for one target.
    fn precompiling(&self, source: &Path, side: &str) -> Command {
        let mut command = self.command.with_shared_flags();
        command.args(["-S", "-Xclang", "-emit-pch", "-fpch-instantiate-templates"]);
        command.arg(source).args(self.command.flags_for_only(side));
        command
            .arg("-o")
            .arg(self.stub(side).with_added_extension("pch"));
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}
