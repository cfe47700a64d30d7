//! The user's own commands around a check and after a night.

use std::process::Command;

use super::{CheckError, time_limit};
use crate::context::Context;
use crate::error::Result;
use crate::model::{Check, Name};
use crate::process::Job;
use crate::process::tether;

pub const SHELL: &str = "/bin/sh";

pub struct Hooks<'a> {
    pub cx: &'a Context,
    pub check: &'a Check,
    pub variant: &'a Name,
}

impl Hooks<'_> {
    /// Runs `work` between `before_check` and `after_check`. The latter runs whatever happens, Ctrl-C included.
    pub fn around<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        tether::on_interrupt(self.check.after_check.as_ref().map(|line| {
            let mut command = Command::new(SHELL);
            command
                .args(["-c", line])
                .env("ROCBAKE_VARIANT", &**self.variant);
            command
        }));
        let result = self
            .run("before_check", &self.check.before_check, &[])
            .and_then(|()| work());
        tether::on_interrupt(None);
        self.notify("after_check", &self.check.after_check, &[]);
        result
    }

    /// For a command whose failure changes nothing that has been decided.
    pub fn notify(&self, name: &'static str, line: &Option<String>, variables: &[(&str, &str)]) {
        self.run(name, line, variables)
            .unwrap_or_else(|error| self.cx.progress.warn(error.to_string()));
    }

    fn run(
        &self,
        name: &'static str,
        line: &Option<String>,
        variables: &[(&str, &str)],
    ) -> Result<()> {
        let Some(line) = line else { return Ok(()) };
        let job = Job::new(
            &self.cx.host.exe,
            SHELL.as_ref(),
            time_limit(self.check),
            |command| {
                command
                    .envs(variables.iter().copied())
                    .env("ROCBAKE_VARIANT", &**self.variant);
            },
        );
        Ok(job
            .args(["-c", line])
            .hook()
            .run()?
            .success()
            .map_err(|reason| CheckError::Hook { name, reason })?)
    }
}
