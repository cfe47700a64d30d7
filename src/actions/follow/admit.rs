//! Brings a published build into the store. An archive is unpacked only once its hash is seen to be right.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::base::context::{Context, KeptDownload};
use crate::base::error::{Error, Result};
use crate::base::fetch::{ConsumeError, FetchError, Packing, unpack};
use crate::base::store::{
    Area, Build, Origin, Scratch, hash_files, read_manifest, remove, replace_link,
};
use crate::base::types::{BuildId, Location, Manifest, Name, Step};
use crate::build::pipeline::Built;
use crate::build::published::{ARCHIVE_LIMIT, Archive, Publication, PublicationError};
use crate::build::toolchain::{self, inventory};
use crate::deploy;

/// The archives unpack to about this many times their size.
const GROWTH: u64 = 4;

pub fn sound_build(cx: &Context, id: &BuildId, name: &Name) -> Option<Build> {
    let build = cx.store.build(id, name).ok()??;
    deploy::require_fit(cx, &build).ok()?;
    Some(build)
}

pub fn build(
    cx: &Context,
    folder: &Location,
    publication: &Publication,
    name: &Name,
) -> Result<Built> {
    let store = &cx.store;
    let path = store.build_path(&publication.id);
    let _reservation = store.reserve(&path, "taking the same build", &*cx.progress)?;
    if let Some(build) = sound_build(cx, &publication.id, name) {
        return Ok(Built {
            pins: publication.pins.clone(),
            ..Built::reused(build)
        });
    }

    let scratch = unpacked(
        cx,
        folder,
        publication.programs,
        Area::Builds,
        "the programs",
    )?;
    let manifest = checked_manifest(scratch.path(), publication)?;
    let manifest = manifest.ok_or_else(|| damaged(folder))?;
    let mut build = Build {
        path: scratch.path().to_owned(),
        variant: name.clone(),
        manifest,
        origin: Origin::Publisher,
    };
    // Remove what the archive has put at these paths, since a link there would redirect the writes below.
    for own in ["rocm", Build::MANIFEST] {
        remove(&build.path.join(own))?;
    }
    if let Some(rocm) = &publication.rocm {
        let root = rocm_tree(cx, folder, rocm.archive)?;
        replace_link(&build.path.join("rocm"), &store.link_to_toolchain(&root))?;
    }
    fs_err::create_dir_all(build.path.join(Build::LICENCES))?;
    build.manifest.variant = name.clone();
    build.manifest.created = Some(publication.time);
    fs_err::write(
        build.path.join(Build::MANIFEST),
        serde_json::to_string_pretty(&build.manifest)? + "\n",
    )?;
    if let Some(failure) = deploy::failure_to_start(cx, &build)? {
        return Err(PublicationError::Unfit(format!("{name} does not start: {failure}")).into());
    }

    store.publish_over(scratch, &path)?;
    store.mention_rescued_files(&path, &*cx.progress);
    build.path = path;
    Ok(Built {
        build,
        pins: publication.pins.clone(),
        reused: false,
        cache: None,
        reused_kernels: 0,
    })
}

/// Reads the unpacked manifest. `None` unless it describes the published build and exactly the unpacked files.
fn checked_manifest(root: &Path, publication: &Publication) -> Result<Option<Manifest>> {
    let manifest = read_manifest(&root.join(Build::MANIFEST))?;
    let files = hash_files(&root.join("bin"))?;
    Ok(manifest.filter(|manifest| {
        manifest.id == publication.id
            && manifest.files == files
            && manifest.recipe.has_hip() == publication.rocm.is_some()
    }))
}

fn rocm_tree(cx: &Context, folder: &Location, archive: Archive) -> Result<PathBuf> {
    let root = cx.store.toolchain_path(&archive.sha256);
    let _reservation = cx
        .store
        .reserve(&root, "taking the same ROCm", &*cx.progress)?;
    if !cx.store.lease(&root) || toolchain::damage(&root).is_some() {
        let tree = unpacked(cx, folder, archive, Area::Toolchains, "ROCm's libraries")?;
        inventory::write(tree.path())?;
        cx.store.publish_over(tree, &root)?;
    }
    Ok(root)
}

fn unpacked(
    cx: &Context,
    folder: &Location,
    archive: Archive,
    area: Area,
    label: &str,
) -> Result<Scratch> {
    if archive.size > ARCHIVE_LIMIT {
        return Err(PublicationError::TooLarge(archive.size).into());
    }
    let url = folder.join(&archive.path());
    let mut download = KeptDownload::reserve(cx, &url, Some(archive.sha256))?;
    download.label = label.to_owned();
    let downloaded = download.read(GROWTH, &mut |file| {
        if io::copy(&mut file.take(archive.size + 1), &mut io::sink())? > archive.size {
            return Err(ConsumeError::Spoilt(damaged(folder)));
        }
        Ok(())
    });
    downloaded.map_err(|error| match error.downcast() {
        Some(FetchError::Mismatch { .. }) => damaged(folder),
        Some(FetchError::Missing(url)) => PublicationError::Gone(url.clone()).into(),
        _ => error,
    })?;

    let path = cx.store.file_path(&archive.sha256);
    let tree = cx.store.scratch_for(area)?;
    let step = cx.progress.start(Step::Unpack, label);
    unpack(
        &mut fs_err::File::open(&path)?,
        Packing::Gzip,
        tree.path(),
        &|_| true,
        Some(archive.size),
        &step,
    )
    .map_err(ConsumeError::into_error)?;
    remove(&path)?;
    Ok(tree)
}

fn damaged(folder: &Location) -> Error {
    PublicationError::Damaged {
        what: "an archive",
        folder: folder.clone(),
    }
    .into()
}
