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

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::store::{Build, PauseReason};
use crate::base::types::{Advice, Backend, Check, ModelChoice};
use crate::deploy::{Policy, Server, Transaction};
use crate::judge::gates::Hooks;
use crate::judge::measure::CheckSetup;
use crate::judge::{routed, setup};
use crate::server::models::{ModelError, refuse_unusable_model};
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
    /// The router's name for the model, whose flags are then in the user's own preset.
    pub routed_as: Option<String>,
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
        let (service, baseline, CheckSetup { check, workload }) = self.subject(cx)?;
        refuse_unusable_model(workload.model.as_deref())?;
        let model = workload
            .model
            .clone()
            .ok_or(ModelError::none_set("tune", ""))?;
        let routed_as = workload.route.as_ref().map(|route| route.name.clone());
        let workload = workload.without_its_router();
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
                routed_as,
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

    /// The service that runs the model which was named, or else the first; its build; and what it runs.
    fn subject(&self, cx: &Context) -> Result<(Option<Server>, Build, CheckSetup)> {
        let mut servers = Server::all(&cx.store, &cx.store.state()?).into_iter();
        let mut typed = ServerArgs::parse(self.flags.args.as_deref().unwrap_or_default());
        let mut flags = self.flags.clone();
        flags.model = typed.take_hub_name()?.map(ModelChoice::Hub).or(flags.model);
        let setup_with = |build: &Build, flags| {
            routed::narrowed(
                cx,
                setup::for_stored_variant(cx, &build.variant, flags)?,
                build,
            )
        };

        let current = cx.store.find_build(None);
        let mut chosen = None;
        let service = if flags.model.is_some() {
            let named = chosen.insert(setup_with(&cx.store.find_build(None)?, flags.clone())?);
            servers.find(|server| match named.workload.route {
                Some(_) => {
                    server.workload.is_a_router() && server.workload.folder == named.workload.folder
                }
                None => server.workload.model == named.workload.model,
            })
        } else {
            servers.next()
        };
        let Some(server) = service else {
            let current = current?;
            let setup = setup_with(&current, flags)?;
            return Ok((None, current, setup));
        };

        // The flags on the command line are merged into the service's, so that what is measured can be applied.
        let build = server.build(&cx.store)?;
        let mut setup = setup::for_stored_variant(cx, &build.variant, flags)?;
        let workload = match chosen {
            Some(named) if named.workload.route.is_some() => named.workload,
            _ => server.workload.clone(),
        };
        setup.workload = workload.with_env(&setup.workload.env);
        let mut setup = routed::narrowed(cx, setup, &build)?;
        if server.service.folder != cx.host.cwd {
            typed = typed.anchored(&cx.host.cwd);
        }
        setup.workload.args.merge(&typed.without_secrets());
        Ok((Some(server), build, setup))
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
