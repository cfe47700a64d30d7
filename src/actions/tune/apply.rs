//! Puts a tuning's winner to use, and spells out the commands that run it and that undo it.

use super::{Candidate, Tuned};
use crate::actions::adoption::Adoption;
use crate::actions::service::ServiceEdit;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags;
use crate::base::types::text::quote_sh;
use crate::deploy::Transaction;

impl Tuned {
    pub fn best(&self) -> &Candidate {
        &self.candidates[self.winner]
    }

    pub fn is_a_change(&self) -> bool {
        self.winner != 0
    }

    /// The command that gives the service the typed flags, where the winner does without them.
    pub fn command_for_the_typed_flags(&self) -> Option<String> {
        if self.routed_as.is_some() {
            return None;
        }
        let server = self.service.as_ref()?;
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

    /// The command that runs the winner by hand. It has no address, since the service holds that, and no key is shown.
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
            let flag = flags::main_name(&argument.flag);
            lines += &format!("\n{}", flags::preset::line_for(&flag, &argument.values));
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
        let is_another_build = best.build_name != self.candidates[0].build_name;
        let mut edit = ServiceEdit::default();
        if let (Some(server), None) = (&self.service, &self.routed_as) {
            let folder = server.service.folder.clone();
            edit = ServiceEdit::between(&server.workload.args, &best.workload.args, folder);
        }
        let adoption = Adoption {
            build: is_another_build.then_some(&best.build),
            service: self.service.as_ref(),
            edit,
        };
        adoption.carry_out(cx, transaction)
    }
}
