//! Makes a build again from its manifest, and compares the bytes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::context::Context;
use crate::error::Result;
use crate::model::{BuildId, Manifest};
use crate::pipeline;
use crate::pipeline::bake::Oven;
use crate::pipeline::plan::METHOD;
use crate::pipeline::resolve::{Refresh, Resolver};
use crate::store::hash_files;

#[derive(Serialize)]
pub struct Verification {
    pub id: BuildId,
    pub identical: bool,
    /// False where the published files were changed, which a rebuild could add nothing to.
    pub rebuilt: bool,
    /// Whether another rocbake made it in another way, so that this one could not give the same bytes.
    pub method_changed: bool,
    pub files_compared: usize,
    pub differing_files: Vec<String>,
    /// As `name: then -> now`.
    pub differing_inputs: Vec<String>,
}

/// `published` is the build's `bin` folder, unless there is only the manifest.
pub fn verify(
    cx: &Context,
    manifest: &Manifest,
    published: Option<&std::path::Path>,
) -> Result<Verification> {
    let verdict = |files: &BTreeMap<String, String>, rebuilt, differing_inputs| {
        let names: BTreeSet<_> = files.keys().chain(manifest.files.keys()).collect();
        let differing = names
            .iter()
            .filter(|name| files.get(**name) != manifest.files.get(**name));
        let differing_files: Vec<_> = differing.map(|name| format!("bin/{name}")).collect();
        let (id, identical) = (manifest.id.clone(), differing_files.is_empty());
        Verification {
            id,
            identical,
            rebuilt,
            method_changed: false,
            files_compared: names.len(),
            differing_files,
            differing_inputs,
        }
    };
    if let Some(files) = published
        .map(hash_files)
        .transpose()?
        .filter(|files| *files != manifest.files)
    {
        return Ok(verdict(&files, false, Vec::new()));
    }
    if manifest.inputs.version != METHOD {
        let method = format!("rocbake's method: {} -> {METHOD}", manifest.inputs.version);
        let unverified = verdict(&manifest.files, false, vec![method]);
        return Ok(Verification {
            identical: false,
            method_changed: true,
            ..unverified
        });
    }

    let (recipe, known) = (&manifest.recipe, std::slice::from_ref(&manifest.pins));
    let tools = pipeline::find_tools(cx, recipe)?;
    let resolver = Resolver {
        cx,
        recipe,
        known,
        refresh: Refresh::default(),
        locked: true,
    };
    let ready =
        pipeline::preflight(cx, recipe, manifest.pins.clone(), Some(&tools))?.acquire(&resolver)?;
    let (plan, work) = (ready.plan(cx, &tools)?, cx.store.scratch()?);
    let baked = Oven {
        uses_cache: false,
        ..ready.oven(cx, &plan, &tools)
    }
    .bake(work.path())?;

    let mut differing = manifest.inputs.differences(&plan.inputs);
    let drivers = tools
        .versions()
        .into_iter()
        .filter(|(name, _)| !tools.identity.contains_key(name));
    for (name, now) in drivers {
        differing.extend(
            manifest
                .tools
                .get(&name)
                .filter(|then| **then != now)
                .map(|then| format!("{name}: {then} -> {now}")),
        );
    }
    Ok(verdict(
        &hash_files(&baked.folder.path().join("bin"))?,
        true,
        differing,
    ))
}
