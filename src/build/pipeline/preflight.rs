//! Runs every check that is possible before the large download.

use super::BuildRequest;
use super::plan::{Planner, refuse_unpinned_code};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{Distro, MissingTools, Need, Tools};
use crate::base::types::{Patch, PatchBody, PatchStatus, Pins, Recipe};
use crate::build::recipe::builtin;
use crate::build::source::rocwmma::{self, RocwmmaError};
use crate::build::source::{Source, Tree};
use crate::build::toolchain::Layout;
use crate::diagnose::{self, Level, versions};

/// A source with its patches applied, and the recipe that lists exactly those patches.
pub struct Patched {
    pub recipe: Recipe,
    pub source: Source,
}

pub fn patch(cx: &Context, request: &BuildRequest<'_>, pins: &Pins, tree: Tree) -> Result<Patched> {
    let recipe = with_cures(request.recipe, pins)?;
    let source = Source::prepare(cx, &recipe, pins, tree)?;
    if recipe.rocwmma && !source.options.reads(rocwmma::OPTION) {
        return Err(RocwmmaError::NotInSource(pins.built_source().reference.clone()).into());
    }
    let patched = Patched { recipe, source };
    if request.versions.locked {
        refuse_unpinned_code(&patched.recipe)?;
    }
    patched.mention_cures(cx, request);
    patched.warn_of_known_trouble(cx, request, pins);
    Ok(patched)
}

/// Adds the pinned cures to the recipe. The last source with rocWMMA has a known fault too, and gets its patch on every
/// GPU.
fn with_cures(recipe: &Recipe, pins: &Pins) -> Result<Recipe> {
    let mut recipe = recipe.clone();
    let for_fallback = pins.fallback.as_ref().map(|_| rocwmma::LAST_TAG_PATCH);
    for name in for_fallback
        .into_iter()
        .chain(pins.cures.iter().map(String::as_str))
    {
        if recipe.has_patch(name) || recipe.declined_cures.iter().any(|it| it == name) {
            continue;
        }
        recipe.patches.push(Patch {
            name: name.to_owned(),
            optional: true,
            body: PatchBody::Text {
                text: builtin::PATCHES.get(name)?.text,
            },
        });
    }
    Ok(recipe)
}

impl Patched {
    pub fn planner<'a>(&'a self, pins: &'a Pins, tools: &'a Tools) -> Planner<'a> {
        Planner {
            recipe: &self.recipe,
            pins,
            source: &self.source,
            tools,
        }
    }

    /// Checks the options against the source, and against what this machine has.
    pub fn check_options(&self, cx: &Context, pins: &Pins, tools: &Tools) -> Result<()> {
        if pins.vulkan_sdk.is_some() && tools.vulkan_loader.is_none() {
            return Err(MissingTools::on(&cx.host, vec![Need::VulkanLoader]).into());
        }
        let planner = self.planner(pins, tools);
        planner.options(pins.toolchain.as_ref().map(|_| Layout::therock()).as_ref())?;
        let distro = Distro::of(&cx.host);
        for warning in planner.shortcomings(|need| distro.install_advice(&[need])) {
            cx.progress.warn(warning);
        }
        Ok(())
    }

    fn mention_cures(&self, cx: &Context, request: &BuildRequest<'_>) {
        for outcome in &self.source.outcomes {
            let name = &outcome.name;
            if outcome.status == PatchStatus::Applied
                && !request.recipe.has_patch(name)
                && let Some(fault) = versions::fault_cured_by(name)
            {
                cx.progress.note(format!(
                    "{fault} The patch {name} cures that, so it is added; `--no-patch {name}` declines it."
                ));
            }
        }
    }

    /// Warns of versions and hosts on which a build succeeds and then fails to run.
    pub(super) fn warn_of_known_trouble(
        &self,
        cx: &Context,
        request: &BuildRequest<'_>,
        pins: &Pins,
    ) {
        let case = versions::Case {
            recipe: &self.recipe,
            rocm: pins.rocm_version(),
            kernel: diagnose::host::kernel(&cx.host),
            is_wsl: cx.host.is_wsl(),
            build_number: pins.built_source().build_number,
            source_has: &|file, text| self.source.tree.file_holds(file, text),
        };
        let mut findings = diagnose::host::run_time_findings(&cx.host, &self.recipe.backends());
        findings.extend(versions::findings(&case));
        for finding in findings {
            if finding.level > Level::Ok {
                cx.progress.warn(finding.as_warning().about(&request.words));
            }
        }
    }
}
