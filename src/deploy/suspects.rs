//! The likely causes when a server does not start after a change: its new build, model or flags.

use std::path::PathBuf;

use super::Server;
use crate::base::flags::ServerArgs;
use crate::base::store::State;
use crate::base::types::BuildId;
use crate::base::types::text::quote_sh;
use crate::diagnose::TRY_TROUBLESHOOT;
use crate::server::workload::Workload;

#[derive(Debug, Default)]
pub struct Suspects {
    build: Option<BuildId>,
    model: Option<PathBuf>,
    /// The flags that are new, or have new values.
    flags: ServerArgs,
    /// The flags that `troubleshoot` needs to repeat the failure after the change is undone.
    to_repeat: ServerArgs,
}

impl Suspects {
    pub(super) fn of(state: &State, server: &Server) -> Self {
        let Some(undo) = state
            .pending
            .as_ref()
            .and_then(|pending| pending.undo.as_ref())
        else {
            return Self::default();
        };
        let old = undo.services.get(&server.name);
        let old = Workload::of_service(&old.cloned().unwrap_or_default(), &server.workload.env);
        let new = &server.workload;
        let model = if new.model == old.model {
            None
        } else {
            new.model.clone()
        };
        let flags = new.args.not_in(&old.args);
        let build = state.build_of(&server.service);
        Self {
            build: build
                .filter(|id| undo.builds().all(|old| old != *id))
                .cloned(),
            to_repeat: if model.is_some() {
                new.args.clone()
            } else {
                flags.clone()
            },
            model,
            flags,
        }
    }

    /// A sentence that names the new flags, with a newline before it. Empty if no flag is new.
    pub(super) fn in_words(&self) -> String {
        if self.flags.is_empty() {
            return String::new();
        }
        format!("\nThese flags are new: {}", self.flags)
    }

    pub(super) fn command(&self) -> String {
        let mut line = TRY_TROUBLESHOOT.to_owned();
        if let Some(id) = &self.build {
            line += &format!(" {id:.8}");
        }
        if let Some(model) = &self.model {
            line += &format!(" --model {}", quote_sh(&model.to_string_lossy()));
        }
        if !self.to_repeat.is_empty() {
            line += &format!(" -- {}", self.to_repeat);
        }
        line
    }
}
