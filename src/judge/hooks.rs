//! The user's own commands around a check and after a night.

use std::time::Duration;

use super::pending_hooks::PendingHook;
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::process::{Failure, Job};
use crate::base::types::{Check, ShellLine};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("`{name}` failed: {reason}")]
#[diagnostic(help("correct it under [check] in the recipe"))]
pub struct HookError {
    name: &'static str,
    reason: Failure,
}

impl Problem for HookError {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub struct Hooks {
    variant: String,
    time_limit: Duration,
    before_check: Option<ShellLine>,
    after_check: Option<ShellLine>,
    pub on_promote: Option<ShellLine>,
    pub on_failure: Option<ShellLine>,
}

impl Hooks {
    pub fn of(check: &Check, variant: &str) -> Self {
        Self {
            variant: variant.to_owned(),
            time_limit: check.time_limit(),
            before_check: check.before_check.clone(),
            after_check: check.after_check.clone(),
            on_promote: check.on_promote.clone(),
            on_failure: check.on_failure.clone(),
        }
    }

    /// Runs `work` between `before_check` and `after_check`.
    /// `after_check` always runs: at once after Ctrl-C, and in the next rocbake after a kill.
    pub(super) fn around<T>(&self, cx: &Context, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let after = self.after_check.as_ref();
        let pending = after
            .map(|line| PendingHook::record(cx, &self.variant, line))
            .transpose()?;
        let prepared = self.run(cx, "before_check", self.before_check.as_ref(), &[]);
        let result = prepared.and_then(|()| work());
        self.notify(cx, "after_check", after, &[]);
        drop(pending);
        result
    }

    /// Runs a hook, and only warns if it fails.
    pub fn notify(
        &self,
        cx: &Context,
        name: &'static str,
        line: Option<&ShellLine>,
        variables: &[(&str, &str)],
    ) {
        if let Err(error) = self.run(cx, name, line, variables) {
            cx.progress.warn(error.to_string());
        }
    }

    fn run(
        &self,
        cx: &Context,
        name: &'static str,
        line: Option<&ShellLine>,
        variables: &[(&str, &str)],
    ) -> Result<()> {
        let Some(line) = line else {
            return Ok(());
        };
        let job = Job::shell(&cx.host.exe, line, self.time_limit, |command| {
            command.envs(variables.iter().copied());
            command.env("ROCBAKE_VARIANT", &self.variant);
        });
        let finished = job.hook().run()?;
        finished
            .success()
            .map_err(|reason| HookError { name, reason }.into())
    }
}
