//! Makes a build again from its manifest, and compares the bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Build, StoreError, hash_files, read_manifest};
use crate::base::types::{BuildId, Manifest, Settings};
use crate::build::pipeline::BuildRequest;
use crate::build::pipeline::plan::METHOD;

#[derive(Serialize)]
pub struct Verification {
    pub id: BuildId,
    pub identical: bool,
    /// Whether the build was made again. That is skipped if its files are damaged or rocbake's method has changed.
    pub rebuilt: bool,
    /// Whether the rocbake that made the build used another method, so that this rocbake cannot give the same bytes.
    pub method_changed: bool,
    pub files_compared: usize,
    pub differing_files: Vec<String>,
    /// Each reads `name: then -> now`.
    pub differing_inputs: Vec<String>,
}

/// What is to be verified.
pub struct Subject {
    pub manifest: Manifest,
    /// The folder of the build's programs. `None` if only a manifest was given.
    bin: Option<std::path::PathBuf>,
    /// Whether it was named by a path, and so may come from somebody else.
    is_foreign: bool,
}

impl Subject {
    /// `typed` names a build in the store, a build's folder or a manifest.
    pub fn find(cx: &Context, typed: Option<&str>) -> Result<Self> {
        if let Some(typed) = typed
            && (typed.contains('/')
                || typed.ends_with(".json")
                || cx.host.cwd.join(typed).join(Build::MANIFEST).exists())
        {
            return Self::at(&cx.host.anchor(&cx.host.cwd, typed.as_ref()), typed);
        }
        let build = cx.store.find_build(typed)?;
        Ok(Self {
            bin: Some(build.bin()),
            manifest: build.manifest,
            is_foreign: false,
        })
    }

    fn at(path: &Path, typed: &str) -> Result<Self> {
        let mut file = path.to_owned();
        let mut bin = None;
        if path.is_dir() {
            file.push(Build::MANIFEST);
            bin = Some(path.join("bin"));
        }
        let Some(manifest) = read_manifest(&file)? else {
            let hint = format!("{} does not exist", file.display());
            return Err(StoreError::NoSuchBuild {
                name: typed.into(),
                hint,
            }
            .into());
        };
        Ok(Self {
            manifest,
            bin,
            is_foreign: true,
        })
    }
}

/// `allow` is asked before a manifest from outside the store is built, since that runs the code that it names.
pub fn verify(
    cx: &Context,
    subject: &Subject,
    allow: impl FnOnce(&Manifest) -> Result<()>,
) -> Result<Verification> {
    let manifest = &subject.manifest;
    if let Some(bin) = &subject.bin {
        let published = Verification::of_files(manifest, &hash_files(bin)?);
        if !published.identical {
            return Ok(published);
        }
    }
    if manifest.inputs.version != METHOD {
        return Ok(Verification {
            identical: false,
            method_changed: true,
            differing_inputs: vec![format!(
                "rocbake's method: {} -> {METHOD}",
                manifest.inputs.version
            )],
            ..Verification::of_files(manifest, &manifest.files)
        });
    }

    if subject.is_foreign {
        allow(manifest)?;
    }
    let settings = Settings::default();
    let request = BuildRequest::pinned(
        &manifest.variant,
        &manifest.recipe,
        &settings,
        manifest.pins.clone().into(),
    );
    let again = request.bake_aside(cx)?;
    let files = Verification::of_files(manifest, &again.files);
    // A different id is acceptable only if this machine's tools or toolchain differ from the manifest's.
    let has_same_tools = again.inputs.host == manifest.inputs.host
        && again.inputs.toolchain == manifest.inputs.toolchain;
    let names_another_build = has_same_tools && again.id != manifest.id;
    Ok(Verification {
        identical: files.identical && !names_another_build,
        rebuilt: true,
        differing_inputs: differences(manifest, &again),
        ..files
    })
}

impl Verification {
    fn of_files(manifest: &Manifest, files: &BTreeMap<String, String>) -> Self {
        let names: BTreeSet<_> = files.keys().chain(manifest.files.keys()).collect();
        let mut differing_files = Vec::new();
        for name in &names {
            if files.get(*name) != manifest.files.get(*name) {
                differing_files.push(format!("bin/{name}"));
            }
        }
        Self {
            id: manifest.id.clone(),
            identical: differing_files.is_empty(),
            rebuilt: false,
            method_changed: false,
            files_compared: names.len(),
            differing_files,
            differing_inputs: Vec::new(),
        }
    }
}

/// The inputs that differ, and then the tools that are no inputs but could still explain a difference.
fn differences(then: &Manifest, now: &Manifest) -> Vec<String> {
    let of_inputs = then.inputs.differences(&now.inputs);
    let mut differences: Vec<_> = of_inputs.iter().map(ToString::to_string).collect();
    for (name, new) in &now.tools {
        if !now.inputs.host.contains_key(name)
            && let Some(old) = then.tools.get(name)
            && old != new
        {
            differences.push(format!("{name}: {old} -> {new}"));
        }
    }
    differences
}
