//! Lets a shell line of the user's judge the build.

use super::Judge;
use super::halt::{Halt, Judgement};
use crate::process::Job;

/// This exit code means the same to `git bisect run`.
const CANNOT_TELL: i32 = 125;

pub fn run(judge: &Judge<'_>) -> Judgement {
    let check = &judge.settings.check;
    let Some(line) = &check.command else {
        return Err(Halt::cannot_run("no command is set"));
    };
    let job = Job::shell(&judge.cx.host.exe, line, judge.limit, |command| {
        judge.runtime.apply(command)
    });
    let finished = job
        .args(judge.model_args())
        .env("ROCBAKE_BUILD", &judge.build.path)
        .env("ROCBAKE_MODEL", check.model.clone().unwrap_or_default())
        .run()?;
    if finished.code() == Some(CANNOT_TELL) {
        let reason = format!("the command could not tell (exit code {CANNOT_TELL})");
        return Err(Halt::CannotRun(reason));
    }
    judge.require_success("the command", &finished)?;
    Ok("exit code 0".into())
}
