//! The ROCm versions that are installed in the store.

use std::path::PathBuf;

use serde::Serialize;

use super::gc::locked_pins;
use crate::base::error::Result;
use crate::base::store::{Area, Build, Store, disk_usage};
use crate::base::types::{Location, Pins, RocmVersion, Sha256};
use crate::build::toolchain::Layout;

#[derive(Serialize)]
pub struct Installed {
    /// How many builds use it.
    pub builds: usize,
    pub family: Option<String>,
    pub path: PathBuf,
    pub sha256: Option<Sha256>,
    pub size: u64,
    pub url: Option<Location>,
    pub version: Option<RocmVersion>,
}

pub fn installed(store: &Store) -> Result<Vec<Installed>> {
    let builds = store.builds();
    let locked = locked_pins(store, &store.state()?)?;
    let paths = store.contents(Area::Toolchains).into_iter();
    Ok(paths
        .map(|path| describe(store, path, &builds, &locked))
        .collect())
}

/// A toolchain's folder does not say where it came from, so that is taken from a build or a lock that pins it.
fn describe(store: &Store, path: PathBuf, builds: &[Build], locked: &[Pins]) -> Installed {
    let is_here = |pins: &&Pins| {
        let tarball = pins.tarball();
        tarball.is_some_and(|hash| store.toolchain_path(&hash) == path)
    };
    let built: Vec<&Pins> = builds
        .iter()
        .map(|build| &*build.manifest.pins)
        .filter(is_here)
        .collect();
    let pins = built.first().copied().or(locked.iter().find(is_here));
    let pin = pins.and_then(|pins| pins.toolchain.as_ref());
    let pinned_version = pin.and_then(|pin| pin.version.clone());
    Installed {
        builds: built.len(),
        family: pin.and_then(|pin| pin.family.clone()),
        sha256: pin.and_then(|pin| pin.sha256),
        size: disk_usage(&path),
        url: pin.map(|pin| pin.url.clone()),
        version: pinned_version.or_else(|| Layout::version(&path)),
        path,
    }
}
