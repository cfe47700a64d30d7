//! How a variant is run and checked. None of it changes what is built.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ModelChoice;
use super::text::quote_sh;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub env: BTreeMap<String, String>,
    pub check: Check,
}

impl Settings {
    /// These values, and those of `base` where these have none.
    pub fn over(mut self, base: &Self) -> Self {
        for (name, value) in &base.env {
            self.env
                .entry(name.clone())
                .or_insert_with(|| value.clone());
        }
        self.check = self.check.over(base.check.clone());
        self
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Starts,
    Device,
    Ops,
    Answers,
    Perplexity,
    Speed,
    Command,
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A command or a hook of the user's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ShellLine {
    pub text: String,
    /// The folder of the file that holds it. A line from the command line has none.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

impl ShellLine {
    pub const SHELL: &str = "/bin/sh";

    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            folder: None,
        }
    }

    /// The script for the shell. If the line's folder is gone, it exits with 126, like a command that cannot be
    /// started.
    pub fn script(&self) -> String {
        match &self.folder {
            Some(folder) => format!(
                "cd {} || exit 126\n{}",
                quote_sh(&folder.to_string_lossy()),
                self.text
            ),
            None => self.text.clone(),
        }
    }
}

macro_rules! layered {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }

        impl $name {
            /// These values, and those of `base` where these have none.
            pub fn over(self, base: Self) -> Self {
                Self { $($field: self.$field.or(base.$field),)* }
            }
        }
    };
}

layered! {
    /// The `[check]` table. docs/reference/check.md gives each key's meaning and default.
    Check {
        model: ModelChoice,
        args: Vec<String>,
        gates: Vec<Gate>,
        require: Vec<Gate>,
        timeout: NonZeroU32,
        ops: Vec<String>,
        text: PathBuf,
        perplexity_tolerance: f64,
        depths: Vec<u32>,
        server: bool,
        rounds: NonZeroU32,
        speed_threshold: f64,
        command: ShellLine,
        before_check: ShellLine,
        after_check: ShellLine,
        on_promote: ShellLine,
        on_failure: ShellLine,
    }
}

impl Check {
    pub const SHELL_LINES: [&str; 5] = [
        "command",
        "before_check",
        "after_check",
        "on_promote",
        "on_failure",
    ];

    /// How long one program may run.
    pub fn time_limit(&self) -> Duration {
        const DEFAULT_SECONDS: u32 = 1200;
        let seconds = self.timeout.map_or(DEFAULT_SECONDS, NonZeroU32::get);
        Duration::from_secs(seconds.into())
    }

    /// Hooks have no bearing on a verdict.
    pub fn without_hooks(&self) -> Self {
        Self {
            before_check: None,
            after_check: None,
            on_promote: None,
            on_failure: None,
            ..self.clone()
        }
    }

    pub fn shell_lines(&mut self) -> impl Iterator<Item = &mut ShellLine> {
        let lines = [
            &mut self.command,
            &mut self.before_check,
            &mut self.after_check,
            &mut self.on_promote,
            &mut self.on_failure,
        ];
        lines.into_iter().flatten()
    }
}
