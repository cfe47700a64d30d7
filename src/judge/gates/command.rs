//! Lets a shell line of the user's judge the build.

use super::GateRunner;
use super::error::{GateError, GateOutcome};
use crate::base::process::Job;

/// This exit code means the same to `git bisect run`.
const CANNOT_TELL: i32 = 125;

pub fn run(gates: &GateRunner<'_>) -> GateOutcome {
    let check = &gates.setup.check;
    let Some(line) = &check.command else {
        return Err(GateError::cannot_run("no command is set"));
    };
    let workload = &gates.setup.workload;
    let job = Job::shell(&gates.cx.host.exe, line, gates.limit, |command| {
        gates.runtime.apply(command)
    });
    let finished = job
        .args(workload.args.clone().anchored(&workload.folder).words())
        .env("ROCBAKE_BUILD", &gates.build.path)
        .env("ROCBAKE_MODEL", workload.model.clone().unwrap_or_default())
        .run()?;
    if finished.code() == Some(CANNOT_TELL) {
        let reason = format!("the command could not tell (exit code {CANNOT_TELL})");
        return Err(GateError::CannotRun(reason));
    }
    gates.require_success("the command", &finished)?;
    Ok("exit code 0".into())
}
