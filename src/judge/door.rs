//! Checks a build that no night has judged, before a running service is switched to it.

use super::{GateRun, GateSettings, Gpu, GpuRequest, Hooks, Occasion, Setup, with_the_gpu};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::{Build, PauseReason};
use crate::base::types::{Gate, Name};
use crate::build::recipe;
use crate::deploy::{self, Activity, Draft, Policy, Server, ServiceStatus};
use crate::history::proven;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "the service {service} keeps its {kept}, because the new {new} did not pass its check\n{detail}"
)]
#[diagnostic(help("{way_around}"))]
struct Refused {
    service: Name,
    kept: &'static str,
    new: String,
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
    news: News,
}

/// What is new about a server.
#[derive(Clone, Copy)]
enum News {
    Build,
    Upload,
}

/// Makes a change, but only if each build that it brings into a running service passes `answers` or has served before.
///
/// `way_around` tells the user how to make the change without that gate.
pub fn change<T>(
    cx: &Context,
    policy: Policy,
    way_around: &str,
    change: impl Fn(&mut Draft<'_>) -> Result<T>,
) -> Result<T> {
    admit(cx, policy, News::Build, way_around, change)
}

/// Like [`change`], for an author's new upload of a model. The new file must answer as well as the old file.
pub fn change_the_upload<T>(
    cx: &Context,
    way_around: &str,
    change: impl Fn(&mut Draft<'_>) -> Result<T>,
) -> Result<T> {
    admit(cx, Policy::Restart, News::Upload, way_around, change)
}

fn admit<T>(
    cx: &Context,
    policy: Policy,
    news: News,
    way_around: &str,
    change: impl Fn(&mut Draft<'_>) -> Result<T>,
) -> Result<T> {
    let newcomers = match policy {
        Policy::LeaveRunning => Vec::new(),
        Policy::Restart | Policy::RestartIfIdle => newcomers(cx, news, &change)?,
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
    news: News,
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
        let (is_new, old_workload) = match news {
            News::Build => (before.build_of(&old.service) != Some(id), None),
            News::Upload => (
                old.workload.model != new.workload.model,
                Some(old.workload.clone()),
            ),
        };
        if !is_new {
            continue;
        }
        let check = recipe::settings_of(cx, variant, after)?.check;
        let mut settings = GateSettings::of(&check).limited_to(&[Gate::Answers]);
        settings.required.clear();
        settings.old_workload = old_workload;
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
            news,
        });
    }
    Ok(newcomers)
}

/// A stopped or failing service needs no check: it has nothing to lose, and the new build may fix it.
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
        let (kept, new) = match self.news {
            News::Build => ("build", format!("one ({})", self.build.id())),
            News::Upload => ("model", "upload".to_owned()),
        };
        Err(Refused {
            service: self.service.clone(),
            kept,
            new,
            detail: failed.detail,
            way_around: way_around.to_owned(),
        }
        .into())
    }
}
