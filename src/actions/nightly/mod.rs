//! `nightly`: gives each variant its night, records it, and then removes what is no longer needed.

mod available;
mod new_drivers;
mod promotion;
mod upgrade_run;
mod versions;

use std::path::PathBuf;
use std::time::Duration;

pub use available::AvailableUpgrade;

use super::announce::{self, Announcer};
use super::gc::{Sweep, is_for_lack_of_room, with_room};
use super::publish::{self, Cpus};
use crate::base::context::Context;
use crate::base::error::{Blame, Error, Problem, Result};
use crate::base::store::{remove, write_atomically};
use crate::base::types::{Check, Pins};
use crate::build::pipeline::{Built, Refresh};
use crate::build::recipe::Variant;
use crate::deploy::Policy;
use crate::history::bans::Bans;
use crate::history::{Night, NightOutcome, nights};
use crate::judge::choice::Choice;
use crate::judge::{Hooks, WITH_A_MODEL};
use crate::server::models::ModelError;
use upgrade_run::UpgradeRun;

/// A night that is killed cannot record that itself, so the next night records this error.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the night before was cut short, by a shutdown or for lack of memory")]
#[diagnostic(help("if that happens again, compile with fewer `jobs` in config.toml"))]
struct CutShort;

impl Problem for CutShort {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub struct Nightly {
    /// The keys of `[check]` that the command line sets. A model that is gone is no error here,
    /// since the night must still reach its history and its hooks.
    pub flags: Check,
    pub refresh: Refresh,
    /// How many days old a ROCm pin must be before a newer one is looked for.
    pub rocm_every: u16,
    /// Whether to try versions that were found bad before.
    pub retries: bool,
    /// How many earlier builds to keep.
    pub keep: usize,
    /// How long to wait for the network.
    pub timeout: Duration,
    pub policy: Policy,
    /// Whether the user has said that the gates are to do without a model.
    pub does_without_a_model: bool,
    /// Whether nobody reads what this run prints.
    pub is_unattended: bool,
    /// The folder that each promoted build is published in.
    pub publishes_in: Option<PathBuf>,
}

/// The recipes that were named, or else the default one.
pub fn or_default(recipes: &[String]) -> Vec<Option<&str>> {
    if recipes.is_empty() {
        return vec![None];
    }
    recipes.iter().map(|recipe| Some(recipe.as_str())).collect()
}

impl Nightly {
    /// Each recipe is loaded only when its turn comes, so that it sees what earlier nights did.
    pub fn run(
        &self,
        cx: &Context,
        recipes: &[String],
        load: impl Fn(Option<&str>) -> Result<Variant>,
    ) -> Result<Vec<Night>> {
        let path = cx.store.nights_path();
        let _reservation = cx
            .store
            .reserve(&path, "running a nightly", &*cx.progress)?;
        let note = cx.store.night_under_way_path();
        if self.is_unattended {
            if note.exists() {
                self.record_failure(cx, recipes.first().map(String::as_str), &CutShort.into())?;
            }
            // Ignore a failure to write the note. On a full disk the night fails later, and records that failure.
            let _ = write_atomically(&note, "");
        }
        let nights = self.run_each(cx, recipes, load);
        if self.is_unattended {
            remove(&note)?;
        }
        nights
    }

    fn run_each(
        &self,
        cx: &Context,
        recipes: &[String],
        load: impl Fn(Option<&str>) -> Result<Variant>,
    ) -> Result<Vec<Night>> {
        let mut nights = Vec::new();
        for recipe in or_default(recipes) {
            let error = match load(recipe).and_then(|variant| self.night_of(cx, &variant)) {
                Ok(night) => {
                    nights.push(night);
                    continue;
                }
                Err(error) => error,
            };
            if self.is_unattended || recipes.len() > 1 {
                nights.push(self.record_failure(cx, recipe, &error)?);
            }
            // With several recipes, go on to the next, so that one broken recipe does not stop the others.
            if recipes.len() <= 1 {
                return Err(error);
            }
        }
        let has = |outcome| nights.iter().any(|night| night.outcome == outcome);
        if has(NightOutcome::Promoted) {
            sweep(cx, self.keep);
        } else if has(NightOutcome::Held)
            || has(NightOutcome::Deferred)
            || has(NightOutcome::Failed)
        {
            sweep(cx, Sweep::KEEP_ALL);
        }
        Ok(nights)
    }

    fn night_of(&self, cx: &Context, variant: &Variant) -> Result<Night> {
        let choice = self.choose(cx, variant)?;
        self.require_a_model(&choice, variant)?;
        let run = UpgradeRun {
            cx,
            variant,
            nightly: self,
            bans: Bans::new(cx, variant, &choice.check, &choice.workload),
            model: choice.workload.model.as_deref(),
        };
        let night = run.run();
        self.make_known(cx, &choice.check, &night)?;
        self.publish(cx, variant, &night)?;
        Ok(night)
    }

    /// Publishes the variant's newest good build. This happens every night, even with no new build, so that followers
    /// see that the publisher is still active.
    fn publish(&self, cx: &Context, variant: &Variant, night: &Night) -> Result<()> {
        let state = cx.store.state()?;
        let (Some(folder), Some(known)) = (&self.publishes_in, state.variants.get(&variant.name))
        else {
            return Ok(());
        };
        let mut ids = known.history.iter().rev().map(|entry| &entry.id);
        let Some(id) = ids.find(|id| nights::night_that_held(&cx.store, id).is_none()) else {
            return Ok(());
        };
        let build = cx.store.require_build(id, &variant.name)?;
        let published = publish::publish(cx, folder, &build, Cpus::AsBefore, None)?;
        if night.outcome.is_good() || published.added > 0 {
            cx.progress.note(format!(
                "{} is published in {}",
                published.id,
                folder.display()
            ));
        }
        Ok(())
    }

    /// Records a night that could not begin, and tells the user of it with the hooks of the last build.
    pub fn record_failure(
        &self,
        cx: &Context,
        recipe: Option<&str>,
        error: &Error,
    ) -> Result<Night> {
        let (name, check) = match announce::last_known(cx, recipe) {
            Some((name, check)) => (name.to_string(), check),
            None => (recipe.unwrap_or("current").to_owned(), Check::default()),
        };
        let night = Night::failed(&name, error);
        let check = self
            .flags
            .clone()
            .over(check)
            .over(cx.config.settings.check.clone());
        self.make_known(cx, &check, &night)?;
        Ok(night)
    }

    /// Records the night and announces it. The user is told even if the disk is too full for the record.
    fn make_known(&self, cx: &Context, check: &Check, night: &Night) -> Result<()> {
        let recorded = nights::append(&cx.store, night);
        let announcer = Announcer {
            cx,
            hooks: Hooks::of(check, &night.variant),
            is_unattended: self.is_unattended,
        };
        announcer.announce(night);
        recorded
    }

    pub fn choose(&self, cx: &Context, variant: &Variant) -> Result<Choice> {
        Choice::for_variant(cx, &variant.name, &variant.settings, self.flags.clone())
    }

    /// Refuses a night without a model, since it would promote any build. The exceptions are `--no-model`, and a user
    /// who has chosen a command or gates that need no model.
    pub fn require_a_model(&self, choice: &Choice, variant: &Variant) -> Result<(), ModelError> {
        let named = choice.check.gates.as_deref();
        let names_a_gate_with_a_model = named
            .unwrap_or_default()
            .iter()
            .any(|gate| WITH_A_MODEL.contains(gate));
        let has_its_own_way =
            (choice.check.command.is_some() || named.is_some()) && !names_a_gate_with_a_model;
        if choice.workload.has_a_model() || has_its_own_way || self.does_without_a_model {
            return Ok(());
        }
        let what = format!(
            "to catch wrong output and lost speed, an upgrade of {}",
            variant.name
        );
        Err(ModelError::none_set(
            what,
            "; or add --no-model to do without",
        ))
    }

    /// What to look up anew, for a variant that has these pins.
    fn refresh_for(&self, cx: &Context, pinned: Option<&Pins>) -> Refresh {
        let rocm = pinned.and_then(|pins| pins.toolchain.as_ref());
        let age = rocm.map(|pin| (cx.host.today - pin.resolved).get_days());
        let is_young = age.is_some_and(|days| (0..self.rocm_every.into()).contains(&days));
        Refresh {
            rocm: self.refresh.rocm && !is_young,
            ..self.refresh
        }
    }
}

/// Runs `obtain`. If the disk is too full, removes what earlier nights left and tries again. Every build that
/// `rollback` could reach stays.
fn with_room_made(cx: &Context, obtain: impl Fn() -> Result<Built>) -> Result<Built> {
    match obtain() {
        Err(error) if is_for_lack_of_room(&error) => {
            sweep(cx, Sweep::KEEP_ALL);
            with_room(cx, obtain)
        }
        outcome => outcome,
    }
}

/// Removes old builds. Tonight's builds are leased, so a build that was held stays for `compare` and `bisect`.
fn sweep(cx: &Context, keep: usize) {
    let sweep = Sweep {
        keep,
        dry_run: false,
    };
    if let Err(error) = sweep.run(cx) {
        cx.progress
            .warn(format!("old builds could not be removed: {error}"));
    }
}
