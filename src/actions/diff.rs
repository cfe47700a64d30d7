//! How two builds differ. Each difference is a line of the form `name: old -> new`.

use std::collections::BTreeSet;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::text::counted;
use crate::base::types::{Difference, InputKey, Pins, Settings, SourcePin};
use crate::build::source::{Commit, Past, Repository};

/// These cmake options follow from the version of llama.cpp.
const OPTIONS_OF_THE_SOURCE: [&str; 3] = [
    "LLAMA_BUILD_NUMBER",
    "LLAMA_BUILD_COMMIT",
    "LLAMA_BUILD_IS_DEV",
];
/// These cmake options follow from the targets.
const OPTIONS_OF_THE_TARGETS: [&str; 2] = ["GPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"];
/// How many commit subjects a night's record lists.
const SUBJECTS_IN_SHORT: usize = 3;

/// The differences between two builds' inputs: first the versions, then any difference that the versions do not
/// explain.
pub fn inputs(old: &Build, new: &Build) -> Vec<String> {
    let [old_pins, new_pins] = [old, new].map(|build| &build.manifest.pins);
    let source = change(
        "llama.cpp",
        old_pins.built_source(),
        new_pins.built_source(),
    );
    let set_of = |pins: &Pins| {
        pins.patch_set
            .as_ref()
            .map_or("none".into(), ToString::to_string)
    };
    let patch_set = change("patch set", set_of(old_pins), set_of(new_pins));
    let rocm_of = |pins: &Pins| pins.rocm_name().unwrap_or("none".into());
    let rocm = change("ROCm", rocm_of(old_pins), rocm_of(new_pins));

    let mut others = old.manifest.inputs.differences(&new.manifest.inputs);
    if source.is_some() {
        others.retain(|difference| !follows_from_the_source(&difference.key));
    }
    if patch_set.is_some() {
        others.retain(|difference| difference.key != InputKey::PatchSet);
    }
    if rocm.is_some() {
        others.retain(|difference| difference.key != InputKey::Toolchain);
    }
    let [old_backends, new_backends] =
        [old, new].map(|build| build.manifest.recipe.backends_in_words());
    let backends = change("back ends", old_backends, new_backends);
    if old.manifest.recipe.has_hip() != new.manifest.recipe.has_hip() {
        others.retain(|difference| !follows_from_the_backends(&difference.key));
    }
    if others.iter().any(|it| it.key == InputKey::Targets) {
        others.retain(|difference| !follows_from_the_targets(&difference.key));
    }
    let others = others.iter().map(Difference::to_string);
    backends
        .into_iter()
        .chain(source)
        .chain(patch_set)
        .chain(rocm)
        .chain(others)
        .collect()
}

fn follows_from_the_source(key: &InputKey) -> bool {
    match key {
        InputKey::Commit | InputKey::SourceTree | InputKey::BuildNumber | InputKey::WebPage => true,
        InputKey::CmakeOption(name) => OPTIONS_OF_THE_SOURCE.contains(&name.as_str()),
        _ => false,
    }
}

fn follows_from_the_backends(key: &InputKey) -> bool {
    const STARTS: [&str; 9] = [
        "CMAKE_HIP_",
        "CMAKE_INSTALL_RPATH",
        "CMAKE_PREFIX_PATH",
        "GPU_TARGETS",
        "ROCBAKE_",
        "Vulkan_",
        "SPIRV-",
        "GGML_HIP",
        "GGML_VULKAN",
    ];
    match key {
        InputKey::Targets | InputKey::PrecompiledHeaders => true,
        InputKey::CmakeOption(name) => STARTS.iter().any(|start| name.starts_with(start)),
        _ => false,
    }
}

fn follows_from_the_targets(key: &InputKey) -> bool {
    match key {
        InputKey::CmakeOption(name) => OPTIONS_OF_THE_TARGETS.contains(&name.as_str()),
        _ => false,
    }
}

fn change(name: &str, old: impl ToString, new: impl ToString) -> Option<String> {
    let old = old.to_string();
    let new = new.to_string();
    (old != new).then(|| format!("{name}: {old} -> {new}"))
}

/// The `[env]` variables that differ. Their values are left out, since people paste this output and a value may be a
/// key.
pub fn variables(old: &Settings, new: &Settings) -> Vec<String> {
    let names: BTreeSet<_> = old.env.keys().chain(new.env.keys()).collect();
    let mut differences = Vec::new();
    for name in names {
        let change = match (old.env.get(name), new.env.get(name)) {
            (None, _) => "not set -> set",
            (_, None) => "set -> not set",
            (old, new) if old != new => "set -> set to something else",
            _ => continue,
        };
        differences.push(format!("[env] {name}: {change}"));
    }
    differences
}

/// The commits that `new` has and `old` has not.
pub fn commits(cx: &Context, old: &Pins, new: &Pins) -> Result<Vec<Commit>> {
    let past = |pin: &SourcePin| -> Result<Past> {
        let repository = Repository::open(cx, &pin.asked.location())?;
        repository.require(pin)?;
        Ok(Past::of(&repository, pin))
    };
    past(new.built_source())?.beyond(&past(old.built_source())?)
}

/// The number of new commits, and the first few subjects. Empty if the source's history cannot be read.
pub fn commits_in_short(cx: &Context, old: &Pins, new: &Pins) -> Vec<String> {
    let commits = commits(cx, old, new).unwrap_or_default();
    if commits.is_empty() {
        return Vec::new();
    }
    let of_hip = commits.iter().filter(|commit| commit.hip).count();
    let among = if commits.len() > SUBJECTS_IN_SHORT {
        ", among them"
    } else {
        ""
    };
    let for_amd = match of_hip {
        0 => String::new(),
        count => format!(" ({count} to its code for AMD GPUs)"),
    };
    let mut lines = vec![format!(
        "{} to llama.cpp{for_amd}{among}:",
        counted(commits.len(), "change")
    )];
    lines.extend(
        commits
            .iter()
            .take(SUBJECTS_IN_SHORT)
            .map(|commit| format!("  {:.72}", commit.subject)),
    );
    lines
}
