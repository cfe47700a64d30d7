//! Puts a tuning's winner to use, and spells out the commands that run it and that undo it.

use super::candidate::{is_newest, name_of_build};
use super::{Candidate, Tuned};
use crate::actions::service::{Follow, ServiceEdit};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::flags;
use crate::base::store::State;
use crate::base::types::Name;
use crate::base::types::text::quote_sh;
use crate::deploy::{self, Draft, Server, Transaction};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the service {0} got another model meanwhile, so nothing was changed")]
#[diagnostic(help("to tune for that one, run: rocbake tune"))]
struct OtherModel(Name);

impl Problem for OtherModel {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

impl Tuned {
    pub fn best(&self) -> &Candidate {
        &self.candidates[self.winner]
    }

    pub fn is_a_change(&self) -> bool {
        self.winner != 0
    }

    /// The command that gives the service the typed flags, where the winner does without them.
    pub fn command_for_the_typed_flags(&self) -> Option<String> {
        let server = self.service.as_ref().filter(|_| self.routed_as.is_none())?;
        let best = self.best();
        let left_out = self.typed.not_in(&best.workload.args);
        let edit = ServiceEdit {
            args: left_out
                .iter()
                .filter(|it| !best.tuned_flags.sets(&it.flag))
                .cloned()
                .collect(),
            ..ServiceEdit::default()
        };
        (!edit.is_empty()).then(|| edit.command(&server.name))
    }

    /// The address is left out, since the service has that and its key is not shown.
    pub fn command(&self) -> String {
        let best = self.best();
        let mut arguments = best.workload.args.clone();
        arguments.remove("--host");
        arguments.remove("--port");
        let line = format!(
            "rocbake run --build {} llama-server -m {} {arguments}",
            best.build_name,
            quote_sh(&self.model.to_string_lossy()),
        );
        line.trim_end().to_owned()
    }

    /// The lines that give a router's model the winner's flags. rocbake leaves the user's preset alone.
    pub fn preset_lines(&self) -> Option<String> {
        let mut lines = format!("[{}]", self.routed_as.as_ref()?);
        let changed = self
            .best()
            .workload
            .args
            .not_in(&self.candidates[0].workload.args);
        for argument in changed.iter() {
            let key = flags::main_name(&argument.flag);
            let value = argument.values.first().map_or("true", String::as_str);
            lines += &format!("\n{} = {value}", key.trim_start_matches('-'));
        }
        (!changed.is_empty()).then_some(lines)
    }

    /// Switches to the winner, and gives the commands that go back.
    pub(super) fn apply(
        &self,
        cx: &Context,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<String>> {
        let best = self.best();
        let baseline = &self.candidates[0];
        let is_another_build = best.build_name != baseline.build_name;
        if is_another_build {
            deploy::require_fit(cx, &best.build)?;
        }
        transaction.commit(|draft| {
            let mut undo = Vec::new();
            let follow = self.what_to_follow(draft.state());
            if is_another_build && matches!(follow, Follow::Current) {
                undo.extend(command_to_go_back(draft.state()));
                draft.make_current(&best.build);
            }
            if let Some(tuned) = &self.service {
                // The flags go back first, since the old build may not take the new ones.
                undo.splice(0..0, self.edit_service(draft, tuned, follow)?);
            }
            Ok(undo)
        })
    }

    /// A variant leads only to its newest build, so any other winner is reached by making it the current one.
    fn what_to_follow(&self, state: &State) -> Follow {
        let best = &self.best().build;
        let follows_a_variant = self
            .service
            .as_ref()
            .is_some_and(|it| it.service.variant.is_some());
        if follows_a_variant && is_newest(state, &best.variant, best.id()) {
            return Follow::Variant(best.variant.clone());
        }
        Follow::Current
    }

    /// Only what the tuning has changed goes into the service as it is now, which may have a new key or address.
    fn edit_service(
        &self,
        draft: &mut Draft<'_>,
        tuned: &Server,
        follow: Follow,
    ) -> Result<Option<String>> {
        let best = self.best();
        let name = &tuned.name;
        let now = draft.server(Some(name))?;
        if now.workload.model != tuned.workload.model {
            return Err(OtherModel(name.clone()).into());
        }
        let folder = &tuned.service.folder;
        let new_args = match self.routed_as {
            Some(_) => &tuned.workload.args,
            None => &best.workload.args,
        };
        let mut edit = ServiceEdit::between(&tuned.workload.args, new_args, folder.clone());
        edit.unset.retain(|flag| now.workload.args.has(flag));
        let own_variant = now.service.variant.as_ref();
        if own_variant.is_some() && follow.clone().into_variant().as_ref() != own_variant {
            edit.follow = Some(follow);
        }
        draft.serve(name, edit.applied_to(&now.service));

        let new = draft.server(Some(name))?;
        let mut back = ServiceEdit::between(&new.workload.args, &now.workload.args, folder.clone());
        if edit.follow.is_some() {
            back.follow = own_variant.cloned().map(Follow::Variant);
        }
        Ok((!back.is_empty()).then(|| back.command(name)))
    }
}

fn command_to_go_back(state: &State) -> Option<String> {
    let current = state.current.as_ref()?;
    Some(format!(
        "rocbake use {}",
        name_of_build(state, &current.variant, &current.id)
    ))
}
