//! The command of a timer, flag by flag. It is read through clap, so `schedule` passes on any flag of `nightly` without
//! a list of its own.

use std::path::Path;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::night_flags::UnattendedFlags;
use super::nightly;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::host::Host;
use crate::base::types::text::quote_sh;
use crate::base::types::{Invalid, shown_line};

/// A timer's defaults. It waits for the network itself, since a user's timer cannot wait for network-online.target. It
/// takes a new ROCm only weekly, since that is a large download and a full compile.
const DEFAULTS: [(&str, &str); 2] = [("wait_for_network", "600"), ("rocm_every", "7")];
/// Setting one of these two flags clears the other.
const RIVALS: [&str; 2] = ["model", "no_model"];
pub const RECIPES: &str = "recipes";

/// What was typed for `schedule`.
pub struct TimerFlags(ArgMatches);

/// The arguments of `rocbake nightly`, in the order in which that command declares them.
#[derive(Clone, PartialEq)]
pub struct TimerWords(Vec<Setting>);

#[derive(Clone, PartialEq)]
struct Setting {
    flag: Arg,
    /// Empty if the flag is not given.
    values: Vec<String>,
}

fn nightly_command() -> Command {
    nightly::Args::augment_args(Command::new("nightly").no_binary_name(true))
}

/// Parses a timer's arguments. This can fail, since an installed timer may have been edited by hand.
fn matches_of(words: &[String]) -> Result<ArgMatches, Invalid> {
    nightly_command().try_get_matches_from(words).map_err(|_| {
        Invalid::new(
            "rocbake-nightly.service",
            "as rocbake wrote it; to start afresh, run: rocbake schedule --remove",
        )
    })
}

fn typed(matches: &ArgMatches, id: &str) -> Vec<String> {
    match matches.try_get_raw(id) {
        Ok(Some(values)) if matches.value_source(id) == Some(ValueSource::CommandLine) => values
            .map(|value| value.to_string_lossy().into_owned())
            .collect(),
        _ => Vec::new(),
    }
}

impl TimerWords {
    pub fn parse(words: &[String]) -> Result<Self> {
        let matches = matches_of(words)?;
        let mut settings = Vec::new();
        for flag in nightly_command().get_arguments() {
            let id = flag.get_id().as_str();
            let mut values = typed(&matches, id);
            if values.is_empty() {
                values.extend(
                    DEFAULTS
                        .iter()
                        .filter(|(name, _)| *name == id)
                        .map(|(_, value)| (*value).to_owned()),
                );
            }
            settings.push(Setting {
                flag: flag.clone(),
                values,
            });
        }
        Ok(Self(settings))
    }

    pub fn set(&mut self, id: &str, values: Vec<String>) {
        for setting in &mut self.0 {
            if setting.id() == id {
                setting.values.clone_from(&values);
            } else if RIVALS.contains(&id) && RIVALS.contains(&setting.id()) {
                setting.values.clear();
            }
        }
    }

    pub fn words(&self) -> Vec<String> {
        let mut settings = self.0.clone();
        settings.sort_by_key(|setting| setting.flag.is_last_set());
        settings.iter().flat_map(Setting::words).collect()
    }

    pub fn to_args(&self) -> Result<nightly::Args> {
        let args = nightly::Args::from_arg_matches(&matches_of(&self.words())?);
        Ok(args.map_err(std::io::Error::other)?)
    }

    /// Each setting's name and its value as it may be shown, if it is given.
    pub fn shown(&self) -> impl Iterator<Item = (String, Option<String>)> {
        self.0
            .iter()
            .map(|setting| (setting.name(), setting.shown()))
    }

    /// The settings that differ from the `old` ones, each with its old value and its new one.
    pub fn changes_from(
        &self,
        old: &Self,
    ) -> impl Iterator<Item = (String, Option<String>, Option<String>)> {
        let differing = old
            .0
            .iter()
            .zip(&self.0)
            .filter(|(old, new)| old.values != new.values);
        differing.map(|(old, new)| (new.name(), old.shown(), new.shown()))
    }

    /// These settings with each shell line cut to its first word, since the rest may hold a secret.
    pub fn without_secrets(mut self) -> Self {
        for setting in self
            .0
            .iter_mut()
            .filter(|setting| setting.is_a_shell_line())
        {
            setting.values = Vec::from_iter(setting.shown());
        }
        self
    }
}

impl Setting {
    fn id(&self) -> &str {
        self.flag.get_id().as_str()
    }

    fn is_a_shell_line(&self) -> bool {
        matches!(self.id(), "command" | "on_failure")
    }

    fn name(&self) -> String {
        match self.flag.get_long() {
            Some(name) => format!("--{name}"),
            None if self.flag.is_last_set() => "model's flags".to_owned(),
            None => "upgrades".to_owned(),
        }
    }

    fn shown(&self) -> Option<String> {
        let first = self.values.first()?;
        if self.is_a_shell_line() {
            let (_, line) = first.split_once("; ").unwrap_or(("", first));
            return Some(shown_line(line));
        }
        Some(if self.flag.get_action().takes_values() {
            self.values.join(" ")
        } else {
            "yes".to_owned()
        })
    }

    fn words(&self) -> Vec<String> {
        let name = self.name();
        let each = |value: &String| match self.flag.get_long() {
            None => vec![value.clone()],
            Some(_) if !self.flag.get_action().takes_values() => vec![name.clone()],
            Some(_) if self.is_a_shell_line() => vec![format!("{name}={value}")],
            Some(_) => vec![name.clone(), value.clone()],
        };
        let mut words: Vec<_> = self.values.iter().flat_map(each).collect();
        if self.flag.is_last_set() && !words.is_empty() {
            words.insert(0, "--".to_owned());
        }
        words
    }
}

impl TimerFlags {
    /// Changes only what was typed, in words that mean the same from any folder.
    pub fn apply_to(&self, words: &mut TimerWords, host: &Host) -> Result<()> {
        let declared = UnattendedFlags::augment_args(Command::new("nightly"));
        for id in declared
            .get_arguments()
            .map(|flag| flag.get_id().as_str())
            .chain(["jobs"])
        {
            let values = typed(&self.0, id);
            if !values.is_empty() {
                words.set(id, anchored(host, id, values)?);
            }
        }
        Ok(())
    }
}

fn anchored(host: &Host, id: &str, typed: Vec<String>) -> Result<Vec<String>> {
    let first = &typed[0];
    Ok(match id {
        "model" => vec![host.anchor_model(&host.cwd, first.parse()?).to_string()],
        "publish" => vec![
            host.anchor(&host.cwd, Path::new(first))
                .display()
                .to_string(),
        ],
        // A shell line must run in the folder where it was typed, and a timer has no folder of its own.
        "command" | "on_failure" => vec![format!(
            "cd {}; {first}",
            quote_sh(&host.cwd.to_string_lossy())
        )],
        // Leave out the secrets. The gates need no key, and a command line is visible to other users.
        "args" => ServerArgs::parse(&typed)
            .without_secrets()
            .anchored(&host.cwd)
            .words(),
        _ => typed,
    })
}

impl Args for TimerFlags {
    fn augment_args(command: Command) -> Command {
        let command = UnattendedFlags::augment_args(command);
        DEFAULTS.iter().fold(command, |command, (id, value)| {
            command.mut_arg(id, |flag| flag.default_value(value))
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TimerFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.clone_from(matches);
        Ok(())
    }
}
