use std::path::PathBuf;

use clap::ValueEnum;
use jiff::civil::Time;
use serde_json::json;

use super::App;
use super::nightly::or_default;
use super::recipe_args::{Only, RecipeFlags};
use crate::actions::schedule::{self, Schedule};
use crate::context::Context;
use crate::error::Result;
use crate::gates::CheckError;
use crate::model::{Invalid, RecipeRef};
use crate::recipe::Variant;

/// Run `rocbake nightly` every night, with a systemd user timer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake schedule --model my.gguf
  rocbake schedule strix-halo strix-halo+rocwmma --at 04:30 --no-model --print
  rocbake schedule --show
  rocbake schedule --remove")]
pub struct Args {
    /// Recipe files, built-in recipes or variants [default: ./rocbake.toml, else auto]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<String>,
    /// The local time
    #[arg(long, value_name = "HH:MM", default_value = "03:00", value_parser = time_of_day)]
    at: Time,
    /// The GGUF file to check with, where the recipe names none
    #[arg(short, long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Do without a model, although wrong output and lost speed then go unseen
    #[arg(long, conflicts_with = "model")]
    no_model: bool,
    /// Update only this one
    #[arg(long)]
    only: Option<Only>,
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
    /// Arguments that the model needs
    #[arg(last = true, value_name = "MODEL ARGS")]
    args: Vec<String>,
    #[command(flatten)]
    flags: RecipeFlags,
}

fn time_of_day(text: &str) -> Result<Time, Invalid> {
    Time::strptime("%H:%M", text).map_err(|_| Invalid::new(text, "a time such as 03:00"))
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let host = &app.cx.host;
        if self.remove {
            let was_there = schedule::installed(host).is_some();
            schedule::uninstall(host)?;
            return app.report(&json!({ "installed": false }), || {
                out!(
                    "{}",
                    if was_there {
                        "Removed the timer."
                    } else {
                        "No timer is installed."
                    }
                )
            });
        }
        if !self.show {
            let schedule = self.schedule(&app.cx)?;
            let document = json!({ "units": std::collections::BTreeMap::from(schedule.units()), "cron": schedule.cron_line() });
            match (self.cron, self.print) {
                (true, _) => return app.report(&document, || out!("{}", schedule.cron_line())),
                (_, true) => return app.report(&document, || print_units(&schedule.units())),
                _ => schedule.install(host)?,
            }
        }

        let (units, next, needs_lingering) = (
            schedule::installed(host),
            schedule::next_run(host),
            schedule::needs_lingering(host),
        );
        if units.is_some() && needs_lingering {
            app.cx
                .progress
                .warn("the timer runs only while you are logged in; to change that, run: loginctl enable-linger");
        }
        let document = json!({ "installed": units.is_some(), "next": next, "needs_lingering": needs_lingering });
        app.report(&document, || {
            let Some(units) = &units else {
                return out!("No timer is installed. `rocbake schedule` installs one.");
            };
            if self.show {
                print_units(units);
            }
            out!("The timer is in {}", app.short(&schedule::folder(host)));
            next.iter().for_each(|next| out!("Its next run is {next}"));
            out!("`rocbake nightly --history` shows how the nights went.");
        })
    }

    fn schedule(&self, cx: &Context) -> Result<Schedule> {
        let (host, text) = (&cx.host, |path: &std::path::Path| {
            path.to_string_lossy().into_owned()
        });
        let model = self
            .model
            .as_ref()
            .map(|model| host.anchor(&host.cwd, model));
        let mut command = vec![text(&host.exe), "nightly".to_owned()];
        let variants = or_default(&self.recipes)
            .into_iter()
            .map(|recipe| self.flags.load(cx, recipe));
        let variants = variants.collect::<Result<Vec<_>>>()?;
        for variant in &variants {
            match model.as_ref().or(variant.settings.check.model.as_ref()) {
                _ if self.no_model => {}
                Some(model) if model.is_file() => {}
                Some(model) => return Err(CheckError::NoSuchModel(model.clone()).into()),
                None => {
                    let what = format!(
                        "to catch wrong output and lost speed, the nightly of {}",
                        variant.name
                    );
                    return Err(CheckError::NoModel {
                        what,
                        otherwise: "; or add --no-model to do without",
                    }
                    .into());
                }
            }
            command.push(argument_for(cx, variant)?);
        }
        if let (Some(current), Some(first)) = (cx.store.state()?.current, variants.first())
            && variants
                .iter()
                .all(|variant| variant.name != current.variant)
        {
            cx.progress.warn(format!(
                "these nights will not move the current build, which is {}; to change that, run: rocbake build {}",
                current.variant, first.name
            ));
        }
        let only = self
            .only
            .and_then(|only| only.to_possible_value())
            .map(|only| only.get_name().to_owned());
        let jobs = self.flags.resources.jobs.map(|jobs| jobs.to_string());
        let options = [
            ("--model", model.as_deref().map(text)),
            ("--only", only),
            ("--jobs", jobs),
        ];
        command.extend(
            options
                .into_iter()
                .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
                .flatten(),
        );
        command.extend(
            (!self.args.is_empty())
                .then(|| "--".to_owned())
                .into_iter()
                .chain(self.args.clone()),
        );

        let mut env = vec![
            ("ROCBAKE_HOME", text(cx.store.root())),
            ("XDG_CONFIG_HOME", text(&host.config_home())),
        ];
        env.extend(host.var("PATH").map(|path| ("PATH", path.to_owned())));
        Ok(Schedule {
            at: self.at,
            command,
            env,
        })
    }
}

/// One word that names the variant from any folder.
fn argument_for(cx: &Context, variant: &Variant) -> Result<String> {
    let selection = &variant.selection;
    let is_spelt_out = selection.trial.is_none()
        && !selection
            .profiles
            .iter()
            .any(|profile| profile.contains('/'));
    match (
        &selection.recipe,
        variant.name.strip_prefix(&*variant.recipe_name),
    ) {
        (RecipeRef::File(path), Some(layers)) if is_spelt_out => {
            return Ok(format!("{}{layers}", path.display()));
        }
        (RecipeRef::Builtin(_), _) if is_spelt_out => {}
        // Only the store can remember what this name stands for.
        _ => cx.store.update(|state| {
            variant.register(cx, state);
            Ok(())
        })?,
    }
    Ok(variant.name.to_string())
}

fn print_units(units: &[(&str, String)]) {
    units
        .iter()
        .for_each(|(name, text)| out!("# {name}\n{text}"));
}
