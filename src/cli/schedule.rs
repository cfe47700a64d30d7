//! `rocbake schedule`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::civil::Time;
use serde::Serialize;

use super::recipe_args::RecipeFlags;
use super::service::print_changes;
use super::timer_words::{RECIPES, TimerFlags, TimerWords};
use super::{App, print};
use crate::actions::nightly::or_default;
use crate::actions::publish;
use crate::actions::schedule::{self, Installed, Schedule, ScheduledVariant, TimerState};
use crate::actions::service::ServiceChange;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::text::counted;
use crate::base::types::{Invalid, RecipeRef, redact};
use crate::deploy::systemd::{self, Unit};

const DEFAULT_TIME: Time = Time::constant(3, 0, 0, 0);

/// Upgrade every night, by a timer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake schedule --model my.gguf
  rocbake schedule strix-halo strix-halo+rocwmma --at 04:30 --no-model --print
  rocbake schedule --at 05:00    Change the time, and keep the rest
  rocbake schedule --show
  rocbake schedule --remove")]
pub struct Args {
    /// Recipe files, built-in recipes or variants [default: current, which is whatever is in use that night]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<String>,
    /// The local time [default: 03:00]
    #[arg(long, value_name = "HH:MM", value_parser = time_of_day)]
    at: Option<Time>,
    /// Print the units, and install nothing
    #[arg(long)]
    print: bool,
    /// Print a line for crontab, and install nothing
    #[arg(long)]
    cron: bool,
    /// Say what the installed timer does
    #[arg(long, conflicts_with_all = ["print", "cron", "remove"])]
    show: bool,
    /// Remove the timer, and forget its settings
    #[arg(long, conflicts_with_all = ["print", "cron"])]
    remove: bool,
    #[command(flatten)]
    night: TimerFlags,
    #[command(flatten)]
    flags: RecipeFlags,
}

fn time_of_day(text: &str) -> Result<Time, Invalid> {
    Time::strptime("%H:%M", text).map_err(|_| Invalid::new(text, "a time such as 03:00"))
}

#[derive(Serialize)]
struct PreviewJson<'a> {
    units: BTreeMap<&'a str, Cow<'a, str>>,
    cron: Option<String>,
}

#[derive(Serialize)]
pub struct TimerJson<'a> {
    installed: bool,
    next: Option<&'a str>,
    needs_lingering: bool,
}

impl<'a> TimerJson<'a> {
    pub fn new(timer: &'a TimerState) -> Self {
        Self {
            installed: timer.units.is_some(),
            next: timer.next_run.as_ref().ok().and_then(Option::as_deref),
            needs_lingering: timer.needs_lingering,
        }
    }
}

#[derive(Serialize)]
struct ChangedJson<'a> {
    #[serde(flatten)]
    timer: TimerJson<'a>,
    changed: bool,
    changes: &'a [ServiceChange],
}

#[derive(Serialize)]
struct RemovedJson {
    installed: bool,
    changed: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let cx = &app.cx;
        if self.remove {
            return remove(app);
        }
        if self.show {
            return show(app);
        }
        self.refuse_what_stops_a_night()?;
        // A line for crontab takes no settings from the installed timer.
        let installed = if self.cron { None } else { Installed::read(cx) };
        let old = TimerWords::parse(&installed.as_ref().map(Installed::words).unwrap_or_default())?;
        let words = self.changed(cx, old.clone())?;
        let old_time = installed.as_ref().and_then(|timer| timer.at);
        let at = self.at.or(old_time).unwrap_or(DEFAULT_TIME);
        if self.cron {
            return preview_cron(app, &Schedule::new(cx, at, words.words(), None));
        }
        if self.print {
            return preview(
                app,
                &Schedule::new(cx, at, words.without_secrets().words(), installed.as_ref()),
            );
        }

        if let Some(folder) = &words.to_args()?.nightly(cx).publishes_in {
            let key = publish::key_for(cx, folder)?;
            cx.progress
                .note(super::publish::how_to_follow(folder, &key.public));
        }
        let has_changed =
            Schedule::new(cx, at, words.words(), installed.as_ref()).install(&cx.host)?;
        systemd::see_to_lingering(cx);
        let mut changes = Vec::new();
        if installed.is_some() {
            changes.extend(
                words
                    .changes_from(&old)
                    .map(|(what, old, new)| ServiceChange { what, old, new }),
            );
        }
        if let Some(old) = old_time.filter(|old| *old != at) {
            let [old, new] = [old, at].map(|time| Some(time.strftime("%R").to_string()));
            changes.push(ServiceChange {
                what: "--at".into(),
                old,
                new,
            });
        }
        let timer = TimerState::of(&cx.host);
        let json = ChangedJson {
            timer: TimerJson::new(&timer),
            changed: has_changed,
            changes: &changes,
        };
        app.report(&json, || {
            if !has_changed {
                out!("Nothing needed to change.");
            }
            print_changes(&changes);
            describe(cx, at, &words, &timer);
        })
    }

    fn refuse_what_stops_a_night(&self) -> Result<(), Invalid> {
        let reason = "for a timer, whose work is to look for new versions; leave it out";
        if self.flags.locked {
            return Err(Invalid::new("--locked", reason));
        }
        if self.flags.resources.network.offline {
            return Err(Invalid::new("--offline", reason));
        }
        Ok(())
    }

    /// Applies the typed flags and recipes to the timer's `words`. Every other setting stays as it is.
    fn changed(&self, cx: &Context, mut words: TimerWords) -> Result<TimerWords> {
        self.night.apply_to(&mut words, &cx.host)?;
        let old = words.to_args()?;
        let names_variants = !self.recipes.is_empty() || self.flags.change_the_variant(&cx.host)?;
        let keeps_its_variants = !old.recipes.is_empty() && !names_variants;
        let mut names = Vec::new();
        for recipe in or_default(if keeps_its_variants {
            &old.recipes
        } else {
            &self.recipes
        }) {
            let scheduled = self.variant(cx, recipe)?;
            schedule::require_a_model(cx, &old.nightly(cx), &scheduled.variant)?;
            names.push(scheduled.word(cx)?);
        }
        if !keeps_its_variants {
            words.set(RECIPES, names);
        }
        Ok(words)
    }

    fn variant(&self, cx: &Context, recipe: Option<&str>) -> Result<ScheduledVariant> {
        let means_current = recipe.is_none_or(|typed| typed == "current");
        if !means_current || self.flags.change_the_variant(&cx.host)? {
            return Ok(ScheduledVariant {
                variant: self.flags.load(cx, recipe)?,
                follows_current: false,
            });
        }
        let variant = self.flags.load(cx, Some("current"))?;
        // Before the first build `current` may mean ./rocbake.toml, which a night would not find from its own folder.
        let is_builtin = matches!(variant.selection.recipe, RecipeRef::Builtin(_));
        Ok(ScheduledVariant {
            follows_current: is_builtin || cx.store.state()?.current.is_some(),
            variant,
        })
    }
}

fn preview(app: &App, schedule: &Schedule) -> Result<()> {
    let units = schedule.units(&app.cx.host);
    app.report(&PreviewJson::new(&units, schedule.cron_line().ok()), || {
        print_units(&units)
    })
}

fn preview_cron(app: &App, schedule: &Schedule) -> Result<()> {
    let line = schedule.cron_line()?;
    for name in schedule.secret_variables() {
        app.cx.progress.warn(format!(
            "{name} holds a password, so it is left out; set it at the top of your crontab"
        ));
    }
    let units = schedule.units(&app.cx.host);
    app.report(&PreviewJson::new(&units, Some(line.clone())), || {
        out!("{line}")
    })
}

impl<'a> PreviewJson<'a> {
    fn new(units: &'a [Unit], cron: Option<String>) -> Self {
        let units = units.iter().map(|unit| (&*unit.name, redact(&unit.text)));
        Self {
            units: units.collect(),
            cron,
        }
    }
}

fn show(app: &App) -> Result<()> {
    let cx = &app.cx;
    let timer = TimerState::of(&cx.host);
    let Some(installed) = Installed::read(cx) else {
        return app.report(&TimerJson::new(&timer), || {
            out!("No timer is installed. `rocbake schedule` installs one.")
        });
    };
    if timer.needs_lingering {
        cx.progress.warn(systemd::HOW_TO_LINGER);
    }
    let words = TimerWords::parse(&installed.words())?;
    app.report(&TimerJson::new(&timer), || {
        describe(cx, installed.at.unwrap_or(DEFAULT_TIME), &words, &timer);
        out!("Its units are in {}", app.short(&systemd::folder(&cx.host)));
    })
}

fn describe(cx: &Context, at: Time, words: &TimerWords, timer: &TimerState) {
    let mut facts = vec![(
        "keeps".to_owned(),
        format!(
            "{} to roll back to",
            counted(schedule::builds_to_keep(cx), "earlier build")
        ),
    )];
    for (name, value) in words.shown() {
        let Some(value) = value else {
            continue;
        };
        let (name, value) = match name.as_str() {
            "upgrades" => {
                let what = if value == "current" {
                    "the build in use"
                } else {
                    &value
                };
                say!(
                    "Every night at {}, rocbake upgrades {what}.",
                    at.strftime("%R")
                );
                continue;
            }
            "--keep" | "--wait-for-network" => continue,
            "--rocm-every" => (
                "new ROCm",
                format!("every {value} days; `--rocm-every 1` takes each new one"),
            ),
            "--model" => ("checks with", value),
            "--no-model" => (
                "checks with",
                "no model, so wrong output goes unseen".to_owned(),
            ),
            "--on-failure" => ("on failure", format!("runs `{value}`")),
            "--publish" => ("publishes in", value),
            flag => (flag, value),
        };
        facts.push((name.to_owned(), value));
    }
    print::facts(
        facts
            .iter()
            .map(|(name, value)| (name.as_str(), value.clone())),
    );
    if let Ok(Some(next)) = &timer.next_run {
        out!("The next run is {next}");
    }
    out!("`rocbake nightly --history` shows how the nights went.");
}

fn remove(app: &App) -> Result<()> {
    let is_anothers = !schedule::is_installed_for(&app.cx) && schedule::is_installed(&app.cx.host);
    let was_installed = !is_anothers && schedule::uninstall(&app.cx.host)?;
    app.report(
        &RemovedJson {
            installed: false,
            changed: was_installed,
        },
        || {
            if was_installed {
                out!("Removed the timer.");
            } else {
                out!("No timer is installed.");
            }
        },
    )
}

fn print_units(units: &[Unit]) {
    for unit in units {
        out!("# {}\n{}", unit.name, redact(&unit.text));
        if let Some(script) = &unit.script {
            out!("# {}.sh\n{}", unit.name, redact(script));
        }
    }
}
