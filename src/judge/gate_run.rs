//! Runs the planned gates, and pauses the services for no longer than necessary.

use super::plan::{self, Served, Stage, WITH_A_MODEL};
use super::verdict::any_failed;
use super::{Fault, GateResult, GateSettings, GateStatus, Gpu, Pair, Setup, Subject, routed};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::{Gate, Step};
use crate::deploy::{Activity, Server, ServiceStatus};
use crate::history::ServiceRecord;
use crate::server::client::ServerClient;
use crate::server::models::gguf;
use crate::server::router::{self, LoadState, UsableModel};
use crate::server::workload::Workload;

const SPARED: &str = "another gate failed, so the server was not kept waiting for this";

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// Somebody wants to see every gate's result.
    Inquiry,
    /// The build is to go into service. The services that would switch to it are checked too, and one failure decides.
    Upgrade,
}

pub struct GateRun<'a> {
    pub cx: &'a Context,
    pub build: &'a Build,
    /// The last good build, which this one is to be no worse than.
    pub baseline: Option<&'a Build>,
    pub setup: &'a Setup,
    pub occasion: Occasion,
}

/// What the gates made of one model.
struct Judged {
    results: Vec<GateResult>,
    fails_on_both_builds: bool,
}

impl GateRun<'_> {
    /// The services stay paused when this returns, so that the transaction can start them on either build.
    pub fn run(&self, gpu: &mut Gpu<'_, '_>) -> Result<Vec<GateResult>> {
        // List a router's models first, since a paused router cannot say which of them are in use.
        let main = self.main()?;
        let others = self.other_services()?;
        let stages = plan::plan(&self.settings(&main, &others), &main, &others);
        let mut results = Vec::new();
        for stage in &stages {
            if !any_failed(&results) {
                results.extend(self.run_stage(gpu, stage)?);
            }
        }
        Ok(results)
    }

    /// Always requires `device` for a GPU build on a machine with an AMD GPU, since a build that does not find the GPU
    /// would quietly run on the CPU.
    fn settings(&self, main: &Served, others: &[Served]) -> GateSettings {
        let mut settings = self.setup.settings.clone();
        if self.build.manifest.recipe.main_backend().is_some() && self.cx.host.has_amd_gpu() {
            settings.require(Gate::Device);
        }
        if !settings.has_chosen_operations {
            let served = others.iter().chain([main]);
            let models = served
                .flat_map(Served::models)
                .filter_map(|model| gguf::examine(model).ok());
            settings.operations_of_the_models = models
                .flat_map(|shape| shape.operations)
                .map(str::to_owned)
                .collect();
        }
        settings
    }

    fn main(&self) -> Result<Served> {
        let Setup {
            workload, settings, ..
        } = self.setup;
        let mut routed = Vec::new();
        if workload.is_a_router() && WITH_A_MODEL.iter().any(|gate| settings.wants(*gate)) {
            routed = routed::models(self.cx, workload, self.baseline.unwrap_or(self.build))?;
        }
        Ok(Served {
            service: None,
            workload: workload.clone(),
            routed,
        })
    }

    /// The running services that an upgrade would switch, and whose model or flags differ from those of the gates.
    fn other_services(&self) -> Result<Vec<Served>> {
        let cx = self.cx;
        let mut others = Vec::new();
        if self.occasion != Occasion::Upgrade {
            return Ok(others);
        }
        let state = cx.store.state()?;
        for server in Server::all(&cx.store, &state) {
            if state.followed_by(&server.service) != Some(&self.build.variant)
                || server.workload.serves(&self.setup.workload)
            {
                continue;
            }
            let status = ServiceStatus::of(cx, &server)?;
            if !status.healthy && status.state != Activity::Stuck {
                continue;
            }
            let workload = server.workload.with_env(&self.setup.workload.env);
            others.push(Served {
                routed: router::usable_models(cx, &workload, &server.routed_models()?),
                service: Some(server.name),
                workload,
            });
        }
        Ok(others)
    }

    fn run_stage(&self, gpu: &mut Gpu<'_, '_>, stage: &Stage) -> Result<Vec<GateResult>> {
        let mut results = Vec::new();
        let mut broken_on_both = Vec::new();
        for UsableModel {
            workload,
            is_in_use,
        } in &stage.models
        {
            if any_failed(&results) || (!is_in_use && !results.is_empty()) {
                break;
            }
            let mut judged = self.run_gates(gpu, stage, workload)?;
            for result in &mut judged.results {
                result.detail = format!("{}{}", label(stage, workload), result.detail);
            }
            if judged.fails_on_both_builds {
                broken_on_both.push(judged.results);
            } else {
                results.extend(judged.results);
            }
        }
        // A model that fails on both builds counts as skipped, unless no other model has shown that the build works.
        if results.is_empty() {
            return Ok(broken_on_both.into_iter().flatten().collect());
        }
        for model in broken_on_both {
            if let Some(mut failed) = model.into_iter().find(|it| it.fault().is_some()) {
                failed.status = GateStatus::Skipped;
                results.push(failed);
            }
        }
        Ok(results)
    }

    fn run_gates(
        &self,
        gpu: &mut Gpu<'_, '_>,
        stage: &Stage,
        workload: &Workload,
    ) -> Result<Judged> {
        let settings = &GateSettings {
            depth_to_reach: self.depth_to_reach(&stage.settings, workload)?,
            ..stage.settings.clone()
        };
        let mut pair = self.pair(settings, workload);
        let spares_the_pause =
            self.occasion == Occasion::Upgrade && gpu.transaction.would_pause_any()?;
        let mut is_gpu_free = false;
        let mut results = Vec::new();
        let gates = stage.gates();
        for (index, &gate) in gates.iter().enumerate() {
            let needs_the_gpu = match gate {
                Gate::Command => settings.command.is_some(),
                _ => {
                    WITH_A_MODEL.contains(&gate)
                        && workload.model.as_ref().is_some_and(|it| it.is_file())
                }
            };
            if needs_the_gpu && spares_the_pause && any_failed(&results) {
                results.push(GateResult {
                    name: gate,
                    status: GateStatus::Skipped,
                    detail: SPARED.into(),
                    speed: None,
                });
                continue;
            }
            if needs_the_gpu && !is_gpu_free {
                self.free_the_gpu(gpu, &mut pair, settings, workload)?;
                is_gpu_free = true;
            }
            let name = format!("{gate} ({} of {})", index + 1, gates.len());
            let _step = self.cx.progress.start(Step::Check, name);
            let mut result = pair.judge(gate)?;
            if result.fault() == Some(Fault::OutOfMemory) && !is_gpu_free {
                pair.start_over();
                self.free_the_gpu(gpu, &mut pair, settings, workload)?;
                is_gpu_free = true;
                result = pair.judge(gate)?;
            }
            results.push(result);
        }
        results.sort_by_key(|result| result.name);
        Ok(Judged {
            fails_on_both_builds: any_failed(&results) && pair.has_seen_the_old_build_fail(),
            results,
        })
    }

    /// The deepest request to this model in the last month.
    fn depth_to_reach(&self, settings: &GateSettings, workload: &Workload) -> Result<Option<u32>> {
        if !settings.goes_as_deep_as_users {
            return Ok(None);
        }
        let cx = self.cx;
        let model = workload.route.as_ref().map_or("", |route| &route.name);
        let mut servers = Server::all(&cx.store, &cx.store.state()?);
        servers.retain(|server| server.workload.sources() == workload.sources());
        let records = servers
            .iter()
            .map(|server| ServiceRecord::read(&cx.store, &server.name));
        Ok(records
            .filter_map(|record| record.requests.deepest(model, cx.host.today))
            .max())
    }

    fn pair<'a>(&'a self, settings: &'a GateSettings, workload: &Workload) -> Pair<'a> {
        let subject = |name: &str, build: &Build, workload: &Workload| Subject {
            name: name.to_owned(),
            build: build.clone(),
            workload: workload.clone(),
        };
        let (old_name, new_name) = match (self.baseline, &settings.old_workload) {
            (None, _) => ("", "the build"),
            (Some(_), None) => ("the old build", "the new build"),
            (Some(_), Some(_)) => ("the old upload", "the new upload"),
        };
        let old_workload = settings.old_workload.as_ref().unwrap_or(workload);
        let old = self
            .baseline
            .map(|build| subject(old_name, build, old_workload));
        Pair::new(
            self.cx,
            settings,
            subject(new_name, self.build, workload),
            old,
        )
    }

    /// Questions the running service before pausing it, so that the old build need not be loaded during the pause.
    fn free_the_gpu(
        &self,
        gpu: &mut Gpu<'_, '_>,
        pair: &mut Pair<'_>,
        settings: &GateSettings,
        workload: &Workload,
    ) -> Result<()> {
        gpu.transaction.wait_for_quiet()?;
        if (settings.wants(Gate::Answers) || settings.measures_the_server())
            && let Some((server, client)) =
                self.idle_service(gpu, settings.old_workload.as_ref().unwrap_or(workload))?
        {
            server.with_own_requests(self.cx, || pair.ask_the_service(client))?;
        }
        gpu.free()
    }

    /// The service that runs the last good build with this model and these flags, if it is idle.
    fn idle_service(
        &self,
        gpu: &Gpu<'_, '_>,
        workload: &Workload,
    ) -> Result<Option<(Server, ServerClient)>> {
        let cx = self.cx;
        let Some(baseline) = self.baseline else {
            return Ok(None);
        };
        let state = cx.store.state()?;
        for server in Server::all(&cx.store, &state) {
            if !server.workload.serves(workload)
                || state.build_of(&server.service) != Some(baseline.id())
            {
                continue;
            }
            let status = ServiceStatus::of(cx, &server)?;
            if !status.healthy || status.up_to_date == Some(false) {
                continue;
            }
            let client = server
                .client()?
                .for_workload(workload, self.setup.settings.time_limit);
            // Asking a router for a model that is not loaded could push out one that somebody uses.
            let is_loaded = workload.route.is_none()
                || client
                    .routed_model()
                    .is_some_and(|model| model.state() == LoadState::Loaded);
            if is_loaded && gpu.transaction.is_idle_soon(&server)? {
                return Ok(Some((server, client)));
            }
        }
        Ok(None)
    }
}

/// The words that say which service and which of a router's models a result is about.
fn label(stage: &Stage, workload: &Workload) -> String {
    let mut label = String::new();
    if let Some(service) = &stage.service {
        label += &format!("the service {service}: ");
    }
    if let Some(route) = &workload.route {
        label += &format!("{}: ", route.name);
    }
    label
}
