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
use crate::base::types::{Advice, Backend, Check, Gate, ModelChoice};
use crate::deploy::{Policy, Server, Transaction};
use crate::judge::choice::Choice;
use crate::judge::{GateSettings, GpuRequest, Setup, Tool, routed, with_the_gpu};
use crate::server::models::{ModelError, refuse_unusable_model};
use recent::Findings;

pub struct Tuned {
    pub model: PathBuf,
    /// The first candidate is the user's present setup.
    pub candidates: Vec<Candidate>,
    pub winner: usize,
    /// A candidate that may be much faster than the winner, though the runs varied too much to tell.
    pub in_doubt: Option<usize>,
    /// Whether some contest ended for lack of time.
    pub ran_out_of_time: bool,
    /// The service whose model this is.
    pub service: Option<Server>,
    /// The router's name for the model, if a router serves it. The model's flags are then in the user's own preset.
    pub routed_as: Option<String>,
    /// The flags that were typed, on top of the service's.
    pub typed: ServerArgs,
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

/// The user's present setup, which the tuning starts from.
struct Start {
    build: Build,
    choice: Choice,
    /// The typed flags, to be raced against the service's own. Empty if there is no service.
    typed: ServerArgs,
}

impl TuneCommand<'_> {
    /// `show` gets the results before they are applied, so that half an hour's work is seen even if that fails.
    pub fn run(&self, cx: &Context, show: impl FnOnce(&Tuned) -> Result<()>) -> Result<Tuned> {
        let Start {
            build,
            mut choice,
            typed,
        } = self.start(cx)?;
        let service = choice.service.take();
        let Setup {
            workload,
            settings,
            hooks,
        } = choice.resolve();
        let workload = routed::one_model(cx, workload, &build)?;
        refuse_unusable_model(workload.model.as_deref())?;
        let model = workload
            .model
            .clone()
            .ok_or(ModelError::none_set("tune", ""))?;
        let routed_as = workload.route.as_ref().map(|route| route.name.clone());
        let workload = workload.without_its_router();
        let entrants = Candidate::all(cx, build, self.builds, &workload, &typed)?;
        let settings = for_a_contest(settings, &entrants);
        if self.builds.is_empty() {
            mention_the_missing_backend(cx, &entrants);
        }
        let key = recent::key(cx, &settings, &entrants);
        let conclude = |findings: Findings, transaction: &mut Transaction<'_>| {
            let mut tuned = Tuned {
                model: model.clone(),
                candidates: findings.candidates,
                winner: findings.winner.place,
                in_doubt: findings.winner.in_doubt,
                ran_out_of_time: findings.ran_out_of_time,
                service,
                routed_as,
                typed,
                undo: Vec::new(),
            };
            show(&tuned)?;
            if self.applies {
                tuned.undo = tuned.apply(cx, transaction)?;
            }
            Ok(tuned)
        };

        if self.applies
            && let Some(findings) = recent::load(cx, key, &entrants, self.time)
        {
            cx.progress
                .note("nothing has changed since the last tuning, so its result is applied");
            return Transaction::run(cx, Policy::Restart, |transaction| {
                conclude(findings, transaction)
            });
        }
        let request = GpuRequest {
            hooks: &hooks,
            policy: Policy::Restart,
            reason: PauseReason::Tune,
        };
        with_the_gpu(cx, &request, |gpu| {
            gpu.free()?;
            let findings = search::run(cx, &settings, &model, entrants, self.time)?;
            recent::save(cx, key, &findings);
            conclude(findings, gpu.transaction)
        })
    }

    /// The present setup comes from the service that runs the named model. With no model named, it is the first
    /// service's.
    fn start(&self, cx: &Context) -> Result<Start> {
        let mut typed = ServerArgs::parse(self.flags.args.as_deref().unwrap_or_default());
        let mut flags = self.flags.clone();
        flags.model = typed.take_hub_name()?.map(ModelChoice::Hub).or(flags.model);
        let choose = |build: &Build| Choice::for_stored_variant(cx, &build.variant, flags.clone());

        let mut routed_model = None;
        let service = if flags.model.is_some() {
            let named = choose(&cx.store.find_build(None)?)?;
            routed_model = named.workload.route.map(|route| route.name);
            named.service
        } else {
            Server::all(&cx.store, &cx.store.state()?)
                .into_iter()
                .next()
        };
        let Some(server) = service else {
            let build = cx.store.find_build(None)?;
            return Ok(Start {
                choice: choose(&build)?,
                build,
                typed: ServerArgs::default(),
            });
        };

        let build = server.build(&cx.store)?;
        let mut choice = choose(&build)?;
        choice.workload = server.workload.with_env(&choice.workload.env);
        if let Some(name) = routed_model {
            choice.workload = routed::named_model(cx, &choice.workload, &build, &name)?;
        }
        if server.service.folder != cx.host.cwd {
            typed = typed.anchored(&cx.host.cwd);
        }
        choice.service = Some(server);
        Ok(Start {
            build,
            choice,
            typed: typed.without_secrets(),
        })
    }
}

/// All the entrants get the same test, through the server, and must give the same output.
fn for_a_contest(mut settings: GateSettings, entrants: &[Candidate]) -> GateSettings {
    settings.gates = [Gate::Answers, Gate::Perplexity].into();
    settings.required.clear();
    settings.allows_a_better_perplexity = false;
    settings.speed.tool = Tool::Server;
    if let Some(smallest) = entrants.iter().filter_map(|it| it.workload.context()).min() {
        settings.speed.largest_context = smallest;
    }
    settings
}

/// Suggests building HIP or Vulkan if no entrant has it, since the faster back end depends on the GPU and the model.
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
