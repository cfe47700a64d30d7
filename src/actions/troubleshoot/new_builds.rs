//! The builds that are worth making where nothing in the store helps.

use super::case::Case;
use crate::actions::build::{BuildCommand, Use};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{
    BuildId, Channel, PatchSetRequest, ToolchainChoice, Trial, VersionRequest,
};
use crate::build::pipeline::{BuildRequest, Refresh};
use crate::build::recipe::VariantRequest;
use crate::build::source::Repository;
use crate::build::toolchain::Catalog;
use crate::deploy::Policy;

#[derive(Clone, Copy)]
pub enum Idea {
    NewestSource,
    EarlierRelease,
    OtherBackend,
    OtherRocm,
}

impl Idea {
    pub const ALL: [Self; 4] = [
        Self::NewestSource,
        Self::EarlierRelease,
        Self::OtherBackend,
        Self::OtherRocm,
    ];

    pub fn words(self) -> &'static str {
        match self {
            Self::NewestSource => "the newest llama.cpp",
            Self::EarlierRelease => "an earlier release of llama.cpp",
            Self::OtherBackend => "the other back end",
            Self::OtherRocm => "another ROCm",
        }
    }

    /// Makes the build as a separate variant. `None` if the idea does not apply, or gives the failing build again.
    pub fn build(self, cx: &Context, case: &Case) -> Result<Option<BuildId>> {
        let Some(request) = self.request(cx, case)? else {
            return Ok(None);
        };
        let variant = request.load(cx)?;
        // A new build of a variant that is in use would reach its service.
        if cx.store.state()?.is_in_use(&variant.name) {
            return Ok(None);
        }
        let activated =
            BuildCommand::new(cx, &variant, false).build(cx, Use::No, Policy::LeaveRunning)?;
        let id = activated.built.build.id();
        Ok((id != case.build.id()).then(|| id.clone()))
    }

    fn request(self, cx: &Context, case: &Case) -> Result<Option<VariantRequest>> {
        let manifest = &case.build.manifest;
        let source = manifest.pins.built_source();
        let own = || VariantRequest {
            recipe: Some(case.build.variant.to_string()),
            ..VariantRequest::default()
        };
        let as_a_trial = |trial| Ok(Some(VariantRequest { trial, ..own() }));
        let at = |reference: &str| {
            as_a_trial(Trial {
                reference: Some(reference.parse()?),
                // A patch set is made for one commit of llama.cpp.
                no_patches: manifest
                    .recipe
                    .patch_set
                    .iter()
                    .map(PatchSetRequest::name)
                    .collect(),
                ..Trial::default()
            })
        };
        match self {
            Self::NewestSource => {
                let variant = own().load(cx)?;
                let refresh = Refresh::ALL_BUT_ROCM;
                let newest = BuildRequest::of(&cx.store, &variant, refresh, false)?.resolve(cx)?;
                let newest = newest.built_source();
                if newest.commit == source.commit {
                    return Ok(None);
                }
                let tags =
                    Repository::open(cx, &newest.asked.location())?.tags_at(&newest.commit)?;
                at(tags.first().map_or(&newest.commit, |tag| tag))
            }
            Self::EarlierRelease => {
                let earlier =
                    Repository::open(cx, &source.asked.location())?.release_before(&source.commit);
                earlier.map_or(Ok(None), |tag| at(&tag))
            }
            Self::OtherBackend => {
                let profile = match (manifest.recipe.has_hip(), manifest.recipe.has_vulkan()) {
                    (true, _) => "vulkan-only",
                    (false, true) if !cx.host.needs_vulkan() => "hip",
                    (false, _) => return Ok(None),
                };
                Ok(Some(VariantRequest {
                    profiles: vec![profile.to_owned()],
                    ..own()
                }))
            }
            Self::OtherRocm => {
                let Some(pin) = &manifest.pins.toolchain else {
                    return Ok(None);
                };
                let mut offers = Catalog::new(cx, &pin.asked, &manifest.recipe.targets).all()?;
                offers.retain(|offer| Some(&offer.version) != manifest.pins.rocm_version());
                let stable = offers
                    .iter()
                    .rfind(|it| it.version.channel() == Some(Channel::Stable));
                let Some(other) = stable.or(offers.last()) else {
                    return Ok(None);
                };
                let rocm = ToolchainChoice::Version(VersionRequest::Exact(other.version.clone()));
                as_a_trial(Trial {
                    rocm: Some(rocm),
                    ..Trial::default()
                })
            }
        }
    }
}
