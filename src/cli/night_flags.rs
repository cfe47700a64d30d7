//! A night's options. `upgrade`, `nightly` and `schedule` all take them from here.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::check::GateFlags;
use super::recipe_args::{Only, refresh};
use super::switch::Restart;
use crate::actions::nightly::Nightly;
use crate::actions::schedule;
use crate::base::context::Context;
use crate::base::types::ShellLine;
use crate::deploy::Policy;

#[derive(Args)]
pub struct NightFlags {
    /// Update only this one
    #[arg(long)]
    only: Option<Only>,
    /// Do without a model, although wrong output and lost speed then go unseen
    #[arg(long, conflicts_with = "model")]
    no_model: bool,
    /// Keep N earlier builds to roll back to [default: the timer's, else 2]
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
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
    pub fn to_nightly(&self, cx: &Context) -> Nightly {
        let host = &cx.host;
        Nightly {
            flags: self.gates.to_check(host),
            refresh: refresh(self.only),
            rocm_every: 0,
            retries: false,
            keep: self.keep.unwrap_or_else(|| schedule::builds_to_keep(cx)),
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
    pub fn to_nightly(&self, cx: &Context) -> Nightly {
        let mut nightly = self.night.to_nightly(cx);
        nightly.timeout = Duration::from_secs(self.wait_for_network.into());
        nightly.rocm_every = self.rocm_every;
        nightly.flags.on_failure = self.on_failure.as_ref().map(ShellLine::new);
        nightly.is_unattended = true;
        // Restart only an idle server, since nobody is there to agree to cutting off an answer.
        if nightly.policy == Policy::Restart {
            nightly.policy = Policy::RestartIfIdle;
        }
        nightly
    }
}
