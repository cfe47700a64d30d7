//! `rocbake nightly`, and its history.

use console::style;

use super::check::{print_gates, print_speed};
use super::night_flags::{Retry, UnattendedFlags};
use super::recipe_args::RecipeFlags;
use super::{App, Exit, print};
use crate::actions::nightly::Nightly;
use crate::actions::schedule::Installed;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::types::text::join;
use crate::build::pipeline::Refresh;
use crate::diagnose::TRY_TROUBLESHOOT;
use crate::history::{GateRecord, Night, NightOutcome, RecordedStatus, nights};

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
    pub recipes: Vec<String>,
    /// Show the past nights as a table
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    retry: Retry,
    #[command(flatten)]
    night: UnattendedFlags,
    #[command(flatten)]
    flags: RecipeFlags,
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
            .nightly(cx)
            .run(cx, &self.recipes, |recipe| self.flags.load(cx, recipe))?;
        report(app, &nights)
    }

    /// Records a failed night for an error that came before any night could begin.
    pub fn record_failure(&self, app: &App, error: &Error) -> Result<()> {
        if !self.history {
            let recipe = self.recipes.first().map(String::as_str);
            self.nightly(&app.cx)
                .record_failure(&app.cx, recipe, error)?;
        }
        Ok(())
    }

    pub fn nightly(&self, cx: &Context) -> Nightly {
        let mut nightly = self.night.to_nightly(cx);
        nightly.retries = self.retry.retry;
        if self.flags.locked {
            nightly.refresh = Refresh::default();
        }
        let words =
            Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
        if Installed::read(cx).is_some_and(|timer| timer.implies_no_model(&words)) {
            nightly.does_without_a_model = true;
        }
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
        app.report(&nights, || match &nights[..] {
            [] => out!("No nightly has run yet. `rocbake schedule` sets one up."),
            _ if app.verbose => print_history_in_full(&nights),
            _ => print_history(&nights),
        })
    }
}

pub fn report(app: &App, nights: &[Night]) -> Result<Exit> {
    app.report(&nights, || {
        for night in nights {
            print_night(night);
            print_next_step(night);
        }
    })?;
    let all_good = nights.iter().all(|night| night.outcome.is_good());
    Ok(Exit::of(all_good))
}

pub fn print_night(night: &Night) {
    let mut heading = coloured_heading(night);
    if let Some(id) = &night.id
        && night.outcome != NightOutcome::Unchanged
    {
        heading += &format!("; the new build is {id}");
    }
    say!("{heading}");
    let remarks = night.remarks();
    if !remarks.is_empty() {
        out!("{}", print::labelled(" ", &remarks));
    }
    print_changes(&night.changes);
    let went_well = night.outcome == NightOutcome::Promoted;
    let mut gates = night.gates.clone();
    gates.retain(|gate| !went_well || gate.status != RecordedStatus::Skipped);
    print_gates(&once_each(&gates));
    if went_well && !gates.iter().any(GateRecord::has_checked_output) {
        out!("No output of a model was checked.");
    }
    print_speed(night.speed);
    if night.downtime > 0.0 {
        out!(
            "The server was away for {}.",
            print::duration(night.downtime)
        );
    }
}

/// A gate runs once for each model. This gives each gate its worst status, with the details of that status.
fn once_each(gates: &[GateRecord]) -> Vec<GateRecord> {
    let mut merged: Vec<GateRecord> = Vec::new();
    for gate in gates {
        match merged.iter_mut().find(|known| known.name == gate.name) {
            None => merged.push(gate.clone()),
            Some(known) if gate.status > known.status => *known = gate.clone(),
            Some(known) if gate.status == known.status && !known.detail.contains(&gate.detail) => {
                known.detail += &format!("\n{}", gate.detail);
            }
            Some(_) => {}
        }
    }
    merged
}

pub fn print_next_step(night: &Night) {
    // If the server did not start, the detail already has this advice, with the build to try.
    if night.outcome == NightOutcome::Held && !night.detail.contains(TRY_TROUBLESHOOT) {
        out!("{TRY_TROUBLESHOOT}");
    }
}

pub fn print_changes(changes: &[String]) {
    for change in changes {
        out!("{}", print::labelled(" ", change));
    }
}

fn print_history(nights: &[Night]) {
    let heading = [
        "NIGHT", "VARIANT", "OUTCOME", "BUILD", "READS", "WRITES", "FAILED",
    ];
    print::table(&heading, nights.iter().map(row));
    out!("Speeds are in tokens a second. With -v, each night is told in words.");
}

fn row(night: &Night) -> [String; 7] {
    let figure = |speed: Option<f64>| speed.map(|speed| format!("{speed:.1}")).unwrap_or_default();
    let failed = night
        .gates
        .iter()
        .filter(|gate| gate.status == RecordedStatus::Failed);
    [
        night.time.strftime("%F").to_string(),
        night.variant.clone(),
        night.outcome.word().to_owned(),
        night
            .id
            .as_ref()
            .map(|id| format!("{id:.8}"))
            .unwrap_or_default(),
        figure(night.speed.and_then(|speed| speed.prompt)),
        figure(night.speed.and_then(|speed| speed.generation)),
        join(failed.map(|gate| gate.name), ", "),
    ]
}

fn print_history_in_full(nights: &[Night]) {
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
