//! The user's own commands around a check and after a night.

use std::process::Command;

use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::measure::time_limit;
use crate::model::{Check, Name};
use crate::process::{Job, tether};

pub const SHELL: &str = "/bin/sh";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("`{name}` failed: {reason}")]
#[diagnostic(help("correct it under [check] in the recipe"))]
pub struct HookError {
    name: &'static str,
    reason: String,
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
    pub variant: &'a Name,
}

impl Hooks<'_> {
    /// Runs `work` between `before_check` and `after_check`. The latter runs whatever happens,
    /// Ctrl-C included.
    pub fn around<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Hooked<T>> {
        let before = self.check.before_check.as_deref();
        let after = self.check.after_check.as_deref();
        tether::on_interrupt(after.map(|line| self.command(line)));
        let result = match self.run("before_check", before, &[]) {
            Ok(Hooked::Done(())) => work().map(Hooked::Done),
            Ok(Hooked::Prevented(error)) => Ok(Hooked::Prevented(error)),
            Err(error) => Err(error),
        };
        tether::on_interrupt(None);
        self.notify("after_check", after, &[]);
        result
    }

    /// Runs a hook whose failure changes nothing that has been decided.
    pub fn notify(&self, name: &'static str, line: Option<&str>, variables: &[(&str, &str)]) {
        if let Err(error) = self.run(name, line, variables).and_then(Hooked::done) {
            self.cx.progress.warn(error.to_string());
        }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(SHELL);
        command.args(["-c", line]);
        command.env("ROCBAKE_VARIANT", &**self.variant);
        command
    }

    fn run(
        &self,
        name: &'static str,
        line: Option<&str>,
        variables: &[(&str, &str)],
    ) -> Result<Hooked<()>> {
        let Some(line) = line else {
            return Ok(Hooked::Done(()));
        };
        let limit = time_limit(self.check);
        let job = Job::new(&self.cx.host.exe, SHELL.as_ref(), limit, |command| {
            command.envs(variables.iter().copied());
            command.env("ROCBAKE_VARIANT", &**self.variant);
        });
        let finished = job.args(["-c", line]).hook().run()?;
        Ok(match finished.success() {
            Ok(()) => Hooked::Done(()),
            Err(reason) => Hooked::Prevented(HookError { name, reason }),
        })
    }
}
