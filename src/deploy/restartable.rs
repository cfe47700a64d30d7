//! Makes sure that a server which runs well could start again, before anything stops it.

use super::Server;
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::Build;
use crate::base::types::Name;
use crate::server::models::gguf;
use crate::server::workload::Workload;
use crate::server::{PROGRAM, private};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the service {name} was left running, because it could not start again: {reason}")]
#[diagnostic(help(
    "put that right, or change the service with `rocbake service set --name {name}`"
))]
pub struct NotRestartable {
    name: Name,
    reason: String,
}

impl Problem for NotRestartable {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

impl Server {
    /// `build` is the build that the server would start on.
    pub(super) fn require_restartable(&self, cx: &Context, build: &Build) -> Result<()> {
        match self.obstacle(cx, build)? {
            Some(reason) => Err(NotRestartable {
                name: self.name.clone(),
                reason,
            }
            .into()),
            None => Ok(()),
        }
    }

    fn obstacle(&self, cx: &Context, build: &Build) -> Result<Option<String>> {
        let workload = &self.workload;
        if build.program(PROGRAM).is_none() {
            return Ok(Some(format!("the build {} has no {PROGRAM}", build.id())));
        }
        if let Some(reason) = fault_in_the_files(workload) {
            return Ok(Some(reason));
        }
        let runtime = workload.runtime(cx, build)?;
        if let Err(failure) = private::read_flags(build, &runtime, workload)? {
            return Ok(Some(format!("its flags are refused ({failure})")));
        }
        if !workload.is_a_router() {
            return Ok(None);
        }
        let listed = match private::list_models(build, &runtime, workload)? {
            Ok(listed) => listed,
            Err(failure) => return Ok(Some(format!("its preset is refused ({failure})"))),
        };
        // A router is ready once one model answers, so only one of its models needs sound files.
        let faults = listed
            .iter()
            .map(|model| fault_in_the_files(&model.workload(cx, workload)));
        let faults: Option<Vec<_>> = faults.collect();
        Ok(faults.map(|faults| {
            faults
                .into_iter()
                .next()
                .unwrap_or("it has no model".to_owned())
        }))
    }
}

fn fault_in_the_files(workload: &Workload) -> Option<String> {
    if let Some(path) = workload.missing_inputs().first() {
        return Some(format!("{} does not exist", path.display()));
    }
    let unusable = gguf::examine(workload.model.as_ref()?).err()?;
    Some(unusable.to_string())
}
