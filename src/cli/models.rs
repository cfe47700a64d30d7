//! `rocbake models`

use indicatif::HumanBytes;
use serde::Serialize;

use super::confirm::is_confirmed;
use super::{App, Exit, print};
use crate::actions::models::{ListedModel, Models, Update};
use crate::base::error::{Blame, Problem, Result};
use crate::base::types::text::{join, quote_sh};

/// List, update and remove models
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake models
  rocbake models update --check
  rocbake models remove unsloth/Qwen3-8B-GGUF:Q4_K_M")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Take an author's new upload
    Update {
        /// One model [default: all that came from the hub]
        name: Option<String>,
        /// Only look, and download nothing
        #[arg(long)]
        check: bool,
    },
    /// Delete a model from the hub's cache
    Remove {
        name: String,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("nothing was removed, because you have not said yes")]
#[diagnostic(help("to remove it without being asked, run: rocbake models remove {0} --yes"))]
struct NotConfirmed(String);

impl Problem for NotConfirmed {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

#[derive(Serialize)]
struct RemovedJson<'a> {
    removed: &'a [&'a ListedModel],
    freed: u64,
}

impl Args {
    pub fn run(self, app: &App) -> Result<Exit> {
        let models = Models::read(&app.cx)?;
        match self.command {
            None => app.report(&models.listed, || print_list(app, &models))?,
            Some(Command::Remove { name, yes }) => {
                let removable = models.removable(&name)?;
                if !yes {
                    require_a_yes(&removable, &name)?;
                }
                remove(app, &models, &removable)?;
            }
            Some(Command::Update { name, check }) => {
                let update = if check {
                    Models::look_for_an_update
                } else {
                    Models::update
                };
                return update_each(app, &models.to_update(name.as_deref())?, |model| {
                    update(&models, model)
                });
            }
        }
        Ok(Exit::Done)
    }
}

fn print_list(app: &App, models: &Models<'_>) {
    if models.listed.is_empty() {
        return say!(
            "There is no model yet. To get one, run: rocbake service install --model OWNER/REPO:QUANT"
        );
    }
    let row = |model: &ListedModel| {
        let users = match (model.unfinished, model.path.exists()) {
            (true, _) => "(unfinished download)".to_owned(),
            (false, false) => format!("{} (the file is gone)", join(&model.used_by, ", ")),
            (false, true) => join(&model.used_by, ", "),
        };
        [
            app.short(model.name.as_ref()),
            HumanBytes(model.size).to_string(),
            users,
        ]
    };
    print::table(&["MODEL", "SIZE", "USED BY"], models.listed.iter().map(row));
}

fn require_a_yes(removable: &[&ListedModel], typed: &str) -> Result<()> {
    for model in removable {
        print::aside(format!(
            "This deletes {} ({}).",
            model.name,
            HumanBytes(model.size)
        ));
    }
    if !is_confirmed()? {
        return Err(NotConfirmed(quote_sh(typed)).into());
    }
    Ok(())
}

fn remove(app: &App, models: &Models<'_>, removed: &[&ListedModel]) -> Result<()> {
    let before = models.size();
    for model in removed {
        models.remove(model)?;
    }
    let freed = before.saturating_sub(Models::read(&app.cx)?.size());
    app.report(&RemovedJson { removed, freed }, || {
        say!(
            "Removed {}, which freed {}.",
            removed[0].name,
            HumanBytes(freed)
        );
    })
}

/// One model that cannot be updated does not keep the others from their turn.
fn update_each(
    app: &App,
    models: &[&ListedModel],
    update: impl Fn(&ListedModel) -> Result<Update>,
) -> Result<Exit> {
    let mut updates = Vec::new();
    for model in models {
        match update(model) {
            Ok(done) => updates.push(done),
            Err(error) if models.len() == 1 => return Err(error),
            Err(error) => print::error(&error),
        }
    }
    app.report(&updates, || {
        if models.is_empty() {
            out!("No model has come from the hub.");
        }
        for Update {
            name,
            size,
            changed,
            ..
        } in &updates
        {
            match size {
                None => say!("{name} is up to date."),
                Some(_) if *changed => say!("Updated {name}."),
                Some(size) => say!("{name} has a new upload, of {}.", HumanBytes(*size)),
            }
        }
    })?;
    Ok(Exit::of(updates.len() == models.len()))
}
