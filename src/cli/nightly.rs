use console::style;

use super::check::{GateFlags, print_gates};
use super::recipe_args::{Only, RecipeFlags, refresh};
use super::{App, Verdict, print};
use crate::actions::gc::Sweep;
use crate::actions::nightly::{Night, Outcome, Watch, history};
use crate::error::Result;
use crate::pipeline::Refresh;

/// Update, build and check, and switch only if the new build passes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake nightly --model my.gguf
  rocbake nightly strix-halo strix-halo+rocwmma
  rocbake nightly --history")]
pub struct Args {
    /// Recipe files, built-in recipes or variants [default: ./rocbake.toml, else auto]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<String>,
    /// Update only this one
    #[arg(long)]
    only: Option<Only>,
    /// Show the past nights
    #[arg(long)]
    history: bool,
    /// Try versions again that were found bad, or rolled back from
    #[arg(long)]
    retry: bool,
    /// Keep N earlier builds to roll back to
    #[arg(long, value_name = "N", default_value_t = Sweep::DEFAULT_KEEP)]
    keep: usize,
    #[command(flatten)]
    gates: GateFlags,
    #[command(flatten)]
    flags: RecipeFlags,
}

/// The recipes that were named, or the default one.
pub fn or_default(recipes: &[String]) -> Vec<Option<&str>> {
    if recipes.is_empty() {
        vec![None]
    } else {
        recipes.iter().map(|recipe| Some(recipe.as_str())).collect()
    }
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<Verdict> {
        if self.history {
            return self.show_history(app).map(|()| Verdict::Done);
        }
        self.flags.resources.apply(&mut app.cx);
        let cx = &app.cx;
        let _reservation = cx.store.reserve(
            &history::path(&cx.store),
            "running a nightly",
            &*cx.progress,
        )?;
        let mut nights = Vec::new();
        for recipe in or_default(&self.recipes) {
            let night = match self.flags.load(cx, recipe) {
                Ok(variant) => {
                    let settings = self
                        .gates
                        .unchecked_over(&cx.host, variant.settings.clone());
                    let refresh = if self.flags.locked {
                        Refresh::default()
                    } else {
                        refresh(self.only)
                    };
                    Watch {
                        cx,
                        variant: &variant,
                        settings,
                        refresh,
                        retries: self.retry,
                    }
                    .run()
                }
                // One broken recipe must not cost the others their night.
                Err(error) if self.recipes.len() > 1 => {
                    Night::failed(recipe.unwrap_or_default(), &error)
                }
                Err(error) => return Err(error),
            };
            history::append(&cx.store, &night)?;
            nights.push(night);
        }
        // Tonight's builds are leased, so one that was held stays for `compare` and `bisect`.
        if nights
            .iter()
            .any(|night| night.outcome != Outcome::Unchanged)
            && let Err(error) = (Sweep {
                keep: self.keep,
                dry_run: false,
            })
            .run(&cx.store)
        {
            cx.progress
                .warn(format!("old builds could not be removed: {error}"));
        }
        app.report(&nights, || {
            for night in &nights {
                let id = night
                    .id
                    .as_ref()
                    .map(|id| format!(" ({id})"))
                    .unwrap_or_default();
                out!(
                    "{} {}{id}\n{}",
                    outcome(night),
                    night.variant,
                    print::labelled(" ", &night.detail)
                );
                print_gates(&night.gates);
            }
        })?;
        Ok(Verdict::of(
            nights.iter().all(|night| night.outcome.is_good()),
        ))
    }

    fn show_history(&self, app: &App) -> Result<()> {
        let name = |recipe: &String| {
            self.flags
                .load(&app.cx, Some(recipe))
                .map_or(recipe.clone(), |variant| variant.name.to_string())
        };
        let names: Vec<_> = self.recipes.iter().map(name).collect();
        let mut nights = history::read(&app.cx.store);
        nights.retain(|night| names.is_empty() || names.contains(&night.variant));
        app.report(&nights, || {
            if nights.is_empty() {
                return out!("No nightly has run yet. `rocbake schedule` sets one up.");
            }
            let rows = nights.iter().map(|night| {
                let detail = night.detail.lines().next().unwrap_or_default().to_owned();
                [
                    night.time.strftime("%F %R").to_string(),
                    night.variant.clone(),
                    outcome(night),
                    detail,
                ]
            });
            print::table(&["TIME (UTC)", "VARIANT", "OUTCOME", "DETAIL"], rows);
        })
    }
}

fn outcome(night: &Night) -> String {
    let word = style(night.outcome.word()).bold();
    if night.outcome.is_good() {
        word.green()
    } else {
        word.red()
    }
    .to_string()
}
