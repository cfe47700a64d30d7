//! Turns what was typed for the good and the bad end into pins.

use super::{BisectError, Bisection, Project};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::{
    Check, Gate, PatchSetPin, Pins, Recipe, RocmVersion, Settings, SourceRequest, ToolchainChoice,
    VersionRequest,
};
use crate::build::pipeline::{BuildRequest, Refresh, Versions};
use crate::build::recipe::RecipeError;
use crate::deploy::Policy;
use crate::judge::choice::Choice;

impl<'a> Bisection<'a> {
    /// Each end is a build, a ROCm version or a git ref. A ref belongs to the patch set if the patch set names its own
    /// base commit, and otherwise to llama.cpp.
    pub fn between(
        cx: &'a Context,
        good: &str,
        bad: &str,
        mut flags: Check,
        policy: Policy,
    ) -> Result<Self> {
        let good_build = cx.store.lookup_build(good)?;
        let bad_build = cx.store.lookup_build(bad)?;
        let template = match bad_build.as_ref().or(good_build.as_ref()) {
            Some(build) => build.clone(),
            None => cx.store.find_build(None)?,
        };
        let backends = template.manifest.recipe.backends();
        if good_build
            .iter()
            .any(|good| good.manifest.recipe.backends() != backends)
        {
            return Err(BisectError::NoRange("the two builds have different back ends").into());
        }
        // Whoever gives a command and names no gate wants that command alone to judge.
        if flags.command.is_some() && flags.gates.is_none() {
            flags.gates = Some(vec![Gate::Command]);
        }
        let good = pins_of(cx, &template, good, good_build)?;
        let bad = pins_of(cx, &template, bad, bad_build)?;
        Ok(Self {
            cx,
            setup: Choice::for_stored_variant(cx, &template.variant, flags)?.resolve(),
            policy,
            project: Project::that_differs_in(&good, &bad)?,
            good,
            bad,
            template,
        })
    }
}

fn pins_of(cx: &Context, template: &Build, typed: &str, build: Option<Build>) -> Result<Pins> {
    if let Some(build) = build {
        return Ok(build.manifest.pins.into());
    }
    let base = &template.manifest.pins;
    let project = match base.leading_patch_set() {
        Some(_) => Project::PatchSet,
        None => Project::LlamaCpp,
    };
    // A branch has most likely moved since the template was built.
    let is_a_ref = typed.parse::<RocmVersion>().is_err();
    let refresh = Refresh {
        rocm: false,
        source: is_a_ref && project == Project::LlamaCpp,
        patch_set: is_a_ref && project == Project::PatchSet,
    };
    resolve(
        cx,
        template,
        base,
        &asking_for(template, base, project, typed)?,
        refresh,
    )
}

/// The template's recipe, changed to ask for the `typed` ROCm version or git ref. Every other version is requested as
/// it was in `base`.
pub fn asking_for(template: &Build, base: &Pins, project: Project, typed: &str) -> Result<Recipe> {
    let reference = typed.parse()?;
    let mut recipe = Recipe {
        toolchain: base.toolchain.as_ref().map(|pin| pin.asked.clone()),
        source: base.source.asked.clone(),
        patch_set: base.patch_set.as_ref().and_then(PatchSetPin::request),
        ..template.manifest.recipe.clone()
    };
    if let Ok(version) = typed.parse() {
        let toolchain = recipe.toolchain.as_mut().ok_or(RecipeError::NoRocm)?;
        toolchain.choice = ToolchainChoice::Version(VersionRequest::Exact(version));
        toolchain.sha256 = None;
    } else if project == Project::PatchSet
        && let Some(set) = &mut recipe.patch_set
    {
        set.reference = reference;
    } else {
        let repo = recipe.source.location();
        recipe.source = SourceRequest::Git { repo, reference };
    }
    Ok(recipe)
}

/// Keeps the pins of `base` wherever the recipe still asks for them.
pub fn resolve(
    cx: &Context,
    template: &Build,
    base: &Pins,
    recipe: &Recipe,
    refresh: Refresh,
) -> Result<Pins> {
    let request = BuildRequest {
        name: &template.variant,
        words: template.variant.to_string(),
        recipe,
        settings: &Settings::default(),
        versions: Versions {
            known: vec![base.clone()],
            refresh,
            ..Versions::default()
        },
        pins: None,
        recorded_for: None,
        rebuilds: false,
    };
    request.resolve(cx)
}
