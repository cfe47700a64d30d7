//! A tar.gz of one build with as much of ROCm as it needs. The same build always gives the same bytes.

mod members;
pub mod pack;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use members::Members;

use super::build::{BuildCommand, Use};
use super::gc::with_room;
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::file_name;
use crate::base::store::Build;
use crate::base::types::{GfxTarget, Sha256, text};
use crate::build::pipeline::BuildRequest;
use crate::build::recipe::VariantRequest;
use crate::build::runtime::RuntimeError;
use crate::build::toolchain::{self, Layout, elf};
use crate::deploy::Policy;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "this build uses the distribution's own ROCm, which cannot be told apart from the rest of the system"
)]
#[diagnostic(help(
    "to bundle a build that has one of TheRock's tarballs, run: rocbake build current --rocm stable --use && rocbake bundle"
))]
struct SystemRocm;

impl Problem for SystemRocm {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

#[derive(Serialize)]
pub struct Bundle {
    pub path: PathBuf,
    pub size: u64,
    pub sha256: Sha256,
    /// The oldest glibc that can load it.
    pub glibc: String,
    /// The libraries that the other machine must have.
    pub host_libraries: Vec<String>,
}

/// Makes a build for another machine. This machine's current build stays as it is.
pub fn build_portable(
    cx: &Context,
    recipe: Option<String>,
    targets: Vec<GfxTarget>,
) -> Result<Build> {
    let request = VariantRequest {
        recipe,
        targets,
        profiles: vec!["portable".into()],
        keeps_profiles: true,
        ..VariantRequest::default()
    };
    let variant = request.load(cx)?;
    let command = BuildCommand::new(cx, &variant, false);
    for_any_cpu(cx, command.build(cx, Use::No, Policy::Restart)?.built.build)
}

/// Returns `build` if it runs on any CPU. Otherwise builds the same versions and patches again, for any CPU.
pub fn for_any_cpu(cx: &Context, build: Build) -> Result<Build> {
    let manifest = &build.manifest;
    if !manifest.recipe.is_for_this_cpu_alone() {
        return Ok(build);
    }
    rocm_of(cx, &build)?;
    cx.progress.note(format!(
        "{} is made for this machine's CPU, so it is built once more, for any CPU",
        build.variant
    ));
    let recipe = manifest.recipe.for_any_cpu();
    let settings = cx.store.state()?.settings(&build.variant);
    let pins = manifest.pins.clone().into();
    let name = format!("{}+portable", build.variant).parse()?;
    let request = BuildRequest::pinned(&name, &recipe, &settings, pins);
    Ok(with_room(cx, || request.build(cx))?.build)
}

/// The folder and the layout of a build's ROCm, if it has one. Fails if that ROCm is missing or is the distribution's
/// own.
fn rocm_of(cx: &Context, build: &Build) -> Result<Option<(PathBuf, Layout)>> {
    let Some(link) = build.rocm() else {
        return Ok(None);
    };
    toolchain::unpack_if_packed(cx, build)?;
    let gone = || RuntimeError::NoToolchain(build.variant.clone());
    let root = link.canonicalize().map_err(|_| gone())?;
    let layout = Layout::to_run(&root).map_err(|_| gone())?;
    if layout.is_system {
        return Err(SystemRocm.into());
    }
    Ok(Some((root, layout)))
}

/// All that a build needs in order to run on another machine.
pub struct Contents {
    pub members: Members,
    /// The libraries that the other machine must supply, each with the symbol versions that are needed.
    pub host_libraries: BTreeMap<String, BTreeSet<String>>,
}

impl Contents {
    pub fn of(cx: &Context, build: &Build) -> Result<Self> {
        let rocm = rocm_of(cx, build)?;
        let mut members = Members::default();
        members.add_programs(build)?;
        if let Some((root, layout)) = &rocm {
            members.add_libraries(root, layout)?;
        }
        // List the host's libraries before the kernels are added. Kernels are ELF files too, but the host does not load
        // them.
        let host_libraries = members.host_libraries();
        if let Some((root, _)) = &rocm {
            members.add_kernels(cx, root, &build.manifest.recipe.targets)?;
            members.add_rocm_licences(root)?;
        }
        members.add_source_licences(cx, build)?;
        members.add_manifest(&build.manifest)?;
        Ok(Self {
            members,
            host_libraries,
        })
    }

    fn oldest_glibc(&self) -> String {
        let versions = self.host_libraries.values().flatten();
        let of_glibc = versions.filter(|version| version.starts_with("GLIBC_"));
        text::join(
            of_glibc
                .map(|version| elf::numbers_of(version))
                .max()
                .unwrap_or_default(),
            ".",
        )
    }
}

pub fn write(cx: &Context, build: &Build, output: &Path) -> Result<Bundle> {
    let contents = Contents::of(cx, build)?;
    if build.manifest.recipe.is_for_this_cpu_alone() {
        cx.progress.warn(
            "this build may crash on another kind of CPU; a bare `rocbake bundle` packs the current one for any",
        );
    }
    let folder = output.parent().unwrap_or(output);
    let file = pack::into_temporary(cx, &contents.members, folder, file_name(output))?;
    fs_err::rename(file, output)?;
    Ok(Bundle {
        path: output.to_owned(),
        size: fs_err::metadata(output)?.len(),
        sha256: Sha256::of_reader(fs_err::File::open(output)?)?,
        glibc: contents.oldest_glibc(),
        host_libraries: contents.host_libraries.into_keys().collect(),
    })
}
