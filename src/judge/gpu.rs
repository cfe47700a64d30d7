//! The only way to get the GPU for a while.
//! It runs the user's hooks around the work, and pauses the services on demand.

use super::Hooks;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::PauseReason;
use crate::deploy::{Policy, Transaction};

pub struct GpuRequest<'a> {
    pub hooks: &'a Hooks,
    pub policy: Policy,
    /// What `status` says of the pause.
    pub reason: PauseReason,
}

pub struct Gpu<'a, 'cx> {
    /// A change that is committed here starts each paused service once, after the change.
    pub transaction: &'a mut Transaction<'cx>,
    reason: PauseReason,
}

impl Gpu<'_, '_> {
    /// Pauses the services. Until this is called, they run on.
    pub fn free(&mut self) -> Result<()> {
        self.transaction.pause(self.reason)
    }
}

/// Runs `work`. Any service that it leaves paused is started again, even if `work` fails.
pub fn with_the_gpu<T>(
    cx: &Context,
    request: &GpuRequest<'_>,
    work: impl FnOnce(&mut Gpu<'_, '_>) -> Result<T>,
) -> Result<T> {
    let reason = request.reason;
    // A hook may stop a server, so wait until the servers are quiet before the hooks too. All waits share one deadline.
    let deadline = Transaction::run(cx, request.policy, |transaction| {
        transaction.wait_for_quiet()?;
        Ok(transaction.deadline)
    })?;
    request.hooks.around(cx, || {
        Transaction::run(cx, request.policy, |transaction| {
            transaction.deadline = deadline;
            work(&mut Gpu {
                transaction,
                reason,
            })
        })
    })
}
