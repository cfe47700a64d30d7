//! A night's options. `upgrade`, `nightly` and `schedule` all take them from here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::check::GateFlags;
use super::recipe_args::{Only, refresh};
use super::switch::Restart;
use crate::actions::gc::Sweep;
use crate::actions::nightly::Nightly;
use crate::base::flags::ServerArgs;
use crate::base::host::Host;
use crate::base::types::ShellLine;
use crate::base::types::text::quote_sh;
use crate::deploy::Policy;

#[derive(Args)]
pub struct NightFlags {
    /// Update only this one
    #[arg(long)]
    only: Option<Only>,
    /// Do without a model, although wrong output and lost speed then go unseen
    #[arg(long, conflicts_with = "model")]
    no_model: bool,
    /// Keep N earlier builds to roll back to
    #[arg(long, value_name = "N", default_value_t = Sweep::DEFAULT_KEEP)]
    keep: usize,
    /// Publish each build that passes in this folder
    #[arg(long, value_name = "FOLDER")]
    publish: Option<PathBuf>,
    #[command(flatten)]
    restart: Restart,
    #[command(flatten)]
    gates: GateFlags,
}

/// A timer does not take this, since it would try a bad version again every night.
#[derive(Args)]
pub struct Retry {
    /// Try versions again that were found bad, or rolled back from
    #[arg(long)]
    pub retry: bool,
}

#[derive(Args)]
pub struct UnattendedFlags {
    /// If the network is down, go on trying for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait_for_network: u32,
    /// Leave the ROCm alone until it was chosen this many days ago, unless a new llama.cpp fails on it
    #[arg(long, value_name = "DAYS", default_value_t = 0)]
    rocm_every: u16,
    /// Run this shell line when a night does not go well [default: the recipe's, else a notification]
    #[arg(long, value_name = "LINE")]
    on_failure: Option<String>,
    #[command(flatten)]
    night: NightFlags,
}

impl NightFlags {
    pub fn to_nightly(&self, host: &Host) -> Nightly {
        Nightly {
            flags: self.gates.to_check(host),
            refresh: refresh(self.only),
            rocm_every: 0,
            retries: false,
            keep: self.keep,
            timeout: Duration::ZERO,
            policy: self.restart.policy(),
            does_without_a_model: self.no_model,
            is_unattended: false,
            publishes_in: self
                .publish
                .as_ref()
                .map(|path| host.anchor(&host.cwd, path)),
        }
    }
}

impl UnattendedFlags {
    pub fn to_nightly(&self, host: &Host) -> Nightly {
        let mut nightly = self.night.to_nightly(host);
        nightly.timeout = Duration::from_secs(self.wait_for_network.into());
        nightly.rocm_every = self.rocm_every;
        nightly.flags.on_failure = self.on_failure.as_ref().map(ShellLine::new);
        nightly.is_unattended = true;
        // Nobody is there to decide that an answer may be cut.
        if nightly.policy == Policy::Restart {
            nightly.policy = Policy::RestartIfIdle;
        }
        nightly
    }
}

/// The same flags together with their words, so that a timer repeats any of them without naming it.
pub struct TimerFlags {
    flags: UnattendedFlags,
    matches: ArgMatches,
}

impl TimerFlags {
    pub fn to_nightly(&self, host: &Host) -> Nightly {
        self.flags.to_nightly(host)
    }

    /// The flags that differ from `nightly`'s defaults, in words that mean the same from any folder.
    pub fn words(&self, host: &Host) -> Vec<String> {
        let mut declared = UnattendedFlags::augment_args(Command::new("nightly"));
        declared.build();
        let mut words = Vec::new();
        for flag in declared.get_arguments() {
            let given = self
                .matches
                .try_get_raw(flag.get_id().as_str())
                .ok()
                .flatten();
            let values = Vec::from_iter(given.into_iter().flatten());
            if values == flag.get_default_values() {
                continue;
            }
            let values = Vec::from_iter(
                values
                    .iter()
                    .map(|value| value.to_string_lossy().into_owned()),
            );
            match flag.get_long() {
                Some(name) if !flag.get_action().takes_values() => words.push(format!("--{name}")),
                Some(name) => words.extend(
                    values
                        .iter()
                        .flat_map(|value| self.spell(host, name, value)),
                ),
                None => words.extend(server_flags(host, &values)),
            }
        }
        words
    }

    fn spell(&self, host: &Host, name: &str, typed: &str) -> Vec<String> {
        let value = match name {
            "model" => match self.to_nightly(host).flags.model {
                Some(model) => model.to_string(),
                None => typed.to_owned(),
            },
            "publish" => host
                .anchor(&host.cwd, Path::new(typed))
                .display()
                .to_string(),
            // A line runs where it was typed, and a timer has no folder of its own.
            "command" | "on-failure" => {
                let folder = quote_sh(&host.cwd.to_string_lossy());
                return vec![format!("--{name}=cd {folder}; {typed}")];
            }
            _ => typed.to_owned(),
        };
        vec![format!("--{name}"), value]
    }
}

/// The gates need no key, and a command line is no place for one.
fn server_flags(host: &Host, typed: &[String]) -> Vec<String> {
    let mut words = ServerArgs::parse(typed)
        .without_secrets()
        .anchored(&host.cwd)
        .words();
    if !words.is_empty() {
        words.insert(0, "--".to_owned());
    }
    words
}

impl Args for TimerFlags {
    fn augment_args(command: Command) -> Command {
        UnattendedFlags::augment_args(command)
            // A user's timer cannot wait for network-online.target, which belongs to the system's systemd.
            .mut_arg("wait_for_network", |flag| flag.default_value("600"))
            // A new ROCm is a large download and a full compile.
            .mut_arg("rocm_every", |flag| flag.default_value("7"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TimerFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            flags: UnattendedFlags::from_arg_matches(matches)?,
            matches: matches.clone(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
