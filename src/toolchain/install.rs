//! From a pin to a ROCm on the disk.

use std::path::{Path, PathBuf};

use super::fingerprint::fingerprint;
use super::{Catalog, Layout, ToolchainError, inventory};
use crate::context::{Context, KeptDownload};
use crate::error::Result;
use crate::fetch::{FetchError, unpack};
use crate::model::{Location, Sha256, Step, ToolchainChoice, ToolchainPin};
use crate::store::Area;

/// TheRock's tarballs unpack to between four and five times their size.
const GROWTH: u64 = 5;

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
pub fn acquire(cx: &Context, pin: &ToolchainPin) -> Result<Toolchain> {
    if let Some(toolchain) = installed(cx, pin)? {
        return Ok(toolchain);
    }
    install(cx, pin.clone()).map_err(|error| match (error.downcast(), &pin.asked.choice) {
        (Some(FetchError::Missing(url)), ToolchainChoice::Version(_)) => {
            ToolchainError::Vanished(url.clone()).into()
        }
        _ => error,
    })
}

fn install(cx: &Context, mut pin: ToolchainPin) -> Result<Toolchain> {
    let url = address(cx, &pin)?;
    let download = KeptDownload::reserve(cx, &url, pin.sha256)?;
    // Another recipe, or the rocbake that was just waited for, may have installed the same file.
    pin.sha256 = download.sha256;
    if let Some(toolchain) = installed(cx, &pin)? {
        return Ok(toolchain);
    }

    let (file, tree) = download.read(GROWTH, &mut |packed| {
        let tree = cx.store.scratch_for(Area::Toolchains)?;
        let step = cx.progress.start(Step::Unpack, pin.to_string());
        unpack(packed, tree.path(), pin.size, &step)?;
        Ok(tree)
    })?;
    let layout = require_layout(tree.path(), &url)?;
    let root = cx.store.toolchain_path(&file.sha256);
    inventory::write(tree.path())?;
    if inventory::damage(&root).is_some() {
        cx.store.publish_over(tree, &root)?;
    } else {
        // The same tarball has come from another address before.
        cx.store.lease(&root);
    }
    pin.sha256 = Some(file.sha256);
    pin.size = Some(file.size);
    Ok(Toolchain::new(root, layout, file.sha256, pin))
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
            if cx.http.probe(url)?.is_some() {
                return Ok(url.clone());
            }
        }
    }
    Ok(mirrored.first().unwrap_or(&pin.url).clone())
}
