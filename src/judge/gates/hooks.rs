//! The user's own commands around a check and after a night.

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

/// What became of work that depends on a hook.
pub enum Hooked<T> {
    Done(T),
    /// The hook failed, so the work was not begun.
    Prevented(HookError),
}

impl<T> Hooked<T> {
    /// Makes an error of a hook that failed.
    pub fn done(self) -> Result<T> {
        match self {
            Self::Done(product) => Ok(product),
            Self::Prevented(error) => Err(error.into()),
        }
    }
}

pub struct Hooks<'a> {
    pub cx: &'a Context,
    pub check: &'a Check,
    pub variant: &'a str,
}

impl Hooks<'_> {
    /// Runs `work` between `before_check` and `after_check`. The latter runs whatever happens: at once after Ctrl-C,
    /// and with the next rocbake after a kill.
    pub fn around<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Hooked<T>> {
        let before = self.check.before_check.as_ref();
        let after = self.check.after_check.as_ref();
        let mut pending = None;
        if let Some(line) = after {
            pending = Some(PendingHook::record(self.cx, self.variant, line)?);
        }
        let result = match self.run("before_check", before, &[]) {
            Ok(Hooked::Done(())) => work().map(Hooked::Done),
            Ok(Hooked::Prevented(error)) => Ok(Hooked::Prevented(error)),
            Err(error) => Err(error),
        };
        self.notify("after_check", after, &[]);
        drop(pending);
        result
    }

    /// Runs a hook whose failure changes nothing that has been decided.
    pub fn notify(&self, name: &'static str, line: Option<&ShellLine>, variables: &[(&str, &str)]) {
        if let Err(error) = self.run(name, line, variables).and_then(Hooked::done) {
            self.cx.progress.warn(error.to_string());
        }
    }

    fn run(
        &self,
        name: &'static str,
        line: Option<&ShellLine>,
        variables: &[(&str, &str)],
    ) -> Result<Hooked<()>> {
        let Some(line) = line else {
            return Ok(Hooked::Done(()));
        };
        let job = Job::shell(
            &self.cx.host.exe,
            line,
            self.check.time_limit(),
            |command| {
                command.envs(variables.iter().copied());
                command.env("ROCBAKE_VARIANT", self.variant);
            },
        );
        let finished = job.hook().run()?;
        Ok(match finished.success() {
            Ok(()) => Hooked::Done(()),
            Err(reason) => Hooked::Prevented(HookError { name, reason }),
        })
    }
}
