//! Starts cmake, and follows its log.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::cmake_child;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::process::tether::{self, Tethered};
use crate::base::store::Reservation;
use crate::base::types::text::counted;
use crate::base::types::{Event, Running, Step};
use crate::build::pipeline::plan::Invocation;

/// Configures and compiles, and says whether that worked.
pub fn cmake(
    cx: &Context,
    work: &Path,
    invocation: &Invocation,
    jobs: usize,
    reservation: &Reservation,
    log: &Path,
) -> Result<bool> {
    // The output goes to a file and not a pipe. Were rocbake killed, a broken pipe would end ninja before it could end
    // its compilers.
    let output = fs_err::File::create(log)?.into_file();
    let mut command = tether::command(&cx.host.exe, cmake_child::ROLE);
    command.arg(work).args(
        invocation
            .defines
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    );
    command
        .current_dir(work)
        .env_clear()
        .envs(&invocation.env)
        .env("NUM_JOBS", jobs.to_string());
    command
        .stdin(reservation.share()?)
        .stdout(output.try_clone()?)
        .stderr(output);
    let mut child = Tethered::spawn(&mut command)?;

    let mut log = BufReader::new(fs_err::File::open(log)?);
    let mut line = Vec::new();
    let mut follower = Follower {
        cx,
        jobs,
        step: Some(cx.progress.start(Step::Configure, "with cmake")),
        compiles: false,
    };
    loop {
        let status = child.poll()?;
        while log.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            follower.read(String::from_utf8_lossy(&line).trim_end());
            line.clear();
        }
        if let Some(status) = status {
            return Ok(status.success());
        }
    }
}

struct Follower<'a> {
    cx: &'a Context,
    jobs: usize,
    step: Option<Running<'a>>,
    compiles: bool,
}

impl Follower<'_> {
    fn read(&mut self, line: &str) {
        let progress = &self.cx.progress;
        progress.send(Event::Output(line));
        if !self.compiles && line.starts_with("-- Build files have been written") {
            self.compiles = true;
            // The step before must end first, or the two would show side by side.
            self.step = None;
            let jobs = counted(self.jobs, "job");
            self.step = Some(progress.start(Step::Compile, format!("with {jobs}")));
        } else if let Some(step) = &self.step
            && let Some((done, total)) = ninja_count(line)
        {
            step.advance(done, Some(total));
        }
    }
}

fn ninja_count(line: &str) -> Option<(u64, u64)> {
    let (done, total) = line.strip_prefix('[')?.split_once(']')?.0.split_once('/')?;
    Some((done.parse().ok()?, total.parse().ok()?))
}
