//! From a pin to a ROCm on the disk.

use std::path::{Path, PathBuf};

use super::{Catalog, Layout, ToolchainError};
use crate::context::Context;
use crate::context::KeptDownload;
use crate::error::Result;
use crate::fetch::{FetchError, unpack};
use crate::model::{Location, Sha256, Step, ToolchainChoice, ToolchainPin};

/// TheRock's tarballs unpack to between four and five times their size.
const GROWTH: u64 = 5;

pub struct Toolchain {
    pub root: PathBuf,
    pub layout: Layout,
    /// The tarball's hash, or a fingerprint of an installed ROCm.
    pub digest: Sha256,
}

impl Toolchain {
    pub fn has_rocwmma(&self) -> bool {
        self.root
            .join("include/rocwmma/rocwmma-version.hpp")
            .exists()
    }
}

fn layout(root: &Path, place: &Location) -> Result<Layout> {
    Ok(Layout::of(root).map_err(|part| ToolchainError::Incomplete {
        place: place.to_string(),
        part,
    })?)
}

/// The pinned toolchain, if it is on the disk.
pub fn installed(cx: &Context, pin: &ToolchainPin) -> Result<Option<Toolchain>> {
    if let ToolchainChoice::Path(root) = &pin.asked.choice {
        let layout = layout(root, &pin.url)?;
        return Ok(Some(Toolchain {
            digest: fingerprint(root, &layout),
            root: root.clone(),
            layout,
        }));
    }
    let Some(digest) = pin.sha256 else {
        return Ok(None);
    };
    let root = cx.store.toolchain_path(&digest);
    let layout = cx
        .store
        .lease(&root)
        .then(|| Layout::of(&root).ok())
        .flatten();
    Ok(layout.map(|layout| Toolchain {
        root,
        layout,
        digest,
    }))
}

/// Changes when a package manager replaces the compiler or the libraries.
fn fingerprint(root: &Path, layout: &Layout) -> Sha256 {
    let libraries = ["lib", "lib64", "lib/x86_64-linux-gnu"]
        .map(|lib| Layout::LINKED.map(|name| format!("{lib}/{name}")));
    let stamps = libraries
        .iter()
        .flatten()
        .chain([&layout.clang])
        .filter_map(|file| {
            let real = root.join(file).canonicalize().ok()?;
            let metadata = real.metadata().ok()?;
            Some(format!(
                "{} {} {:?}",
                real.display(),
                metadata.len(),
                metadata.modified().ok()?
            ))
        });
    Sha256::of_value(&stamps.collect::<Vec<_>>())
}

/// Downloads and unpacks where that is needed, and completes the pin.
pub fn acquire(cx: &Context, pin: &mut ToolchainPin) -> Result<Toolchain> {
    let toolchain = match installed(cx, pin)? {
        Some(toolchain) => toolchain,
        None => install(cx, pin).map_err(|error| match (error.downcast(), &pin.asked.choice) {
            (Some(FetchError::Missing(url)), ToolchainChoice::Version(_)) => {
                ToolchainError::Vanished(url.clone()).into()
            }
            _ => error,
        })?,
    };
    pin.version = pin
        .version
        .take()
        .or_else(|| Layout::version(&toolchain.root));
    Ok(toolchain)
}

fn install(cx: &Context, pin: &mut ToolchainPin) -> Result<Toolchain> {
    let url = address(cx, pin)?;
    let input = KeptDownload::reserve(cx, &url, pin.sha256)?;
    pin.sha256 = input.sha256;
    if let Some(toolchain) = installed(cx, pin)? {
        return Ok(toolchain);
    }
    let (file, tree) = input.read(GROWTH, &mut |packed| {
        let tree = cx.store.scratch()?;
        unpack(
            packed,
            tree.path(),
            pin.size,
            &cx.progress.start(Step::Unpack, pin.to_string()),
        )?;
        Ok(tree)
    })?;
    let (root, layout) = (
        cx.store.toolchain_path(&file.sha256),
        layout(tree.path(), &url)?,
    );
    if root.exists() && Layout::of(&root).is_err() {
        cx.store.discard(&root)?;
    }
    cx.store.publish(tree, &root)?;
    (pin.sha256, pin.size) = (Some(file.sha256), Some(file.size));
    Ok(Toolchain {
        root,
        layout,
        digest: file.sha256,
    })
}

/// A lock keeps no credentials and may come from a machine with other mirrors, so the address is made afresh.
fn address(cx: &Context, pin: &ToolchainPin) -> Result<Location> {
    if let ToolchainChoice::Url(url) = &pin.asked.choice {
        return Ok(url.clone());
    }
    let name = pin.url.file_name();
    let mirrored: Vec<_> = Catalog::mirrors(cx, &pin.asked)
        .iter()
        .map(|mirror| mirror.join(&name))
        .collect();
    if let Some(same) = mirrored.iter().find(|url| **url == pin.url) {
        return Ok(same.clone());
    }
    for url in mirrored.iter().filter(|_| !cx.http.offline) {
        if cx.http.probe(url)?.is_some() {
            return Ok(url.clone());
        }
    }
    Ok(mirrored.first().unwrap_or(&pin.url).clone())
}
