//! The defaults that depend on the GPU or on the machine. Whatever a layer has set stays.

use super::backends::{self, Hip};
use super::{Lock, Origin, Variant};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::store::State;
use crate::base::types::{
    FinishedPins, GfxTarget, RecipeRef, Settings, ToolchainChoice, VersionRequest,
};

const KEYS_OF_A_ROCM: [&str; 5] = [
    "toolchain.version",
    "toolchain.url",
    "toolchain.path",
    "toolchain.sha256",
    "toolchain.family",
];

pub fn fit_to_the_machine(
    variant: &mut Variant,
    mut hip: Hip,
    host: &Host,
    state: &State,
) -> Result<()> {
    if hip == Hip::Unsaid && (names_a_rocm(variant) || has_a_pinned_rocm(variant, state)) {
        hip = Hip::On;
    }
    backends::settle(variant, hip)?;

    let needs_a_nightly = variant
        .recipe
        .targets
        .iter()
        .any(GfxTarget::is_only_in_nightlies);
    if needs_a_nightly
        && !has_chosen_a_rocm(variant)
        && let Some(toolchain) = &mut variant.recipe.toolchain
    {
        toolchain.choice = ToolchainChoice::Version(VersionRequest::Nightly);
        variant.origins.push(Origin {
            key: "toolchain.version".into(),
            value: "\"nightly\"".into(),
            layer: "the default for this GPU".into(),
            place: None,
        });
    }
    fit_settings_to_the_machine(&mut variant.settings, host);
    Ok(())
}

pub fn fit_settings_to_the_machine(settings: &mut Settings, host: &Host) {
    // Before 7.13, ROCm looks for Windows's GPU only when it is told to.
    if host.is_wsl() {
        let name = "HSA_ENABLE_DXG_DETECTION".to_owned();
        settings.env.entry(name).or_insert("1".into());
    }
}

/// Whether the user's own file or `--rocm` names a ROCm. Built-in layers do not count, since `-p nightly` is for every
/// GPU.
fn names_a_rocm(variant: &Variant) -> bool {
    let is_tried = variant
        .selection
        .trial
        .as_ref()
        .is_some_and(|trial| trial.rocm.is_some());
    let mut origins = variant.origins.iter();
    let is_written_down =
        origins.any(|it| KEYS_OF_A_ROCM.contains(&it.key.as_str()) && it.place.is_some());
    is_tried || is_written_down
}

/// A variant that has been built with HIP for a GPU which now gets Vulkan keeps HIP.
fn has_a_pinned_rocm(variant: &Variant, state: &State) -> bool {
    let known = state
        .variants
        .get(variant.parent.as_ref().unwrap_or(&variant.name));
    let built = known
        .and_then(|known| known.head())
        .map(|head| head.pins.clone());
    let needs_vulkan = variant.recipe.targets.iter().any(GfxTarget::needs_vulkan);
    needs_vulkan
        && built
            .or_else(|| pins_beside(variant))
            .is_some_and(|pins| has_rocm_for(&pins, variant))
}

/// Whether the pinned ROCm was meant for the GPUs that need Vulkan, and not only for the variant's other GPUs.
fn has_rocm_for(pins: &FinishedPins, variant: &Variant) -> bool {
    let Some(toolchain) = &pins.toolchain else {
        return false;
    };
    let targets = &variant.recipe.targets;
    targets.iter().all(GfxTarget::needs_vulkan) || toolchain.family.as_deref() == Some("multiarch")
}

/// A lock beside the recipe that pins a stable release counts as a choice, so that it goes on giving the same build.
fn has_chosen_a_rocm(variant: &Variant) -> bool {
    let pinned = pins_beside(variant).and_then(|pins| pins.toolchain.clone());
    let mut origins = variant.origins.iter();
    origins.any(|origin| KEYS_OF_A_ROCM.contains(&origin.key.as_str()))
        || pinned.is_some_and(|pin| Some(pin.asked) == variant.recipe.toolchain)
}

/// What the lock beside a recipe's file holds for the variant.
fn pins_beside(variant: &Variant) -> Option<FinishedPins> {
    let RecipeRef::File(path) = &variant.selection.recipe else {
        return None;
    };
    let mut lock = Lock::read(&path.with_extension("lock")).ok()?;
    lock.variants
        .remove(variant.parent.as_ref().unwrap_or(&variant.name))
}
