//! A change that has been confirmed, in words, with its cost and the command that makes it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::case::Case;
use super::notes::{Ability, Notes};
use super::search::{Change, Edit};
use crate::actions::adoption::{Adoption, name_of_build};
use crate::actions::service::ServiceEdit;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::holds_a_secret;
use crate::base::types::text::{join, quote_sh};
use crate::build::recipe;
use crate::judge::Subject;

/// A loss of speed below this share counts as noise, since each setup is measured only once.
const NOISE: f64 = 0.1;

/// A confirmed change that makes the failure go away. Its JSON keys are stable.
#[derive(Serialize)]
pub struct Remedy {
    /// One sentence.
    pub change: String,
    pub cost: String,
    /// Empty if the service has this remedy already.
    pub command: String,
    #[serde(skip)]
    pub build: Build,
    #[serde(skip)]
    edit: ServiceEdit,
    /// Whether the user must edit a file, or start the server by hand.
    #[serde(skip)]
    pub is_by_hand: bool,
    #[serde(skip)]
    loss: f64,
    #[serde(skip)]
    is_a_build: bool,
}

impl Remedy {
    /// The remedies, best first. At a similar cost a flag goes before a build, since a flag lets upgrades go on.
    pub fn all(cx: &Context, case: &Case, notes: &Notes, changes: &[Change]) -> Result<Vec<Self>> {
        let ability_with = |change| {
            notes
                .trials_of(change)
                .find_map(|trial| trial.ability)
                .unwrap_or_default()
        };
        let mut remedies = Vec::new();
        for change in changes {
            remedies.push(Self::new(
                cx,
                case,
                change,
                notes.ability.unwrap_or_default(),
                ability_with(change),
            )?);
        }
        remedies.sort_by_key(|it| {
            (
                it.is_by_hand,
                (it.loss / (2.0 * NOISE)) as u32,
                it.is_a_build,
            )
        });
        Ok(remedies)
    }

    fn new(
        cx: &Context,
        case: &Case,
        change: &Change,
        before: Ability,
        after: Ability,
    ) -> Result<Self> {
        let subject = case.changed(cx, change)?;
        let env = recipe::settings_of(cx, &case.build.variant, &cx.store.state()?)?.env;
        let (edit, elsewhere) = edit_for(case, change, &env);
        let (loss, cost) = cost(before, after);
        let mut remedy = Self {
            change: sentence(cx, case, change, &subject, &elsewhere)?,
            cost,
            command: String::new(),
            is_a_build: subject.build.id() != case.build.id(),
            is_by_hand: !elsewhere.is_empty(),
            build: subject.build.clone(),
            edit,
            loss,
        };
        let state = cx.store.state()?;
        // With no service for this model, rocbake can only switch the build. It does not if any service exists, since
        // their models were not tried with that build.
        remedy.is_by_hand |=
            case.service.is_none() && !(remedy.is_a_build && state.services.is_empty());
        let adoption = remedy.adoption(cx, case)?;
        let commands = adoption.commands(&state);
        if adoption.build.is_some() && !remedy.is_a_build {
            let name = name_of_build(&state, &case.build.variant, case.build.id());
            remedy.change = format!(
                "{}, and switch to the build {name}.",
                remedy.change.trim_end_matches('.')
            );
        }
        let is_in_use = commands.is_empty() && !remedy.is_by_hand && case.service.is_some();
        if is_in_use {
            remedy.change += " Your server does that already.";
        } else if remedy.is_by_hand || commands.is_empty() {
            remedy.command = command_to_run(cx, case, &subject)?;
        } else {
            remedy.command = commands.join(" && ");
        }
        Ok(remedy)
    }

    pub fn adoption<'a>(&'a self, cx: &Context, case: &'a Case) -> Result<Adoption<'a>> {
        let state = cx.store.state()?;
        let in_use = match &case.service {
            Some(server) => state.build_of(&server.service),
            None => state.current.as_ref().map(|current| &current.id),
        };
        Ok(Adoption {
            build: (in_use != Some(self.build.id())).then_some(&self.build),
            service: case.service.as_ref(),
            edit: self.edit.clone(),
        })
    }
}

/// The edit of the service, and the flags and variables that the user must remove from a preset, recipe or config.toml.
fn edit_for(
    case: &Case,
    change: &Change,
    env: &BTreeMap<String, String>,
) -> (ServiceEdit, Vec<String>) {
    let mut edit = ServiceEdit {
        args: case.typed.clone(),
        ..ServiceEdit::default()
    };
    let mut elsewhere = Vec::new();
    let Some(server) = &case.service else {
        return (edit, elsewhere);
    };
    edit.folder.clone_from(&server.service.folder);
    for part in change {
        match part {
            Edit::Drop(name) => {
                if env.contains_key(name) {
                    elsewhere.push(name.clone());
                } else if server.workload.args.sets(name) || server.service.env.contains_key(name) {
                    edit.unset.push(name.clone());
                } else if !case.typed.sets(name) {
                    elsewhere.push(name.clone());
                }
                edit.args.remove(name);
            }
            Edit::Add(words) => {
                if let Some(setting) = case.safe_setting(words) {
                    edit.args.merge(&setting.args());
                    edit.env.extend(setting.variable.clone());
                }
            }
            Edit::Build(_) | Edit::Cpu => {}
        }
    }
    (edit, elsewhere)
}

fn sentence(
    cx: &Context,
    case: &Case,
    change: &Change,
    subject: &Subject,
    elsewhere: &[String],
) -> Result<String> {
    let mut parts = Vec::new();
    for edit in change {
        parts.push(match edit {
            Edit::Build(id) => {
                let build = &subject.build;
                let name = name_of_build(&cx.store.state()?, &build.variant, id);
                let backends = build.manifest.recipe.backends_in_words();
                format!(
                    "use the build {name}, which is {} with {backends}",
                    build.manifest.pins
                )
            }
            Edit::Drop(name) if elsewhere.contains(name) && name.starts_with('-') => {
                format!(
                    "take {} out of the router's preset",
                    case.as_it_is_set(name)
                )
            }
            Edit::Drop(name) if elsewhere.contains(name) => {
                format!(
                    "take {} out of [env] in your recipe or config.toml",
                    case.as_it_is_set(name)
                )
            }
            Edit::Drop(name) => format!("do without {}", case.as_it_is_set(name)),
            Edit::Add(words) => {
                let effect = case
                    .safe_setting(words)
                    .map(|setting| format!(", which {}", setting.effect));
                format!("add {words}{}", effect.unwrap_or_default())
            }
            Edit::Cpu => continue,
        });
    }
    let mut sentence = parts.join(", and ") + ".";
    if let Some(first) = sentence.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    Ok(sentence)
}

/// The largest share of speed or context that the remedy loses, and a sentence that describes the cost.
fn cost(before: Ability, after: Ability) -> (f64, String) {
    let Some(speed) = after.speed else {
        return (0.0, "Its speed was not measured.".to_owned());
    };
    let mut loss = 0.0_f64;
    let mut parts = Vec::new();
    let old = before.speed;
    for (verb, old, new) in [
        ("reads", old.and_then(|it| it.prompt), speed.prompt),
        ("writes", old.and_then(|it| it.generation), speed.generation),
    ] {
        match (old, new) {
            (None, Some(new)) => parts.push(format!("{verb} {new:.0} tokens a second")),
            (Some(old), Some(new)) if new < old * (1.0 - NOISE) => {
                loss = loss.max(1.0 - new / old);
                parts.push(format!(
                    "{verb} about {:.0}% slower",
                    100.0 * (1.0 - new / old)
                ));
            }
            _ => {}
        }
    }
    if let (Some(old), Some(new)) = (before.context, after.context)
        && new < old
    {
        loss = loss.max(1.0 - new as f64 / old as f64);
        parts.push(format!("has a context of {new} tokens in place of {old}"));
    }
    if parts.is_empty() {
        return (
            0.0,
            "It costs no context, and no speed that could be seen.".to_owned(),
        );
    }
    (loss, format!("The server then {}.", parts.join(" and ")))
}

/// The command that starts the server by hand. It has no address, since a service may hold that, and no key is shown.
fn command_to_run(cx: &Context, case: &Case, subject: &Subject) -> Result<String> {
    let Subject {
        build, workload, ..
    } = subject;
    let mut words = vec![
        "rocbake run --build".to_owned(),
        name_of_build(&cx.store.state()?, &build.variant, build.id()),
    ];
    let (old, new) = (&case.workload.env, &workload.env);
    let dropped = old
        .keys()
        .filter(|name| !new.contains_key(*name))
        .map(|name| format!("-u {name}"));
    let is_unknown_to_the_build = |name: &str| {
        workload.own_env.contains_key(name)
            || (!old.contains_key(name) && build.id() == case.build.id())
    };
    let added = new
        .iter()
        .filter(|(name, value)| is_unknown_to_the_build(name) && !holds_a_secret(name, value));
    let variables = Vec::from_iter(
        dropped.chain(added.map(|(name, value)| format!("{name}={}", quote_sh(value)))),
    );
    if !variables.is_empty() {
        words.push(format!("env {}", variables.join(" ")));
    }
    let mut arguments = workload.command_args().anchored(&workload.folder);
    arguments.remove("--host");
    arguments.remove("--port");
    words.push(format!("llama-server {arguments}"));
    Ok(join(words, " ").trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Speed;

    fn ability(context: usize, prompt: f64) -> Ability {
        Ability {
            context: Some(context),
            speed: Some(Speed {
                depth: 0,
                prompt: Some(prompt),
                generation: Some(20.0),
            }),
        }
    }

    #[test]
    fn a_cost_names_only_what_is_lost() {
        let words = |after| cost(ability(8192, 100.0), after).1;
        assert_eq!(
            words(ability(8192, 95.0)),
            "It costs no context, and no speed that could be seen."
        );
        assert_eq!(
            words(ability(4096, 63.0)),
            "The server then reads about 37% slower and has a context of 4096 tokens in place of 8192."
        );
    }

    #[test]
    fn beside_a_server_that_never_got_as_far_the_speed_itself_is_given() {
        assert_eq!(
            cost(Ability::default(), ability(4096, 63.0)).1,
            "The server then reads 63 tokens a second and writes 20 tokens a second."
        );
    }
}
