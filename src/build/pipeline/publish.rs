//! Gives what was baked its manifest, and its place in the store.

use super::BuildRequest;
use super::bake::{Baked, CacheUse, Caching, Task};
use crate::base::error::Result;
use crate::base::store::{self, Build, Origin, StoreError};
use crate::base::types::{FORMAT, FinishedPins, Manifest, Recipe};
use crate::build::runtime::GpuSearch;

pub struct Built {
    pub build: Build,
    /// The pins as they were resolved this time. A reused build's manifest may have the same versions under another
    /// ref.
    pub pins: FinishedPins,
    pub reused: bool,
    pub cache: Option<CacheUse>,
    /// How many files were compiled around kept GPU code.
    pub reused_kernels: usize,
}

impl Built {
    pub fn reused(build: Build) -> Self {
        Self {
            pins: build.manifest.pins.clone(),
            build,
            reused: true,
            cache: None,
            reused_kernels: 0,
        }
    }
}

pub fn reuse_or_bake(task: &Task<'_>, request: &BuildRequest<'_>) -> Result<Built> {
    let Task { cx, plan, .. } = task;
    let store = &cx.store;
    let path = store.build_path(&plan.id);
    let pins = task.materials.pins.clone();

    let reused = |build| Built {
        pins: pins.clone(),
        ..Built::reused(build)
    };

    // A build that is there needs no reservation, so that switching to it never waits.
    if let Some(build) = sound_build(task, request)? {
        return Ok(reused(build));
    }
    let _reservation = store.reserve(&path, "making the same build", &*cx.progress)?;
    if let Some(build) = sound_build(task, request)? {
        return Ok(reused(build));
    }

    let caching = if request.rebuilds {
        Caching::Renewed
    } else {
        Caching::Allowed
    };
    let baked = task.bake(&store.work_path(&plan.work_name), caching)?;
    let mut build = Build {
        path: baked.folder.path().to_owned(),
        variant: request.name.clone(),
        manifest: manifest(task, request, &baked)?,
        origin: Origin::CompiledHere,
    };
    let json = serde_json::to_string_pretty(&build.manifest)?;
    fs_err::write(build.path.join(Build::MANIFEST), json + "\n")?;
    if let GpuSearch::Missed(_) = GpuSearch::of(cx, &build, &request.settings.env)? {
        cx.progress.warn("this build does not list the GPU, so it would run on the CPU; `rocbake doctor` says why");
    }

    store.publish_over(baked.folder, &path)?;
    store.mention_rescued_files(&path, &*cx.progress);
    build.path = path;
    Ok(Built {
        build,
        pins,
        reused: false,
        cache: baked.cache,
        reused_kernels: baked.reused_kernels,
    })
}

/// The build that the store has, unless it is damaged or is to be replaced.
fn sound_build(task: &Task<'_>, request: &BuildRequest<'_>) -> Result<Option<Build>> {
    let Task { cx, plan, .. } = task;
    if request.rebuilds {
        return Ok(None);
    }
    let damage = match cx.store.build(&plan.id, request.name) {
        Ok(None) => return Ok(None),
        // Compile the build here anyway, since a publisher only claims that its bytes come from these inputs.
        Ok(Some(build)) if build.origin == Origin::Publisher => return Ok(None),
        Ok(Some(build)) => match build.damaged_file() {
            Some(file) => format!("{file} is missing or changed"),
            None => {
                build.note_use();
                if let Some(rocm) = task.materials.rocm() {
                    cx.store.link_rocm(&build, &rocm.root)?;
                }
                return Ok(Some(build));
            }
        },
        Err(error) if matches!(error.downcast(), Some(StoreError::Damaged { .. })) => {
            error.to_string()
        }
        Err(error) => return Err(error),
    };
    cx.progress.warn(format!(
        "the build {} is damaged, so it is made again: {damage}",
        plan.id
    ));
    Ok(None)
}

/// Compiles in a scratch folder with no cache, so that no earlier build affects the result. Only the manifest is kept.
pub fn bake_aside(task: &Task<'_>, request: &BuildRequest<'_>) -> Result<Manifest> {
    let work = task.cx.store.scratch()?;
    let baked = task.bake(work.path(), Caching::Off)?;
    manifest(task, request, &baked)
}

fn manifest(task: &Task<'_>, request: &BuildRequest<'_>, baked: &Baked) -> Result<Manifest> {
    let Task {
        materials,
        plan,
        tools,
        ..
    } = task;
    let source = &materials.patched.source;
    Ok(Manifest {
        version: FORMAT,
        id: plan.id.clone(),
        variant: request.name.clone(),
        created: Some(jiff::Timestamp::now()),
        recipe: Recipe {
            patches: source.patches.clone(),
            ..materials.patched.recipe.clone()
        },
        pins: materials.pins.clone(),
        patches: source.outcomes.clone(),
        inputs: plan.inputs.clone(),
        tools: tools.versions(),
        files: store::hash_files(&baked.folder.path().join("bin"))?,
        lacks_page: baked.ignored_page || materials.planner(tools).lacks_page(),
    })
}
