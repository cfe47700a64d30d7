//! `build`, `fetch`, `update` and `plan`: a variant goes through the pipeline, as far as each of them asks.

use std::path::PathBuf;

use super::follow::{self, FollowCommand, Taken};
use super::gc::with_room;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{Distro, Tools};
use crate::base::store::State;
use crate::base::types::{Advice, BuildId, FinishedPins, Recipe, Warning};
use crate::build::pipeline::{BuildRequest, Built, Materials, Preview, Refresh};
use crate::build::recipe::{Lock, Variant};
use crate::deploy::{self, Draft, Policy, Snapshot, Switch, SwitchResult};
use crate::history::objection::Objection;
use crate::judge::door;

/// A variant, and how far its versions may move.
pub struct BuildCommand<'a> {
    pub variant: &'a Variant,
    pub refresh: Refresh,
    pub locked: bool,
    pub rebuilds: bool,
}

/// What the user has said of making the new build the current one.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Yes,
    No,
    Unsaid,
}

pub struct Activated {
    pub built: Built,
    pub result: SwitchResult,
}

pub struct Followed {
    pub activated: Activated,
    pub has_changed: bool,
}

pub struct Fetched {
    pub materials: Materials,
    pub lock: PathBuf,
    /// What the lock held before.
    pub before: Option<FinishedPins>,
}

/// Starts to follow a publisher, whose newest build is then activated like one that was compiled here.
///
/// A variant that is followed already stays on its build, since only a night judges what comes next.
pub fn start_following(
    cx: &Context,
    command: FollowCommand<'_>,
    mut wanted: Use,
    policy: Policy,
) -> Result<Followed> {
    let before = cx.store.state()?;
    let Taken {
        variant,
        built,
        first_seen,
    } = command.take(cx)?;
    if first_seen.is_none() && wanted == Use::Unsaid {
        wanted = Use::No;
    }
    let snapshot = Snapshot::of(&cx.store, &variant)?;
    let activated =
        BuildCommand::new(cx, &variant, false).activate(cx, built, &snapshot, wanted, policy)?;
    if let Some(time) = first_seen {
        follow::note_time(cx, &variant.name, time)?;
    }
    Ok(Followed {
        has_changed: cx.store.state()? != before || !activated.built.reused,
        activated,
    })
}

impl<'a> BuildCommand<'a> {
    /// Keeps the pins, except those that a trial's flags name.
    pub fn new(cx: &Context, variant: &'a Variant, locked: bool) -> Self {
        let mut refresh = Refresh::for_flags_of(variant);
        if locked || cx.http.offline {
            refresh = Refresh::default();
        }
        Self {
            variant,
            refresh,
            locked,
            rebuilds: false,
        }
    }

    pub fn build(&self, cx: &Context, wanted: Use, policy: Policy) -> Result<Activated> {
        mention_gpus_left_out(cx, self.variant);
        let snapshot = Snapshot::of(&cx.store, self.variant)?;
        let built = match self.variant.selection.publisher() {
            Some(publisher) if !self.rebuilds => {
                follow::take_again(cx, &self.variant.name, publisher)?
            }
            _ => self.run(cx, BuildRequest::build)?,
        };
        self.activate(cx, built, &snapshot, wanted, policy)
    }

    /// Makes a build its variant's newest, and the current one unless something speaks against that.
    pub fn activate(
        &self,
        cx: &Context,
        built: Built,
        snapshot: &Snapshot,
        wanted: Use,
        policy: Policy,
    ) -> Result<Activated> {
        let state = cx.store.state()?;
        let mut switch = match wanted {
            Use::No => Switch::Never,
            Use::Unsaid if self.variant.parent.is_some() => Switch::IfVariantIsCurrent,
            Use::Unsaid | Use::Yes => Switch::Always,
        };
        if wanted != Use::Yes
            && let Some(objection) = self.objection(cx, &state, &built, switch)?
        {
            cx.progress.warn(self.keeping_the_old(&state, &objection));
            // Do not make this the variant's newest build: the services run that build, and nights compare with it.
            if state.is_in_use(&self.variant.name) {
                let result = SwitchResult::SetAside;
                return Ok(Activated { built, result });
            }
            switch = Switch::Never;
        }
        let advance = |draft: &mut Draft<'_>| draft.advance(self.variant, &built, switch, snapshot);
        let advanced = match wanted {
            Use::Yes => deploy::change(cx, policy, advance)?,
            Use::No | Use::Unsaid => door::change(
                cx,
                policy,
                "to switch all the same, add --use to the command",
                advance,
            )?,
        };
        advanced.mention_what_was_left(&*cx.progress, &self.variant.name);
        Ok(Activated {
            built,
            result: advanced.result,
        })
    }

    /// Why the new build should not replace the build in use. `None` if there is no reason, or no build to replace.
    fn objection(
        &self,
        cx: &Context,
        state: &State,
        built: &Built,
        switch: Switch,
    ) -> Result<Option<Objection>> {
        let Variant { name, settings, .. } = self.variant;
        let Some(old) = self.build_to_be_replaced(state, switch) else {
            return Ok(None);
        };
        if old == built.build.id() {
            return Ok(None);
        }
        let old = cx.store.build(old, name).ok().flatten();
        Objection::against(cx, &built.build, old.as_ref(), settings)
    }

    fn build_to_be_replaced<'s>(&self, state: &'s State, switch: Switch) -> Option<&'s BuildId> {
        let name = &self.variant.name;
        if switch.applies(state, name) {
            return state.current.as_ref().map(|current| &current.id);
        }
        let mut services = state.services.values();
        let follower = services.find(|service| service.variant.as_ref() == Some(name))?;
        state.build_of(follower)
    }

    fn keeping_the_old(&self, state: &State, objection: &Objection) -> Warning {
        let text = format!("The build in use stays, because the new one {objection}.");
        let advice = Advice::build_with("To switch to it all the same", "--use");
        Warning::known("not-switched", text, Some(advice)).about(&self.variant.words(state))
    }

    pub fn preview(&self, cx: &Context) -> Result<Preview> {
        mention_gpus_left_out(cx, self.variant);
        self.run(cx, BuildRequest::preview)
    }

    pub fn fetch(&self, cx: &Context) -> Result<Fetched> {
        let lock = Lock::path_of(&cx.store, self.variant);
        let before = Lock::pins_of(&cx.store, self.variant)?;
        let materials = self.run(cx, BuildRequest::fetch)?;
        Ok(Fetched {
            materials,
            lock,
            before,
        })
    }

    /// Runs the pipeline as far as `stop`. An error points at the line of the recipe that caused it.
    fn run<T>(
        &self,
        cx: &Context,
        stop: fn(&BuildRequest<'a>, &Context) -> Result<T>,
    ) -> Result<T> {
        let mut request = BuildRequest::of(&cx.store, self.variant, self.refresh, self.locked)?;
        request.rebuilds = self.rebuilds;
        with_room(cx, || stop(&request, cx)).map_err(|error| self.variant.locate(error))
    }
}

/// Has the system's package manager install what is missing. If that fails, the build then says what it lacks.
pub fn install_tools(cx: &Context, recipe: &Recipe) -> Result<()> {
    let mut needs = Tools::missing(&cx.host, &recipe.backends());
    if recipe.has_vulkan() {
        needs.extend(cx.host.missing_to_run_vulkan());
    }
    let needs = Tools::with_useful(&cx.host, needs);
    if needs.is_empty() {
        return Ok(());
    }
    let Some(line) = Distro::of(&cx.host).install_line(&needs) else {
        return Ok(());
    };
    cx.progress.note(format!("running: {line}"));
    let mut shell = std::process::Command::new("/bin/sh");
    if !shell
        .args(["-c", &line])
        .stdout(std::io::stderr())
        .status()?
        .success()
    {
        cx.progress.warn("the package manager failed");
    }
    Ok(())
}

fn mention_gpus_left_out(cx: &Context, variant: &Variant) {
    let targets = &variant.recipe.targets;
    let has_hip = variant.recipe.has_hip();
    for target in &variant.unserved {
        let outcome = if has_hip {
            "it is left out; `-p vulkan` would reach it"
        } else {
            "this is built with Vulkan"
        };
        let product = target.product();
        cx.progress.note(format!(
            "ROCm does not serve {target} ({product}), so {outcome}"
        ));
    }
    for gpu in cx.host.gpus() {
        let target = &gpu.target;
        if !has_hip || targets.contains(target) || variant.unserved.contains(target) {
            continue;
        }
        let product = cx.host.name_of(gpu);
        if cx.host.has_gpu_for(targets) && target.needs_vulkan() {
            cx.progress.note(format!(
                "leaving out {target} ({product}), which ROCm does not serve; `-p vulkan` would reach it"
            ));
        } else if cx.host.has_gpu_for(targets) {
            cx.progress
                .note(format!("leaving out {target} ({product}); `rocbake run` hides it, and --target would add it"));
        } else {
            cx.progress.warn(format!(
                "this build will not run on this machine's {target} ({product})"
            ));
        }
    }
}
