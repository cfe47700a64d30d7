//! `rocbake schedule`.

use std::collections::BTreeMap;

use jiff::civil::Time;
use serde::Serialize;

use super::App;
use super::night_flags::TimerFlags;
use super::recipe_args::RecipeFlags;
use crate::actions::nightly::or_default;
use crate::actions::schedule::{self, NightlyCommand, Schedule, ScheduledVariant, TimerState};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{Invalid, RecipeRef, redact_flags};
use crate::deploy::systemd::{self, Unit};

/// Upgrade every night, by a timer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake schedule --model my.gguf
  rocbake schedule strix-halo strix-halo+rocwmma --at 04:30 --no-model --print
  rocbake schedule --show
  rocbake schedule --remove")]
pub struct Args {
    /// Recipe files, built-in recipes or variants [default: current, which is whatever is in use that night]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<String>,
    /// The local time
    #[arg(long, value_name = "HH:MM", default_value = "03:00", value_parser = time_of_day)]
    at: Time,
    /// Print the units, and install nothing
    #[arg(long)]
    print: bool,
    /// Print a line for crontab, and install nothing
    #[arg(long)]
    cron: bool,
    /// Show the installed timer
    #[arg(long, conflicts_with_all = ["print", "cron", "remove"])]
    show: bool,
    /// Remove the timer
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
    units: BTreeMap<&'a str, &'a str>,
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
struct RemovedJson {
    installed: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        if self.remove {
            return remove(app);
        }
        if self.show {
            return self.report_state(app);
        }
        let schedule = self.schedule(&app.cx)?;
        let nightly = self.night.to_nightly(&app.cx.host);
        if nightly.rocm_every > 1 && nightly.refresh.rocm {
            app.cx.progress.note(format!(
                "ROCm is updated every {} days; `--rocm-every 1` takes each new one",
                nightly.rocm_every
            ));
        }
        if self.cron || self.print {
            return self.preview(app, &schedule);
        }
        let host = &app.cx.host;
        if let Some(folder) = &nightly.publishes_in {
            let key = crate::actions::publish::key_for(&app.cx, folder)?;
            app.cx
                .progress
                .note(super::publish::how_to_follow(folder, &key.public));
        }
        schedule.install(host)?;
        systemd::see_to_lingering(&app.cx);
        if !app.json {
            let named = self
                .recipes
                .iter()
                .filter(|recipe| *recipe != "current")
                .count()
                > 0;
            let what = if named {
                self.recipes.join(" and ")
            } else {
                "the build in use".into()
            };
            say!(
                "Every night at {}, rocbake upgrades {what}.",
                self.at.strftime("%R")
            );
        }
        self.report_state(app)
    }

    fn schedule(&self, cx: &Context) -> Result<Schedule> {
        let host = &cx.host;
        for (flag, is_given) in [
            ("--locked", self.flags.locked),
            ("--offline", self.flags.resources.network.offline),
        ] {
            if is_given {
                return Err(Invalid::new(
                    flag,
                    "for a timer, whose work is to look for new versions; leave it out",
                )
                .into());
            }
        }
        let mut variants = Vec::new();
        for recipe in or_default(&self.recipes) {
            variants.push(self.variant(cx, recipe)?);
        }
        let mut flags = Vec::new();
        if let Some(jobs) = self.flags.resources.jobs {
            flags.extend(["--jobs".to_owned(), jobs.to_string()]);
        }
        flags.extend(self.night.words(host));
        let command = NightlyCommand {
            variants: &variants,
            nightly: self.night.to_nightly(host),
            flags,
        };
        Schedule::new(cx, self.at, &command)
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

    fn preview(&self, app: &App, schedule: &Schedule) -> Result<()> {
        let units = schedule.units(&app.cx.host);
        let cron = match schedule.cron_line() {
            Err(invalid) if self.cron => return Err(invalid.into()),
            line => line.ok(),
        };
        let json = PreviewJson {
            units: units
                .iter()
                .map(|unit| (&*unit.name, &*unit.text))
                .collect(),
            cron,
        };
        app.report(&json, || match &json.cron {
            Some(line) if self.cron => out!("{line}"),
            _ => print_units(&units),
        })
    }

    fn report_state(&self, app: &App) -> Result<()> {
        let host = &app.cx.host;
        let timer = TimerState::of(host);
        if self.show && timer.units.is_some() && timer.needs_lingering {
            app.cx.progress.warn(
                "the timer runs only while you are logged in; \
                 to change that, run: loginctl enable-linger",
            );
        }
        app.report(&TimerJson::new(&timer), || {
            let Some(units) = &timer.units else {
                out!("No timer is installed. `rocbake schedule` installs one.");
                return;
            };
            if self.show {
                print_units(units);
                out!("The timer is in {}", app.short(&systemd::folder(host)));
            }
            if let Ok(Some(next)) = &timer.next_run {
                out!("The next run is {next}");
            }
            out!("`rocbake nightly --history` shows how the nights went.");
        })
    }
}

fn remove(app: &App) -> Result<()> {
    let was_installed = schedule::uninstall(&app.cx.host)?;
    app.report(&RemovedJson { installed: false }, || {
        if was_installed {
            out!("Removed the timer.");
        } else {
            out!("No timer is installed.");
        }
    })
}

fn print_units(units: &[Unit]) {
    for unit in units {
        out!("# {}\n{}", unit.name, redact_flags(&unit.text));
        if let Some(script) = &unit.script {
            out!("# {}.sh\n{script}", unit.name);
        }
    }
}
