//! Runs `git fetch`. It is the one place where the user's git configuration applies, for proxies and credentials.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use super::SourceError;
use super::git::Git;
use crate::context::Context;
use crate::error::Result;
use crate::fetch::FetchError;
use crate::model::{Location, Running, Step, redact};

/// These would make git write somewhere other than the store's repository.
const REDIRECTING_VARIABLES: [&str; 6] = [
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];
const SETTINGS: [&str; 3] = [
    "core.hooksPath=/dev/null",
    "http.lowSpeedLimit=100",
    "http.lowSpeedTime=120",
];
const FLAGS: [&str; 7] = [
    "--progress",
    "--prune",
    "--no-tags",
    "--no-auto-gc",
    "--no-write-fetch-head",
    "--update-shallow",
    "--no-recurse-submodules",
];

impl super::Repository<'_> {
    pub(super) fn fetch(&self, refspecs: &[&str]) -> Result<()> {
        let Context {
            config,
            http,
            progress,
            ..
        } = self.cx;
        let from = config.mirrors.for_repo(&self.repo);
        if http.offline && from.as_path().is_none() {
            return Err(FetchError::Offline(from.clone()).into());
        }
        let reservation = self.reserve()?;
        let step = progress.start(Step::Fetch, from.to_string());
        let mut child = command(&self.git, from, refspecs)
            .stdin(reservation.share()?)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let complaints = match child.stderr.take() {
            Some(stderr) => follow(stderr, &step)?,
            None => Vec::new(),
        };
        if !child.wait()?.success() {
            return Err(SourceError::Fetch {
                repo: from.clone(),
                reason: complaints.join("\n"),
            }
            .into());
        }
        Ok(())
    }
}

fn command(git: &Git, from: &Location, refspecs: &[&str]) -> Command {
    let mut command = Command::new(&git.program);
    for name in REDIRECTING_VARIABLES {
        command.env_remove(name);
    }
    command.env("GIT_DIR", &git.dir).env("LC_ALL", "C");
    for setting in SETTINGS {
        command.args(["-c", setting]);
    }
    command.arg("fetch").args(FLAGS);
    command.args(["--", from.reveal()]).args(refspecs);
    command
}

/// Shows git's progress until it ends, and gives the lines in which it complained.
fn follow(stderr: impl Read, step: &Running<'_>) -> io::Result<Vec<String>> {
    let mut complaints = Vec::new();
    for chunk in BufReader::new(stderr).split(b'\r') {
        for line in String::from_utf8_lossy(&chunk?).lines() {
            if let Some((done, total)) = objects_received(line) {
                step.advance(done, Some(total));
            } else if is_complaint(line) {
                complaints.push(redact(line).into_owned());
            }
        }
    }
    Ok(complaints)
}

fn is_complaint(line: &str) -> bool {
    ["fatal", "error", "ssh"]
        .iter()
        .any(|start| line.starts_with(start))
}

/// Reads `Receiving objects:  40% (2/5)`.
fn objects_received(line: &str) -> Option<(u64, u64)> {
    let progress = line.strip_prefix("Receiving objects:")?;
    let counts = progress.split(['(', ')']).nth(1)?;
    let (done, total) = counts.split_once('/')?;
    Some((done.parse().ok()?, total.parse().ok()?))
}
