//! `tune`: finds the fastest build for a model, and then the fastest settings of a few flags.

mod apply;
mod candidate;
mod contest;
mod knobs;
mod recent;
mod search;
mod tuner;

use std::path::PathBuf;
use std::time::Duration;

pub use candidate::{Candidate, CandidateFault, Run};

use super::setup;
use crate::context::Context;
use crate::deploy::{Policy, Server, Transaction};
use crate::error::Result;
use crate::gates::{Hooks, ModelError, refuse_missing_model};
use crate::measure::CheckSetup;
use crate::store::{Build, PauseReason};
use crate::types::{Advice, Backend, Check};
use crate::workload::{ServerArgs, Workload};
use recent::Findings;

pub struct Tuned {
    pub model: PathBuf,
    /// The first is what the user has.
    pub candidates: Vec<Candidate>,
    pub winner: usize,
    /// One that may be much faster than the winner, though the runs varied too much to tell.
    pub in_doubt: Option<usize>,
    /// Whether some contest ended for lack of time.
    pub ran_out_of_time: bool,
    /// The service whose model this is.
    pub service: Option<Server>,
    /// The commands that take back what was applied.
    pub undo: Vec<String>,
}

pub struct TuneCommand<'a> {
    /// The builds to try besides the one in use. Without any, every variant's newest is tried.
    pub builds: &'a [String],
    /// The keys of `[check]` that the command line sets.
    pub flags: Check,
    pub time: Duration,
    pub applies: bool,
}

impl TuneCommand<'_> {
    /// `show` gets the results before they are applied, so that half an hour's work is seen even if that fails.
    pub fn run(&self, cx: &Context, show: impl FnOnce(&Tuned) -> Result<()>) -> Result<Tuned> {
        let service = self.service(cx)?;
        let baseline = match &service {
            Some(server) => server.build(&cx.store)?,
            None => cx.store.find_build(None)?,
        };
        let CheckSetup { check, workload } = self.setup(cx, &baseline, service.as_ref())?;
        refuse_missing_model(workload.model.as_deref())?;
        let model = workload.model.clone().ok_or(ModelError::NoModel {
            what: "tune".into(),
            otherwise: "",
        })?;
        let variant = baseline.variant.clone();
        let entrants = Candidate::all(cx, baseline, self.builds, &workload)?;
        if self.builds.is_empty() {
            mention_the_missing_backend(cx, &entrants);
        }
        let key = recent::key(cx, &check, &entrants);
        let conclude = |findings: Findings, transaction: &mut Transaction<'_>| {
            let mut tuned = Tuned {
                model: model.clone(),
                candidates: findings.candidates,
                winner: findings.winner.place,
                in_doubt: findings.winner.in_doubt,
                ran_out_of_time: findings.ran_out_of_time,
                service,
                undo: Vec::new(),
            };
            show(&tuned)?;
            if self.applies {
                tuned.undo = tuned.apply(cx, transaction)?;
            }
            Ok(tuned)
        };

        if self.applies
            && let Some(findings) = recent::load(cx, key, &entrants)
        {
            cx.progress
                .note("nothing has changed since the last tuning, so its result is applied");
            return Transaction::run(cx, Policy::Restart, |transaction| {
                conclude(findings, transaction)
            });
        }
        let tune = |transaction: &mut Transaction<'_>| {
            transaction.pause(PauseReason::Tune)?;
            let findings = search::run(cx, &check, &model, entrants, self.time)?;
            recent::save(cx, key, &findings);
            conclude(findings, transaction)
        };
        let hooks = Hooks {
            cx,
            check: &check,
            variant: &variant,
        };
        hooks
            .around(|| Transaction::run(cx, Policy::Restart, tune))?
            .done()
    }

    /// The service that runs the model which was named, or else the first.
    fn service(&self, cx: &Context) -> Result<Option<Server>> {
        let mut servers = Server::all(&cx.store, &cx.store.state()?).into_iter();
        let named = &self.flags.model;
        Ok(servers.find(|server| named.is_none() || server.workload.model == *named))
    }

    /// The flags on the command line are merged into the service's, so that what is measured can be applied.
    fn setup(
        &self,
        cx: &Context,
        baseline: &Build,
        service: Option<&Server>,
    ) -> Result<CheckSetup> {
        let mut setup = setup::for_stored_variant(cx, &baseline.variant, self.flags.clone())?;
        if let Some(server) = service {
            let mut typed = ServerArgs::parse(self.flags.args.as_deref().unwrap_or_default());
            if server.service.folder != cx.host.cwd {
                typed = typed.anchored(&cx.host.cwd);
            }
            setup.workload = Workload {
                env: setup.workload.env,
                ..server.workload.clone()
            };
            setup.workload.args.merge(&typed.without_secrets());
        }
        Ok(setup)
    }
}

/// Which back end is faster depends on the GPU and on the model, so a race without one of them says so first.
fn mention_the_missing_backend(cx: &Context, entrants: &[Candidate]) {
    let has = |backend| {
        let mut recipes = entrants
            .iter()
            .map(|entrant| &entrant.build.manifest.recipe);
        recipes.any(|recipe| recipe.backends().contains(&backend))
    };
    let (missing, profile) = match (has(Backend::Hip), has(Backend::Vulkan)) {
        (true, false) => (Backend::Vulkan, "vulkan-only"),
        (false, true) if !cx.host.needs_vulkan() => (Backend::Hip, "hip"),
        _ => return,
    };
    let advice = Advice::build_with(
        format!("{missing} may be faster, and is not built. To have it in the next race"),
        format!("-p {profile} --no-use"),
    );
    cx.progress
        .note(advice.about(&entrants[0].build.variant).to_string());
}
