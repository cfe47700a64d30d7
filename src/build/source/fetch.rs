//! Runs `git fetch`. It is the one place where the user's git configuration applies, for proxies and credentials.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::process::Pid;

use super::SourceError;
use super::git::Git;
use super::partial::{PARTIAL, REMOTE, WITHOUT_FILES, has_packs};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::fetch::FetchError;
use crate::base::process::{family, tether};
use crate::base::types::{Location, Running, SourceRequest, Step, redact};

/// These would make git write somewhere other than the store's repository.
const REDIRECTING_VARIABLES: [&str; 6] = [
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];
const SETTINGS: [&str; 2] = [
    "core.hooksPath=/dev/null",
    // Git shows no progress while it unpacks a small pack into single files, which would look like a stall.
    "fetch.unpackLimit=1",
];

/// At a terminal, git may be silent because it is asking for a password.
const TIME_TO_TYPE: Duration = Duration::from_secs(120);

const FLAGS: [&str; 7] = [
    "--progress",
    "--prune",
    "--no-tags",
    "--no-auto-gc",
    "--no-write-fetch-head",
    "--update-shallow",
    "--no-recurse-submodules",
];

/// Git's words for a connection that broke after it was made, which another try may cure.
const BROKEN_CONNECTION: [&str; 8] = [
    "early EOF",
    "RPC failed",
    "unexpected disconnect",
    "hung up unexpectedly",
    "Connection reset",
    "Empty reply",
    "transfer closed",
    "returned error: 5",
];

/// The words of a server that wants to be asked less often.
const THROTTLED: [&str; 3] = ["temporarily limiting", "rate limit", "returned error: 429"];
/// Git's words when the server asks for a login. GitHub does that to throttle, and also for a repository that does not
/// exist.
const LOGIN_WANTED: [&str; 2] = ["could not read Username", "returned error: 401"];
/// The words by which a server clearly says that it lacks a ref or a commit.
const NOT_THERE: [&str; 3] = ["couldn't find remote ref", "not our ref", "unadvertised"];

impl super::Repository<'_> {
    /// The address to fetch from, which may be a mirror.
    pub(super) fn address(&self) -> &Location {
        self.cx.config.mirrors.for_repo(&self.repo)
    }

    /// Fetches a ref, and returns whether the server has it. Any failure but a clear "not found" is an error.
    pub(super) fn fetch_if_there(&self, refspec: &str) -> Result<bool> {
        match self.fetch(&[refspec]) {
            Ok(()) => Ok(true),
            Err(error) if complains_of(&error, &NOT_THERE) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Fetches commits and folders. A server that cannot leave the files out sends them too.
    pub(super) fn fetch(&self, refspecs: &[&str]) -> Result<()> {
        self.fetch_with(&[], &[WITHOUT_FILES], refspecs)
    }

    /// `settings` are git's own, and `flags` those of its fetch.
    pub(super) fn fetch_with(
        &self,
        settings: &[&str],
        flags: &[&str],
        wanted: &[&str],
    ) -> Result<()> {
        for failures in 0..self.cx.config.download.retries {
            let (reason, seconds) = match self.fetch_once(settings, flags, wanted) {
                Err(error) if self.is_throttled(&error) => {
                    ("the server is limiting downloads", 2 << failures.min(5))
                }
                Err(error) if is_broken_connection(&error) => ("the connection broke", 1),
                outcome => return outcome,
            };
            self.cx
                .progress
                .note(format!("{reason}, so git tries again in {seconds} s"));
            std::thread::sleep(Duration::from_secs(seconds));
        }
        self.fetch_once(settings, flags, wanted)
    }

    fn is_throttled(&self, error: &Error) -> bool {
        let is_known_to_exist =
            SourceRequest::is_upstream(self.address()) || has_packs(&self.git.dir);
        complains_of(error, &THROTTLED) || (is_known_to_exist && complains_of(error, &LOGIN_WANTED))
    }

    fn fetch_once(&self, settings: &[&str], flags: &[&str], wanted: &[&str]) -> Result<()> {
        let Context { http, progress, .. } = self.cx;
        let from = self.address();
        if http.offline && from.as_path().is_none() {
            return Err(FetchError::Offline(from.clone()).into());
        }
        let reservation = self.reserve()?;
        let step = progress.start(Step::Fetch, from.to_string());
        let mut child = command(&self.cx.host.exe, &self.git, from, settings)
            .args(flags)
            .args(["--", REMOTE])
            .args(wanted)
            .stdin(reservation.share()?)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut timeout = http.stall_timeout();
        if console::user_attended_stderr() {
            timeout = timeout.max(TIME_TO_TYPE);
        }
        let complaints = follow(&mut child, timeout, &step);
        if !child.wait()?.success() {
            return Err(SourceError::Fetch {
                repo: from.clone(),
                reason: complaints.join("\n"),
            }
            .into());
        }
        self.pack();
        Ok(())
    }
}

fn complains_of(error: &Error, signs: &[&str]) -> bool {
    match error.downcast() {
        Some(SourceError::Fetch { reason, .. }) => signs.iter().any(|sign| reason.contains(sign)),
        _ => false,
    }
}

fn is_broken_connection(error: &Error) -> bool {
    // A server also hangs up when it refuses what was asked.
    let is_refusal = complains_of(error, &NOT_THERE) || complains_of(error, &["returned error: 4"]);
    !is_refusal && complains_of(error, &BROKEN_CONNECTION)
}

fn command(exe: &Path, git: &Git, from: &Location, settings: &[&str]) -> Command {
    let mut command = tether::in_the_foreground(exe, tether::ROLE);
    command.arg(&git.program);
    for name in REDIRECTING_VARIABLES {
        command.env_remove(name);
    }
    command.env("GIT_DIR", &git.dir).env("LC_ALL", "C");
    // Without this, a fetch from a shallow clone would start a fetch of each missing parent in turn, without end.
    command.env("GIT_NO_LAZY_FETCH", "1");
    // The address may hold a password, so it is never written to the repository's configuration.
    let address = format!("remote.{REMOTE}.url={}", from.reveal());
    let filter = format!("remote.{REMOTE}.partialCloneFilter=blob:none");
    for setting in SETTINGS
        .iter()
        .chain(&[PARTIAL, &address, &filter])
        .chain(settings)
    {
        command.args(["-c", setting]);
    }
    command.arg("fetch").args(FLAGS);
    command
}

/// Shows git's progress until it ends, and gives the lines in which it complained. A git that falls silent is killed.
fn follow(git: &mut Child, timeout: Duration, step: &Running<'_>) -> Vec<String> {
    let (sender, chunks) = mpsc::channel();
    if let Some(stderr) = git.stderr.take() {
        let mut output = BufReader::new(stderr).split(b'\r').map_while(Result::ok);
        std::thread::spawn(move || output.try_for_each(|chunk| sender.send(chunk)));
    }
    let mut complaints = Vec::new();
    loop {
        let chunk = match chunks.recv_timeout(timeout) {
            Ok(chunk) => chunk,
            Err(RecvTimeoutError::Disconnected) => return complaints,
            Err(RecvTimeoutError::Timeout) => {
                family::kill(Pid::from_child(git));
                return vec![format!("the server was silent for {} s", timeout.as_secs())];
            }
        };
        for line in String::from_utf8_lossy(&chunk).lines() {
            if let Some((done, total)) = objects_received(line) {
                step.advance(done, Some(total));
            } else if is_complaint(line) {
                complaints.push(redact(line).into_owned());
            }
        }
    }
}

fn is_complaint(line: &str) -> bool {
    let starts = ["fatal", "error", "ssh"];
    starts.iter().any(|start| line.starts_with(start))
        || THROTTLED.iter().any(|sign| line.contains(sign))
}

/// Reads `Receiving objects:  40% (2/5)`.
fn objects_received(line: &str) -> Option<(u64, u64)> {
    let progress = line.strip_prefix("Receiving objects:")?;
    let counts = progress.split(['(', ')']).nth(1)?;
    let (done, total) = counts.split_once('/')?;
    Some((done.parse().ok()?, total.parse().ok()?))
}
