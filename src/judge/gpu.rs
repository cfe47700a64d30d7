//! The one way to have the GPU for a while: between the user's hooks, and with the services paused once that is needed.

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
    /// A change that is committed here starts each paused service once, on what is new.
    pub transaction: &'a mut Transaction<'cx>,
    reason: PauseReason,
}

impl Gpu<'_, '_> {
    /// Pauses the services. Until this is called, they run on.
    pub fn free(&mut self) -> Result<()> {
        self.transaction.pause(self.reason)
    }
}

/// Whatever `work` leaves paused is started again, also if it fails.
pub fn with_the_gpu<T>(
    cx: &Context,
    request: &GpuRequest<'_>,
    work: impl FnOnce(&mut Gpu<'_, '_>) -> Result<T>,
) -> Result<T> {
    let reason = request.reason;
    // A hook may stop a server, so it waits for the quiet too. All the waits share one deadline.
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
