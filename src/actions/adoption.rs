//! Applies a build and an edit of a service as one change, and gives the commands that make and undo that change.

use super::service::{Follow, ServiceEdit};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::{Build, State};
use crate::base::types::{BuildId, Name};
use crate::deploy::{self, Draft, Server, Transaction};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the service {0} got another model meanwhile, so nothing was changed")]
#[diagnostic(help("to look at that one, run this command again"))]
struct OtherModel(Name);

impl Problem for OtherModel {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub struct Adoption<'a> {
    /// The build to switch to. `None` if the build in use stays.
    pub build: Option<&'a Build>,
    /// The service as it was when the work began.
    pub service: Option<&'a Server>,
    pub edit: ServiceEdit,
}

impl Adoption<'_> {
    /// Makes the change, and returns the commands that undo it.
    pub fn carry_out(
        &self,
        cx: &Context,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<String>> {
        if let Some(build) = self.build {
            deploy::require_fit(cx, build)?;
        }
        transaction.commit(|draft| {
            let (to_make_current, follow) = self.way_to_the_build(draft.state());
            let mut undo = Vec::new();
            if let Some(build) = to_make_current {
                let current = draft.state().current.as_ref();
                undo.extend(current.map(|it| command_to_use(draft.state(), &it.variant, &it.id)));
                draft.make_current(build);
            }
            if let Some(server) = self.service {
                // The flags go back first, since the old build may not take the new ones.
                undo.splice(0..0, self.edit_service(draft, server, follow)?);
            }
            Ok(undo)
        })
    }

    /// The commands that make this change by hand. The flags come first, since the new build may not start without
    /// them. But a change of what the service follows comes after `use`.
    pub fn commands(&self, state: &State) -> Vec<String> {
        let (to_make_current, follow) = self.way_to_the_build(state);
        let mut commands = Vec::new();
        let edit = ServiceEdit {
            follow,
            ..self.edit.clone()
        };
        if !edit.is_empty()
            && let Some(server) = self.service
        {
            commands.push(edit.command(&server.name));
        }
        if let Some(build) = to_make_current {
            let place = if edit.follow.is_some() {
                0
            } else {
                commands.len()
            };
            commands.insert(place, command_to_use(state, &build.variant, build.id()));
        }
        commands
    }

    /// The build to make current, and what the service must then follow, in order to run `self.build`. Following a
    /// variant gives only its newest build, so an older build has to be made current.
    fn way_to_the_build(&self, state: &State) -> (Option<&Build>, Option<Follow>) {
        let followed = self
            .service
            .and_then(|server| server.service.variant.as_ref());
        match (self.build, followed) {
            (None, _) => (None, None),
            (Some(build), None) => (Some(build), None),
            (Some(build), Some(_)) if is_newest(state, &build.variant, build.id()) => {
                (None, Some(Follow::Variant(build.variant.clone())))
            }
            (Some(build), Some(_)) => (Some(build), Some(Follow::Current)),
        }
    }

    /// Edits the service as it is now, since its key or address may have changed. Returns the command that undoes the
    /// edit.
    fn edit_service(
        &self,
        draft: &mut Draft<'_>,
        server: &Server,
        follow: Option<Follow>,
    ) -> Result<Option<String>> {
        let name = &server.name;
        let now = draft.server(Some(name))?;
        if now.workload.model != server.workload.model {
            return Err(OtherModel(name.clone()).into());
        }
        let edit = ServiceEdit {
            follow,
            ..self.edit.clone()
        };
        draft.serve(name, edit.applied_to(&now.service));

        let new = draft.server(Some(name))?;
        let mut back = ServiceEdit::between(
            &new.workload.args,
            &now.workload.args,
            now.service.folder.clone(),
        );
        back.env = now.service.env.clone();
        back.env
            .retain(|name, value| new.service.env.get(name) != Some(value));
        let added = new
            .service
            .env
            .keys()
            .filter(|name| !now.service.env.contains_key(*name));
        back.unset.extend(added.cloned());
        if new.service.variant != now.service.variant {
            back.follow = now.service.variant.map(Follow::Variant);
        }
        Ok((!back.is_empty()).then(|| back.command(name)))
    }
}

fn command_to_use(state: &State, variant: &Name, id: &BuildId) -> String {
    format!("rocbake use {}", name_of_build(state, variant, id))
}

fn is_newest(state: &State, variant: &Name, id: &BuildId) -> bool {
    state.head_of(variant).is_some_and(|head| head.id == *id)
}

/// The name to type for a build: its variant's name if it is that variant's newest, or else its short id.
pub fn name_of_build(state: &State, variant: &Name, id: &BuildId) -> String {
    if is_newest(state, variant, id) {
        return variant.to_string();
    }
    format!("{id:.8}")
}
