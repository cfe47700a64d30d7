//! Runs a program to its end, or to a time limit: on a GPU a hang is a common way to fail.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::base::host::Host;
use crate::base::process::tether::{self, Tethered};
use crate::base::types::{ShellLine, redact};

/// How much of a program's output is kept. Of a longer output the end is kept, since results come last.
const KEPT: u64 = 16 << 20;

pub struct Job {
    command: Command,
    program: PathBuf,
    limit: Duration,
    is_hook: bool,
}

pub struct Finished {
    /// `None` after a time-out.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
    limit: Duration,
}

/// How a program failed, in one line.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    reason: String,
    /// Whether it was killed from outside or could not be started, which says nothing about the program.
    pub is_disturbance: bool,
    pub symptom: Symptom,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Symptom {
    /// A signal has ended it.
    Crash,
    /// It has run out of time.
    Stall,
    Error,
}

/// A program's failure, with the log that may explain it.
pub struct FailedRun {
    pub failure: Failure,
    pub log: String,
}

impl Failure {
    pub fn own(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            is_disturbance: false,
            symptom: Symptom::Error,
        }
    }

    pub fn stall(reason: impl Into<String>) -> Self {
        Self {
            symptom: Symptom::Stall,
            ..Self::own(reason)
        }
    }
}

impl Job {
    pub fn new(
        exe: &Path,
        program: &Path,
        limit: Duration,
        prepare: impl FnOnce(&mut Command),
    ) -> Self {
        let mut command = tether::command(exe, tether::ROLE);
        prepare(command.arg(program));
        Self {
            command,
            program: program.to_owned(),
            limit,
            is_hook: false,
        }
    }

    /// A job with an empty environment.
    pub fn bare(host: &Host, program: &Path, limit: Duration) -> Self {
        Self::new(&host.exe, program, limit, |command| {
            command.env_clear();
        })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Has a shell run one of the user's lines, in that line's folder. Further arguments become its `"$@"`.
    pub fn shell(
        exe: &Path,
        line: &ShellLine,
        limit: Duration,
        prepare: impl FnOnce(&mut Command),
    ) -> Self {
        Self::new(exe, ShellLine::SHELL.as_ref(), limit, prepare).args(["-c", &line.script(), "sh"])
    }

    pub fn without_env(mut self, names: &[&str]) -> Self {
        for name in names {
            self.command.env_remove(name);
        }
        self
    }

    /// Lets the program print to standard error, and lets what it starts in the background live on.
    pub fn hook(self) -> Self {
        Self {
            is_hook: true,
            ..self
        }
    }

    pub fn run(self) -> io::Result<Finished> {
        let mut started = self.start()?;
        while started.goes_on()? {}
        started.end()
    }

    pub fn start(mut self) -> io::Result<Started> {
        // The output goes to files, because a child left in the background would hold a pipe open.
        let stdout = output_file()?;
        let stderr = output_file()?;
        self.command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        if self.is_hook {
            self.command.stdout(io::stderr()).stderr(io::stderr());
        }
        let child = Tethered::spawn(&mut self.command)?;
        Ok(Started {
            child,
            job: self,
            since: Instant::now(),
            status: None,
            stdout,
            stderr,
        })
    }
}

pub struct Started {
    job: Job,
    child: Tethered,
    since: Instant,
    status: Option<ExitStatus>,
    stdout: File,
    stderr: File,
}

impl Started {
    /// Waits a moment, and returns whether the program is still running and within its time limit.
    pub fn goes_on(&mut self) -> io::Result<bool> {
        self.status = self.child.poll()?;
        Ok(self.status.is_none() && !self.time_left().is_zero())
    }

    pub fn time_left(&self) -> Duration {
        self.job.limit.saturating_sub(self.since.elapsed())
    }

    /// The start of what it has printed so far.
    pub fn first_output(&self) -> io::Result<String> {
        let mut text = String::new();
        for file in [&self.stdout, &self.stderr] {
            // The program shares the file's position, so this must not move it.
            let mut bytes = vec![0; file.metadata()?.len().min(KEPT) as usize];
            file.read_exact_at(&mut bytes, 0)?;
            text += &console::strip_ansi_codes(&String::from_utf8_lossy(&bytes));
        }
        Ok(text)
    }

    /// Kills whatever is left of the job, and returns its output. A finished hook's background processes live on.
    pub fn end(mut self) -> io::Result<Finished> {
        if self.status.is_some() && self.job.is_hook {
            self.child.release();
        } else {
            self.child.kill();
        }
        Ok(Finished {
            status: self.status,
            stdout: tail(self.stdout)?,
            stderr: tail(self.stderr)?,
            limit: self.job.limit,
        })
    }
}

/// The file is in memory, so that it needs no writable folder.
fn output_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

fn tail(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(KEPT)))?;
    file.take(KEPT).read_to_end(&mut bytes)?;
    Ok(console::strip_ansi_codes(&String::from_utf8_lossy(&bytes)).into_owned())
}

impl Finished {
    pub fn code(&self) -> Option<i32> {
        self.status?.code()
    }

    /// Whether the time limit ended it, or the kernel did for lack of memory.
    pub fn was_cut_short(&self) -> bool {
        self.code().is_none_or(|code| code == 128 + 9)
    }

    pub fn output(&self) -> String {
        format!("{}\n{}", self.stdout, self.stderr)
    }

    pub fn success(&self) -> Result<(), Failure> {
        let Some(status) = self.status else {
            return Err(Failure::stall(format!(
                "timed out after {} s",
                self.limit.as_secs()
            )));
        };
        // The tether reports as a shell does: a signal as 128 and its number, and a failure to start as 126 or 127.
        let (ending, is_disturbance) = match status.code() {
            Some(0) => return Ok(()),
            None | Some(129 | 130 | 137 | 143) => ("was killed".to_owned(), true),
            Some(126 | 127) => ("could not be started".to_owned(), true),
            Some(code @ 129..=192) => (format!("crashed with signal {}", code - 128), false),
            Some(code) => (format!("exit code {code}"), false),
        };
        Err(Failure {
            reason: self.with_last_words(ending),
            is_disturbance,
            symptom: match status.code() {
                None | Some(129..=192) => Symptom::Crash,
                Some(_) => Symptom::Error,
            },
        })
    }

    fn with_last_words(&self, ending: String) -> String {
        match last_line(&self.stderr).or_else(|| last_line(&self.stdout)) {
            Some(line) => format!("{ending}: {:.300}", redact(line)),
            None => ending,
        }
    }
}

fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}
