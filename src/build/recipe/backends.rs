//! Decides a variant's back ends: those that its layers name, or else those that suit its GPUs.

use super::{Origin, RecipeError, Variant};
use crate::base::error::Result;
use crate::base::types::{Backend, GfxTarget, Recipe};

/// What the layers say of HIP.
#[derive(Clone, Copy, PartialEq)]
pub enum Hip {
    On,
    Off,
    /// The GPUs decide.
    Unsaid,
}

/// Turns Vulkan on or off as the last `backends` says. If that names HIP, a `GGML_VULKAN` under `[cmake]` is kept.
pub fn apply(named: Option<&[Backend]>, recipe: &mut Recipe, gpus: &[GfxTarget]) -> Hip {
    let Some(named) = named else {
        return Hip::Unsaid;
    };
    let has_hip = named.contains(&Backend::Hip);
    if !has_hip {
        recipe.cmake.remove(Backend::VULKAN_OPTION);
    }
    if named.contains(&Backend::Vulkan) {
        turn_vulkan_on(recipe);
    }
    if !has_hip {
        Hip::Off
    } else if gpus.iter().any(GfxTarget::needs_vulkan) {
        Hip::On
    } else {
        // These GPUs get HIP anyway, so naming HIP must not make a separate variant.
        Hip::Unsaid
    }
}

pub fn settle(variant: &mut Variant, hip: Hip) -> Result<()> {
    match hip {
        Hip::On => Ok(()),
        Hip::Off => leave_hip_out(variant),
        Hip::Unsaid => fit_to_the_gpus(variant),
    }
}

fn fit_to_the_gpus(variant: &mut Variant) -> Result<()> {
    let targets = std::mem::take(&mut variant.recipe.targets);
    (variant.unserved, variant.recipe.targets) =
        targets.into_iter().partition(GfxTarget::needs_vulkan);
    if !variant.recipe.targets.is_empty() {
        return Ok(());
    }
    turn_vulkan_on(&mut variant.recipe);
    variant.origins.push(Origin {
        key: "backends".into(),
        value: r#"["vulkan"]"#.into(),
        layer: "the default for this GPU".into(),
        place: None,
    });
    leave_hip_out(variant)
}

/// Takes HIP out of the recipe. Its ROCm, targets and HIP flags are dropped, since the recipe may be shared with other
/// machines. An explicit request for rocWMMA or `--rocm` is an error.
fn leave_hip_out(variant: &mut Variant) -> Result<()> {
    if variant.recipe.rocwmma {
        let conflict = RecipeError::Conflict("rocWMMA needs \"hip\" among the backends", "rocwmma");
        return Err(variant.locate(conflict.into()));
    }
    if variant
        .selection
        .trial
        .as_ref()
        .is_some_and(|trial| trial.rocm.is_some())
    {
        return Err(RecipeError::NoRocm.into());
    }
    let recipe = &mut variant.recipe;
    recipe.toolchain = None;
    recipe.targets.clear();
    recipe.hip_flags.clear();
    recipe.precompiled_headers = false;
    Ok(())
}

fn turn_vulkan_on(recipe: &mut Recipe) {
    let option = Backend::VULKAN_OPTION.to_owned();
    recipe.cmake.entry(option).or_insert("ON".into());
}
