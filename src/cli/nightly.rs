//! `rocbake nightly`, and its history.

use std::path::PathBuf;
use std::time::Duration;

use console::style;

use super::check::{GateFlags, print_gates};
use super::recipe_args::{Only, RecipeFlags, refresh};
use super::switch::Restart;
use super::{App, Exit, print};
use crate::actions::gc::Sweep;
use crate::actions::nightly::Nightly;
use crate::actions::schedule;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::types::ShellLine;
use crate::build::pipeline::Refresh;
use crate::deploy::Policy;
use crate::history::{Night, NightOutcome, nights};

/// Upgrade with nobody watching, as the timer does
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake nightly --model my.gguf
  rocbake nightly strix-halo strix-halo+rocwmma
  rocbake nightly --history")]
pub struct Args {
    /// Recipe files, built-in recipes or variants [default: ./rocbake.toml, else the variant in use, else auto]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<String>,
    /// Show the past nights
    #[arg(long)]
    history: bool,
    /// Leave the ROCm alone until it was chosen this many days ago, unless a new llama.cpp fails on it
    #[arg(long, value_name = "DAYS", default_value_t = 0)]
    rocm_every: u16,
    /// If the network is down, go on trying for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait_for_network: u32,
    /// Run this shell line when a night does not go well
    #[arg(long, value_name = "LINE")]
    on_failure: Option<String>,
    #[command(flatten)]
    night: NightFlags,
    #[command(flatten)]
    flags: RecipeFlags,
}

/// The flags that `nightly` and `upgrade` share.
#[derive(clap::Args)]
pub struct NightFlags {
    /// Update only this one
    #[arg(long)]
    only: Option<Only>,
    /// Try versions again that were found bad, or rolled back from
    #[arg(long)]
    retry: bool,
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

impl NightFlags {
    pub fn to_nightly(&self, host: &Host) -> Nightly {
        Nightly {
            flags: self.gates.to_check(host),
            refresh: refresh(self.only),
            rocm_every: 0,
            retries: self.retry,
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

impl Args {
    pub fn run(self, app: &mut App) -> Result<Exit> {
        if self.history {
            self.show_history(app)?;
            return Ok(Exit::Done);
        }
        self.flags.resources.apply(&mut app.cx);
        let cx = &app.cx;
        let nights = self
            .nightly(&cx.host)
            .run(cx, &self.recipes, |recipe| self.flags.load(cx, recipe))?;
        report(app, &nights)
    }

    /// Makes a night of an error that came before any could begin.
    pub fn record_failure(&self, app: &App, error: &Error) -> Result<()> {
        if !self.history {
            let recipe = self.recipes.first().map(String::as_str);
            self.nightly(&app.cx.host)
                .record_failure(&app.cx, recipe, error)?;
        }
        Ok(())
    }

    fn nightly(&self, host: &Host) -> Nightly {
        let mut nightly = self.night.to_nightly(host);
        nightly.timeout = Duration::from_secs(self.wait_for_network.into());
        nightly.rocm_every = self.rocm_every;
        nightly.flags.on_failure = self.on_failure.as_ref().map(ShellLine::new);
        nightly.is_unattended = true;
        // Nobody is there to decide that an answer may be cut.
        if nightly.policy == Policy::Restart {
            nightly.policy = Policy::RestartIfIdle;
        }
        if self.flags.locked {
            nightly.refresh = Refresh::default();
        }
        let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        nightly.does_without_a_model |= schedule::is_of_format_1(&Vec::from_iter(words));
        nightly
    }

    fn show_history(&self, app: &App) -> Result<()> {
        let mut variants = Vec::new();
        for recipe in &self.recipes {
            match self.flags.load(&app.cx, Some(recipe)) {
                Ok(variant) => variants.push(variant.name.to_string()),
                // The nights of a broken recipe are recorded under what was typed.
                Err(_) => variants.push(recipe.clone()),
            }
        }
        let nights = nights::read(&app.cx.store, &variants);
        app.report(&nights, || print_history(&nights))
    }
}

pub fn report(app: &App, nights: &[Night]) -> Result<Exit> {
    app.report(&nights, || {
        for night in nights {
            print_night(night);
        }
    })?;
    let all_good = nights.iter().all(|night| night.outcome.is_good());
    Ok(Exit::of(all_good))
}

pub fn print_night(night: &Night) {
    let mut heading = coloured_heading(night);
    if let Some(id) = night
        .id
        .as_ref()
        .filter(|_| night.outcome != NightOutcome::Unchanged)
    {
        heading += &format!("; the new build is {id}");
    }
    out!("{heading}\n{}", print::labelled(" ", &night.detail));
    print_changes(&night.changes);
    print_gates(&night.gates);
    if night.downtime > 0.0 {
        out!(
            "The server was away for {}.",
            print::duration(night.downtime)
        );
    }
}

pub fn print_changes(changes: &[String]) {
    for change in changes {
        out!("{}", print::labelled(" ", change));
    }
}

fn print_history(nights: &[Night]) {
    if nights.is_empty() {
        out!("No nightly has run yet. `rocbake schedule` sets one up.");
        return;
    }
    for night in nights {
        let time = night.time.strftime("%F %R UTC");
        out!("{time}  {}", coloured_heading(night));
        out!("{}", print::labelled(" ", night.summary()));
        print_changes(&night.changes);
        for skipped in night.also_skipped() {
            let line = format!("skipped the newer {}", skipped.versions);
            out!("{}", print::labelled(" ", &line));
        }
    }
}

pub fn heading(night: &Night) -> String {
    let name = &night.variant;
    match night.outcome {
        NightOutcome::Unchanged => format!("Nothing to upgrade for {name}"),
        NightOutcome::Promoted => format!("Upgraded {name}"),
        NightOutcome::Held => format!("Kept the old build of {name}"),
        NightOutcome::Deferred => format!("Put off the upgrade of {name}"),
        NightOutcome::Failed => format!("Could not upgrade {name}"),
    }
}

fn coloured_heading(night: &Night) -> String {
    let heading = style(heading(night)).bold();
    if night.outcome.is_good() {
        heading.green().to_string()
    } else {
        heading.red().to_string()
    }
}
