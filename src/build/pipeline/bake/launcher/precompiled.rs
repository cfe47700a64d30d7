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
/// This file in [`FOLDER`] marks that a source compiled without the precompiled headers, but failed with them.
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
    /// `None` unless the file starts by including the precompiled header.
    pub fn for_file(command: &'a HipCommand<'a>) -> Option<Self> {
        if !preamble::starts_with_header(command.source.as_ref(), HEADER.as_ref()) {
            return None;
        }
        let key = Sha256::of_value(&(&command.shared, &command.targets));
        let folder = Path::new("..").join(FOLDER).join(key.prefix());
        Some(Self { folder, command })
    }

    /// Compiles with the precompiled headers. If the file compiles only without them, that is an error, since such an
    /// object has other bytes.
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

    /// Makes the headers for all sides at once, and returns whether that worked. Other callers wait for the first.
    pub fn make(&self) -> io::Result<bool> {
        fs_err::create_dir_all(&self.folder)?;
        let folder = File::open(&self.folder)?;
        folder.lock()?;
        let made = self.folder.join("made");
        let failed = self.folder.join("failed");
        if made.exists() || failed.exists() {
            return Ok(made.exists());
        }
        // Include the header through the include path, so that it has the same name as in a plain compile.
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

    /// An empty header to include. Clang reads `X.h.pch` in place of `X.h` if both are in the same folder.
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
