//! The way into a running service for a build that no night has judged.

use super::{GateRun, GateSettings, Gpu, GpuRequest, Hooks, Occasion, Setup, with_the_gpu};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::{Build, PauseReason};
use crate::base::types::{BuildId, Gate, Name};
use crate::build::recipe;
use crate::deploy::{self, Activity, Draft, Policy, Server, ServiceStatus};
use crate::history::proven;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "the service {service} keeps its build, because the new one ({id}) did not pass its check\n{detail}"
)]
#[diagnostic(help("{way_around}"))]
struct Refused {
    service: Name,
    id: BuildId,
    detail: String,
    way_around: String,
}

impl Problem for Refused {
    fn blame(&self) -> Blame {
        Blame::Unclear
    }
}

/// A build that is about to serve a model for the first time.
struct Newcomer {
    service: Name,
    build: Build,
    /// What the service runs now.
    baseline: Option<Build>,
    setup: Setup,
}

/// Makes a change, once each build that it brings into a running service has passed `answers` or has served before.
///
/// `way_around` tells the user how to make the change without that gate.
pub fn change<T>(
    cx: &Context,
    policy: Policy,
    way_around: &str,
    change: impl Fn(&mut Draft<'_>) -> Result<T>,
) -> Result<T> {
    let newcomers = match policy {
        Policy::LeaveRunning => Vec::new(),
        Policy::Restart | Policy::RestartIfIdle => newcomers(cx, &change)?,
    };
    let Some(first) = newcomers.first() else {
        return deploy::change(cx, policy, change);
    };
    let request = GpuRequest {
        hooks: &first.setup.hooks,
        policy,
        reason: PauseReason::Check,
    };
    with_the_gpu(cx, &request, |gpu| {
        for newcomer in &newcomers {
            newcomer.require_right_answers(cx, gpu, way_around)?;
        }
        gpu.transaction.commit(&change)
    })
}

fn newcomers<T>(
    cx: &Context,
    change: impl Fn(&mut Draft<'_>) -> Result<T>,
) -> Result<Vec<Newcomer>> {
    let store = &cx.store;
    let before = store.state()?;
    let mut rehearsal = Draft::new(cx, before.clone());
    change(&mut rehearsal)?;
    rehearsal.settle_access()?;
    let after = rehearsal.state();

    let mut newcomers = Vec::new();
    for old in Server::all(store, &before) {
        let Some(new) = Server::named(store, after, &old.name) else {
            continue;
        };
        let (Some(id), Some(variant)) = (
            after.build_of(&new.service),
            after.followed_by(&new.service),
        ) else {
            continue;
        };
        if before.build_of(&old.service) == Some(id) {
            continue;
        }
        let check = recipe::settings_of(cx, variant, after)?.check;
        let mut settings = GateSettings::of(&check).limited_to(&[Gate::Answers]);
        settings.required.clear();
        if !settings.wants(Gate::Answers)
            || proven::is_proven(store, id, &new.workload)
            || !is_in_use(cx, &old)?
        {
            continue;
        }
        newcomers.push(Newcomer {
            build: store.require_build(id, variant)?,
            baseline: old.build(store).ok(),
            setup: Setup {
                workload: new.workload,
                settings,
                hooks: Hooks::of(&check, variant),
            },
            service: old.name,
        });
    }
    Ok(newcomers)
}

/// A service that is stopped or failing has nothing to lose, and the new build may be its cure.
fn is_in_use(cx: &Context, server: &Server) -> Result<bool> {
    let status = ServiceStatus::of(cx, server)?;
    Ok(matches!(
        status.state,
        Activity::Running | Activity::Stuck | Activity::Paused
    ) && status.fault.is_none())
}

impl Newcomer {
    fn require_right_answers(
        &self,
        cx: &Context,
        gpu: &mut Gpu<'_, '_>,
        way_around: &str,
    ) -> Result<()> {
        let gate_run = GateRun {
            cx,
            build: &self.build,
            baseline: self.baseline.as_ref(),
            setup: &self.setup,
            occasion: Occasion::Inquiry,
        };
        let results = gate_run.run(gpu)?;
        let Some(failed) = results.into_iter().find(|result| result.fault().is_some()) else {
            return Ok(());
        };
        Err(Refused {
            service: self.service.clone(),
            id: self.build.id().clone(),
            detail: failed.detail,
            way_around: way_around.to_owned(),
        }
        .into())
    }
}
