//! From a pin to a ROCm on the disk.

use std::path::{Path, PathBuf};

use super::fingerprint::fingerprint;
use super::skip_list::{self, LeftOut, Names, SkipList};
use super::{Catalog, Layout, ToolchainError, inventory};
use crate::base::context::{Context, KeptDownload};
use crate::base::error::Result;
use crate::base::fetch::{FetchError, Packing, unpack};
use crate::base::store::{Area, Build, Origin, Scratch};
use crate::base::types::{FilePin, Location, Sha256, Step, ToolchainChoice, ToolchainPin};

/// TheRock's tarballs unpack to between four and five times their size, and what llama.cpp needs to less than twice.
const GROWTH: u64 = 5;
const LEAN_GROWTH: u64 = 2;

/// How much of a tarball must be on the disk.
pub enum Extent {
    Whole,
    /// What llama.cpp needs, and these besides.
    Lean(Names),
}

impl Extent {
    pub fn lean() -> Self {
        Self::Lean(Names::new())
    }

    pub fn with_packages<'a>(packages: impl Iterator<Item = &'a str>) -> Self {
        let mut names = Names::new();
        for package in packages {
            // A package's library most likely has the package's name. Keeping it now saves a second pass over the
            // tarball.
            names.extend([skip_list::package(package), format!("lib{package}.so")]);
        }
        Self::Lean(names)
    }

    fn is_met_by(&self, root: &Path) -> bool {
        match (self, LeftOut::of(root)) {
            (_, None) => true,
            (Self::Whole, Some(_)) => false,
            (Self::Lean(names), Some(left_out)) => !left_out.has_any_of(names),
        }
    }
}

pub struct Toolchain {
    pub root: PathBuf,
    pub layout: Layout,
    /// The tarball's hash, or a fingerprint of an installed ROCm.
    pub digest: Sha256,
    /// The pin that it was found by, with what its files have added to that.
    pub pin: ToolchainPin,
}

impl Toolchain {
    fn new(root: PathBuf, layout: Layout, digest: Sha256, mut pin: ToolchainPin) -> Self {
        if pin.version.is_none() {
            pin.version = Layout::version(&root);
        }
        Self {
            root,
            layout,
            digest,
            pin,
        }
    }

    pub fn is_lean(&self) -> bool {
        LeftOut::of(&self.root).is_some()
    }

    pub fn has_rocwmma(&self) -> bool {
        self.root
            .join("include/rocwmma/rocwmma-version.hpp")
            .exists()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.root.join("include").join(name)).ok()
    }
}

/// The pinned toolchain, if it is on the disk.
pub fn installed(cx: &Context, pin: &ToolchainPin) -> Result<Option<Toolchain>> {
    if let ToolchainChoice::Path(root) = &pin.asked.choice {
        let layout = require_layout(root, &pin.url)?;
        let digest = fingerprint(root, &layout);
        return Ok(Some(Toolchain::new(
            root.clone(),
            layout,
            digest,
            pin.clone(),
        )));
    }
    let Some(digest) = pin.sha256 else {
        return Ok(None);
    };
    let root = cx.store.toolchain_path(&digest);
    if !cx.store.lease(&root) {
        return Ok(None);
    }
    if let Some(damage) = inventory::damage(&root) {
        cx.progress.warn(format!(
            "{pin} is damaged, so it must be unpacked again: {damage}"
        ));
        return Ok(None);
    }
    let layout = require_layout(&root, &pin.url)?;
    Ok(Some(Toolchain::new(root, layout, digest, pin.clone())))
}

/// Downloads and unpacks where that is needed.
pub fn acquire(cx: &Context, pin: &ToolchainPin, extent: &Extent) -> Result<Toolchain> {
    let extent = if cx.config.whole_rocm {
        &Extent::Whole
    } else {
        extent
    };
    if let Some(toolchain) = installed(cx, pin)?
        && extent.is_met_by(&toolchain.root)
    {
        return Ok(toolchain);
    }
    install(cx, pin.clone(), extent).map_err(|error| match (error.downcast(), &pin.asked.choice) {
        (Some(FetchError::Missing(url)), ToolchainChoice::Version(_)) => {
            ToolchainError::Vanished(url.clone()).into()
        }
        _ => error,
    })
}

/// Brings back the ROCm of a build, which `gc` may have left packed, and points the build at it.
pub fn restore(cx: &Context, build: &Build, extent: &Extent) -> Result<()> {
    let Some(pin) = &build.manifest.pins.toolchain else {
        return Ok(());
    };
    if build.origin == Origin::Publisher {
        return match build.rocm().and_then(|rocm| inventory::damage(&rocm)) {
            Some(damage) => Err(ToolchainError::DamagedRuntime {
                variant: build.variant.clone(),
                damage,
            }
            .into()),
            None => Ok(()),
        };
    }
    cx.store.link_rocm(build, &acquire(cx, pin, extent)?.root)
}

/// Like [`restore`], but only if the ROCm is missing and the store has its tarball. Otherwise it does nothing.
pub fn unpack_if_packed(cx: &Context, build: &Build) -> Result<()> {
    let tarball = build.manifest.pins.tarball();
    let is_gone = build.rocm().is_some_and(|rocm| !rocm.exists());
    if is_gone && tarball.is_some_and(|hash| cx.store.file_path(&hash).exists()) {
        restore(cx, build, &Extent::lean())?;
    }
    Ok(())
}

fn install(cx: &Context, mut pin: ToolchainPin, extent: &Extent) -> Result<Toolchain> {
    let url = address(cx, &pin)?;
    let mut download = KeptDownload::reserve(cx, &url, pin.sha256)?;
    // Another recipe, or the rocbake that was just waited for, may have installed the same file.
    pin.sha256 = download.sha256;
    let earlier = installed(cx, &pin)?;
    let mut skip_list = None;
    if let Extent::Lean(names) = extent {
        let left_out = earlier
            .as_ref()
            .and_then(|toolchain| LeftOut::of(&toolchain.root));
        skip_list = Some(SkipList::sparing(
            names | &left_out.unwrap_or_default().named,
        ));
    }
    if let Some(toolchain) = earlier
        && extent.is_met_by(&toolchain.root)
    {
        return Ok(toolchain);
    }

    let (file, tree) = unpack_tree(cx, &pin, &mut download, skip_list)?;
    let layout = require_layout(tree.path(), &url)?;
    let root = cx.store.toolchain_path(&file.sha256);
    inventory::write(tree.path())?;
    if inventory::damage(&root).is_some() || !extent.is_met_by(&root) {
        cx.store.publish_over(tree, &root)?;
    } else {
        // The same tarball has come from another address before.
        cx.store.lease(&root);
    }
    pin.sha256 = Some(file.sha256);
    pin.size = Some(file.size);
    Ok(Toolchain::new(root, layout, file.sha256, pin))
}

/// Without `skip_list` the tree is whole. A lean one that turns out to lack something is unpacked again.
fn unpack_tree(
    cx: &Context,
    pin: &ToolchainPin,
    download: &mut KeptDownload<'_>,
    mut skip_list: Option<SkipList>,
) -> Result<(FilePin, Scratch)> {
    loop {
        let growth = if skip_list.is_some() {
            LEAN_GROWTH
        } else {
            GROWTH
        };
        let is_wanted = |path: &Path| {
            skip_list
                .as_ref()
                .is_none_or(|skip_list| skip_list.is_to_be_written(path))
        };
        let (file, (tree, skipped)) = download.read(growth, &mut |packed| {
            let tree = cx.store.scratch_for(Area::Toolchains)?;
            let step = cx.progress.start(Step::Unpack, pin.to_string());
            let skipped = unpack(
                packed,
                Packing::Gzip,
                tree.path(),
                &is_wanted,
                pin.size,
                &step,
            )?;
            Ok((tree, skipped))
        })?;
        download.sha256 = Some(file.sha256);
        let Some(lean) = &mut skip_list else {
            return Ok((file, tree));
        };
        let has_skipped_any = !skipped.is_empty();
        if !lean.settle(tree.path(), skipped)? {
            continue;
        }
        if Layout::of(tree.path()).is_ok() || !has_skipped_any {
            return Ok((file, tree));
        }
        skip_list = None;
    }
}

fn require_layout(root: &Path, place: &Location) -> Result<Layout, ToolchainError> {
    Layout::of(root).map_err(|part| ToolchainError::Incomplete {
        place: place.to_string(),
        part,
    })
}

/// A lock keeps no credentials and may come from a machine with other mirrors, so the address is made afresh.
fn address(cx: &Context, pin: &ToolchainPin) -> Result<Location> {
    if let ToolchainChoice::Url(url) = &pin.asked.choice {
        return Ok(url.clone());
    }
    let name = pin.url.file_name();
    let mirrors = Catalog::mirrors(cx, &pin.asked);
    let mirrored: Vec<_> = mirrors.iter().map(|mirror| mirror.join(&name)).collect();
    if let Some(same) = mirrored.iter().find(|url| **url == pin.url) {
        return Ok(same.clone());
    }
    if !cx.http.offline {
        for url in &mirrored {
            if cx.http.probe(url)?.found().is_some() {
                return Ok(url.clone());
            }
        }
    }
    Ok(mirrored.first().unwrap_or(&pin.url).clone())
}
