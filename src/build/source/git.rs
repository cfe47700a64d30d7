//! Runs git so that nothing of the user's set-up can change what it reads or writes.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::SourceError;
use crate::base::error::Result;
use crate::base::host::{Host, MissingTools, Need};
use crate::base::types::redact;

#[derive(Clone)]
pub struct Git {
    pub program: PathBuf,
    pub dir: PathBuf,
}

impl Git {
    pub fn new(host: &Host, dir: &Path) -> Result<Self> {
        let program = host
            .which("git")
            .ok_or_else(|| MissingTools::on(host, vec![Need::Git]))?;
        Ok(Self {
            program,
            dir: dir.to_owned(),
        })
    }

    pub fn command(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", &self.dir)
            .args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = self.output(&mut self.command(arguments), &[])?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    /// Runs a command, which must read all that it is given before it prints much.
    pub fn output(&self, command: &mut Command, given: &[u8]) -> Result<Vec<u8>> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // If git stops reading, its own message says why.
            let _ = stdin.write_all(given);
        }
        let output = child.wait_with_output()?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let name = command.get_args().next().unwrap_or_default();
        let reason = String::from_utf8_lossy(&output.stderr);
        Err(self.failure(&name.to_string_lossy(), &reason).into())
    }

    pub fn failure(&self, command: &str, reason: &str) -> SourceError {
        SourceError::Git {
            command: command.to_owned(),
            reason: redact(reason.trim()).into_owned(),
            folder: self.dir.display().to_string(),
        }
    }
}
