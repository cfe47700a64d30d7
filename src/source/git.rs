//! Runs git so that nothing of the user's set-up can change what it reads or writes.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::SourceError;
use crate::error::Result;
use crate::host::{Host, MissingTools, Need};
use crate::model::redact;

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
        Ok(
            String::from_utf8_lossy(&self.output(&mut self.command(arguments), &[])?)
                .trim_end()
                .to_owned(),
        )
    }

    /// For a command that reads all its input before it prints much.
    pub fn output(&self, command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        // If git stops reading, its own message says why.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
        let output = child.wait_with_output()?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let name = command
            .get_args()
            .next()
            .unwrap_or_default()
            .to_string_lossy();
        Err(self
            .failure(&name, &String::from_utf8_lossy(&output.stderr))
            .into())
    }

    pub fn failure(&self, command: &str, reason: &str) -> SourceError {
        let (reason, mirror) = (
            redact(reason.trim()).into_owned(),
            self.dir.display().to_string(),
        );
        SourceError::Git {
            command: command.to_owned(),
            reason,
            mirror,
        }
    }
}
