//! What goes wrong, with which build and which flags, and what could be changed about that.

use serde_json::Value;

use super::TroubleshootCommand;
use super::safe_settings::SafeSetting;
use super::search::{Change, Edit};
use crate::actions::adoption::name_of_build;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::{self, ServerArgs};
use crate::base::store::Build;
use crate::base::types::{BuildId, Check, ModelChoice, holds_a_secret, text};
use crate::build::{recipe, runtime, toolchain};
use crate::deploy::Server;
use crate::history::{Incident, NightOutcome, ServiceRecord, nights};
use crate::judge::choice::Choice;
use crate::judge::workout::Exercise;
use crate::judge::{GateSettings, Hooks, Kind, Setup, Subject, routed};
use crate::server::help::Help;
use crate::server::models::{ModelError, refuse_unusable_model};
use crate::server::workload::Workload;
use crate::server::{PROGRAM, private};

/// Flags that are never dropped in a trial, since the server would do a different job without them.
const ESSENTIAL_FLAGS: [&str; 10] = [
    "--mmproj",
    "--lora",
    "--lora-scaled",
    "--model",
    "--alias",
    "--api-key",
    "--embedding",
    "--rerank",
    "--pooling",
    "--cors-origins",
];
/// How many other builds of the same variant are tried, the newest first.
const MOST_SIBLINGS: usize = 4;

pub struct Case {
    pub build: Build,
    pub workload: Workload,
    pub service: Option<Server>,
    /// The flags that were typed, on top of the service's.
    pub typed: ServerArgs,
    pub settings: GateSettings,
    pub hooks: Hooks,
    pub request: Option<Value>,
    pub depth: Option<u32>,
    pub safe_settings: Vec<SafeSetting>,
}

impl Case {
    pub fn of(cx: &Context, command: &TroubleshootCommand<'_>) -> Result<Self> {
        let mut typed = ServerArgs::parse(command.args).anchored(&cx.host.cwd);
        let model = typed
            .take_hub_name()?
            .map(ModelChoice::Hub)
            .or(command.model.clone());
        let incident = ServiceRecord::last_incident(&cx.store);
        let own_service = service_meant(cx, incident.as_ref())?.filter(|_| model.is_none());
        let build = build_meant(cx, command.build, own_service.as_ref(), incident.as_ref())?;
        toolchain::unpack_if_packed(cx, &build)?;

        let flags = Check {
            model,
            ..Check::default()
        };
        let mut choice = Choice::for_stored_variant(cx, &build.variant, flags)?;
        let service = own_service.or(choice.service.take());
        let Setup {
            mut workload,
            mut settings,
            hooks,
        } = choice.resolve();
        let incident = incident.filter(|it| {
            service
                .as_ref()
                .is_some_and(|server| server.name == it.service)
        });
        if workload.route.is_none()
            && let Some(server) = &service
        {
            workload = server
                .workload
                .with_env(&recipe::settings_of(cx, &build.variant, &cx.store.state()?)?.env);
        }
        if workload.is_a_router()
            && let Some(name) = incident.as_ref().and_then(|it| it.model.as_ref())
        {
            workload = routed::named_model(cx, &workload, &build, name)?;
        }
        let workload = routed::one_model(cx, workload, &build)?;
        let depth_in_use = service.as_ref().and_then(|server| {
            let model = workload.route.as_ref().map_or("", |route| &route.name);
            ServiceRecord::read(&cx.store, &server.name)
                .requests
                .deepest(model, cx.host.today)
        });
        let mut workload = workload.without_its_router();
        workload.args.merge(&typed.without_secrets());
        if workload.model.is_none() && command.command.is_none() {
            return Err(ModelError::none_set("troubleshoot", "").into());
        }
        refuse_unusable_model(workload.model.as_deref())?;

        settings.command.clone_from(&command.command);
        settings.speed.depths = vec![0];
        let help = Help::of(
            &build.bin().join(PROGRAM),
            &workload.runtime(cx, &build)?,
            settings.time_limit,
        )?;
        Ok(Self {
            safe_settings: SafeSetting::all_for(
                &workload,
                &build.manifest.recipe.backends(),
                &help,
            ),
            depth: command
                .depth
                .or(incident.and_then(|it| it.depth))
                .or(depth_in_use),
            request: command.request.clone(),
            typed: typed.without_secrets(),
            build,
            workload,
            service,
            settings,
            hooks,
        })
    }

    /// The exercises for one load of the model. If the user gave a command, that is the only exercise.
    pub fn exercises(&self) -> Vec<Exercise> {
        if self.settings.command.is_some() {
            return vec![Exercise::Command];
        }
        let mut exercises = vec![Exercise::Load];
        exercises.extend(self.request.as_ref().map(|_| Exercise::Request));
        let has_a_projector = self.workload.value("--mmproj").is_some();
        let kinds = Kind::all_for(self.workload.purpose()).iter().copied();
        let asked = kinds
            .filter(|kind| kind.tests_the_model() && (*kind != Kind::Picture || has_a_projector));
        exercises.extend(asked.map(Exercise::Questions));
        if exercises.contains(&Exercise::Questions(Kind::Chat)) {
            exercises.extend(self.depth.map(Exercise::Depth));
        }
        exercises
    }

    /// One edit for each of the user's flags and variables that may be dropped. Keys, addresses and the model stay.
    pub fn drops(&self) -> Vec<Edit> {
        let kept = Vec::from_iter(ESSENTIAL_FLAGS.into_iter().chain(private::left_out()));
        let mut names: Vec<String> = Vec::new();
        for argument in self.workload.args.iter() {
            let is_listed = names.iter().any(|name| argument.is(name));
            if !is_listed && !kept.iter().any(|flag| argument.is(flag)) {
                names.push(argument.flag.clone());
            }
        }
        for (name, value) in &self.workload.env {
            let is_kept = kept.iter().any(|flag| flags::variable(flag) == Some(name));
            if !is_kept && !holds_a_secret(name, value) {
                names.push(name.clone());
            }
        }
        names.into_iter().map(Edit::Drop).collect()
    }

    /// Two groups of builds to try: the others of the same variant, and the newest of each other variant. CPU-only
    /// builds are left out unless the failing build is one too.
    pub fn other_builds(&self, cx: &Context) -> Result<[Vec<BuildId>; 2]> {
        let state = cx.store.state()?;
        let is_for_a_gpu = |build: &Build| build.manifest.recipe.main_backend().is_some();
        let mut groups = [Vec::new(), Vec::new()];
        for (name, variant) in &state.variants {
            let is_a_sibling = *name == self.build.variant;
            let entries = variant.history.iter().rev();
            for entry in entries.take(if is_a_sibling { usize::MAX } else { 1 }) {
                if let Ok(Some(build)) = cx.store.build(&entry.id, name)
                    && entry.id != *self.build.id()
                    && build.program(PROGRAM).is_some()
                    && (is_for_a_gpu(&build) || !is_for_a_gpu(&self.build))
                    && runtime::can_run_here(&cx.host, &build, &self.workload.env)
                {
                    groups[usize::from(!is_a_sibling)].push(entry.id.clone());
                }
            }
        }
        groups[0].truncate(MOST_SIBLINGS);
        Ok(groups)
    }

    /// The build and the workload that a change leads to.
    pub fn changed(&self, cx: &Context, change: &Change) -> Result<Subject> {
        let mut build = self.build.clone();
        let mut workload = self.workload.clone();
        for edit in change {
            match edit {
                Edit::Build(id) => {
                    build = cx.store.find_build(Some(id))?;
                    toolchain::unpack_if_packed(cx, &build)?;
                    workload = workload.with_env(
                        &recipe::settings_of(cx, &build.variant, &cx.store.state()?)?.env,
                    );
                }
                Edit::Drop(name) => {
                    workload.args.remove(name);
                    workload.env.remove(name);
                }
                Edit::Add(words) => {
                    for setting in self.safe_setting(words).iter() {
                        workload.args.merge(&setting.args());
                        workload.env.extend(setting.variable.clone());
                    }
                }
                Edit::Cpu => workload.args.set("--device", "none"),
            }
        }
        Ok(Subject {
            name: self.label(cx, change),
            build,
            workload,
        })
    }

    pub fn safe_setting(&self, words: &str) -> Option<&SafeSetting> {
        self.safe_settings
            .iter()
            .find(|setting| setting.words() == words)
    }

    /// A change in a few words, such as "without -fa on".
    pub fn label(&self, cx: &Context, change: &Change) -> String {
        let (mut parts, mut dropped, mut added) = (Vec::new(), Vec::new(), Vec::new());
        for edit in change {
            match edit {
                Edit::Build(id) => parts.push(format!("the build {}", build_in_words(cx, id))),
                Edit::Drop(name) => dropped.push(self.as_it_is_set(name)),
                Edit::Add(words) => added.push(words.clone()),
                Edit::Cpu => parts.push("on the CPU".to_owned()),
            }
        }
        for (word, list, noun) in [
            ("without", dropped, "flags and variables"),
            ("with", added, "safe settings"),
        ] {
            match &list[..] {
                [] => {}
                [first, _, _, _, ..] => {
                    parts.push(format!("{word} {first} and {} more {noun}", list.len() - 1))
                }
                few => parts.push(format!("{word} {}", few.join(" "))),
            }
        }
        if parts.is_empty() {
            return "unchanged".to_owned();
        }
        parts.join(", ")
    }

    /// One of the user's flags or variables, with its value.
    pub fn as_it_is_set(&self, name: &str) -> String {
        match self.workload.env.get(name) {
            Some(value) => format!("{name}={}", text::quote_sh(value)),
            None => {
                ServerArgs::from_iter(self.workload.args.iter().filter(|it| it.is(name)).cloned())
                    .to_string()
            }
        }
    }
}

fn build_in_words(cx: &Context, id: &BuildId) -> String {
    match (cx.store.state(), cx.store.find_build(Some(id))) {
        (Ok(state), Ok(build)) => name_of_build(&state, &build.variant, id),
        _ => format!("{id:.8}"),
    }
}

/// The service of the newest incident, or else the first.
fn service_meant(cx: &Context, incident: Option<&Incident>) -> Result<Option<Server>> {
    let mut servers = Server::all(&cx.store, &cx.store.state()?);
    servers.sort_by_key(|server| incident.is_none_or(|it| it.service != server.name));
    Ok(servers.into_iter().next())
}

/// The build that was named, else one that a night has held since the last incident, else the one in use.
fn build_meant(
    cx: &Context,
    typed: Option<&str>,
    service: Option<&Server>,
    incident: Option<&Incident>,
) -> Result<Build> {
    if typed.is_some() {
        return cx.store.find_build(typed);
    }
    let mut nights = nights::read(&cx.store, &[]);
    // Ignore nights that only skipped banned versions, so that the night which held the build still counts as the last.
    nights.retain(|night| night.id.is_some() || night.skipped.is_empty());
    if let Some(night) = nights.pop()
        && night.outcome == NightOutcome::Held
        && incident.is_none_or(|it| it.time < night.time)
        && let Some(id) = &night.id
        && let Ok(Some(build)) = cx.store.lookup_build(id)
    {
        cx.progress.note(format!(
            "looking at the build {id:.8}, which the last night held"
        ));
        return Ok(build);
    }
    match service {
        Some(server) => server.build(&cx.store),
        None => cx.store.find_build(None),
    }
}
