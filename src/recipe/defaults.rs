//! The defaults that depend on the GPU or on the machine. Whatever a layer has set stays.

use super::{Lock, Origin, Variant};
use crate::host::Host;
use crate::types::{GfxTarget, RecipeRef, Settings, ToolchainChoice, VersionRequest};

pub fn fit_to_the_machine(variant: &mut Variant, host: &Host) {
    let needs_a_nightly = variant
        .recipe
        .targets
        .iter()
        .any(GfxTarget::is_only_in_nightlies);
    if needs_a_nightly && !has_chosen_a_rocm(variant) {
        variant.recipe.toolchain.choice = ToolchainChoice::Version(VersionRequest::Nightly);
        variant.origins.push(Origin {
            key: "toolchain.version".into(),
            value: "\"nightly\"".into(),
            layer: "the default for this GPU".into(),
            place: None,
        });
    }
    fit_settings_to_the_machine(&mut variant.settings, host);
}

pub fn fit_settings_to_the_machine(settings: &mut Settings, host: &Host) {
    // Before 7.13, ROCm looks for Windows's GPU only when it is told to.
    if host.is_wsl() {
        let name = "HSA_ENABLE_DXG_DETECTION".to_owned();
        settings.env.entry(name).or_insert("1".into());
    }
}

/// A lock beside the recipe that pins a stable release counts as a choice, so that it goes on giving the same build.
fn has_chosen_a_rocm(variant: &Variant) -> bool {
    let keys = [
        "toolchain.version",
        "toolchain.url",
        "toolchain.path",
        "toolchain.sha256",
        "toolchain.family",
    ];
    if variant
        .origins
        .iter()
        .any(|origin| keys.contains(&origin.key.as_str()))
    {
        return true;
    }
    let RecipeRef::File(path) = &variant.selection.recipe else {
        return false;
    };
    let Ok(lock) = Lock::read(&path.with_extension("lock")) else {
        return false;
    };
    let pins = lock
        .variants
        .get(variant.parent.as_ref().unwrap_or(&variant.name));
    pins.is_some_and(|pins| pins.toolchain.asked == variant.recipe.toolchain)
}
