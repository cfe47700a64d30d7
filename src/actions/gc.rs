//! Removes what nothing needs.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::context::KeptDownload;
use crate::error::Result;
use crate::host::{entries, file_name};
use crate::model::Pins;
use crate::recipe::Lock;
use crate::store::{Area, Build, State, Store, disk_usage};

#[derive(Serialize)]
pub struct Removal {
    pub path: PathBuf,
    pub size: u64,
}

pub struct Sweep {
    /// How many builds to keep before each variant's newest, and before the current one.
    pub keep: usize,
    pub dry_run: bool,
}

impl Sweep {
    pub const DEFAULT_KEEP: usize = 2;

    pub fn run(&self, store: &Store) -> Result<Vec<Removal>> {
        if !store.root().exists() {
            return Ok(Vec::new());
        }
        // Under the state's lock, so that nothing is activated or pinned between the look and the removal.
        // What takes long, deleting the files, comes after.
        let (removals, _bins): (Vec<_>, Vec<_>) = store.update(|state| {
            let mut needed = self.wanted_builds(store, state);
            let in_use = paths_in_use(store.root());
            let (mut removed, mut pins) = (Vec::new(), locked_pins(store, state)?);
            let mut sweep = |area, needed: &dyn Fn(&Path) -> bool| -> Result<Vec<PathBuf>> {
                let mut kept = Vec::new();
                for path in store.contents(area) {
                    let is_free =
                        !needed(&path) && !in_use.iter().any(|used| used.starts_with(&path));
                    match is_free.then(|| Store::reserve_unused(&path)).flatten() {
                        None => kept.push(path),
                        Some(_reservation) => {
                            let size = disk_usage(&path);
                            let bin = (!self.dry_run).then(|| store.discard(&path)).transpose()?;
                            removed.push((Removal { path, size }, bin));
                        }
                    }
                }
                Ok(kept)
            };

            sweep(Area::Scratch, &|_| false)?;
            // A manifest that cannot be read may be a newer rocbake's.
            let builds = sweep(Area::Builds, &|path| {
                needed.contains(path) || Build::open(path).is_err() || is_running(path)
            })?;
            let toolchains = builds
                .iter()
                .filter_map(|build| build.join("rocm").canonicalize().ok());
            needed.extend(toolchains.chain(store.last_failure()));
            pins.extend(
                builds
                    .iter()
                    .filter_map(|path| Some(Build::open(path).ok()??.manifest.pins.into())),
            );
            needed.extend(pins.iter().flat_map(|pins| inputs(store, pins)));

            let toolchains = sweep(Area::Toolchains, &|path| needed.contains(path))?;
            let in_service: Vec<_> = builds
                .iter()
                .filter_map(|path| {
                    Some(Build::open(path).ok()??.manifest.inputs.toolchain.prefix())
                })
                .collect();
            let has_toolchain = |work: &Path| {
                let names = toolchains
                    .iter()
                    .map(|path| file_name(path))
                    .chain(in_service.iter().map(String::as_str));
                names
                    .into_iter()
                    .any(|name| file_name(work).starts_with(name))
            };
            sweep(Area::Work, &has_toolchain)?;
            sweep(Area::Comgr, &has_toolchain)?;
            sweep(Area::Repositories, &|path| needed.contains(path))?;
            sweep(Area::Logs, &|path| needed.contains(path))?;
            let files = sweep(Area::Files, &|path| needed.contains(path))?;
            sweep(Area::Downloads, &|path| {
                KeptDownload::received(path)
                    .is_some_and(|hash| files.contains(&store.file_path(&hash)))
            })?;

            if !self.dry_run {
                state
                    .previous
                    .retain(|earlier| store.build_path(&earlier.id).exists());
                for variant in state.variants.values_mut() {
                    let head = variant.history.pop();
                    variant
                        .history
                        .retain(|entry| store.build_path(&entry.id).exists());
                    variant.history.extend(head);
                }
            }
            Ok(removed.into_iter().unzip())
        })?;
        Ok(removals)
    }

    fn wanted_builds(&self, store: &Store, state: &State) -> BTreeSet<PathBuf> {
        let activations = state
            .current
            .iter()
            .chain(state.previous.iter().rev().take(self.keep))
            .map(|it| &it.id);
        let histories = state.variants.values().flat_map(|variant| {
            variant
                .history
                .iter()
                .rev()
                .take(self.keep.saturating_add(1))
        });
        let recorded = activations
            .chain(histories.map(|entry| &entry.id))
            .map(|id| store.build_path(id));
        // The links say the same, unless state.json was lost.
        recorded.chain(store.linked_builds()).collect()
    }
}

/// The pins in every lock that the store knows of.
pub fn locked_pins(store: &Store, state: &State) -> Result<Vec<Pins>> {
    let paths = state
        .variants
        .iter()
        .map(|(name, variant)| Lock::path(store, name, &variant.recipe, &variant.selection));
    let locks = paths
        .chain(store.own_locks())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|path| Lock::read(&path))
        .collect::<Result<Vec<_>>>()?;
    Ok(locks
        .into_iter()
        .flat_map(|lock| lock.variants.into_values().map(Pins::from))
        .collect())
}

/// What it takes to build from these pins with no network.
fn inputs(store: &Store, pins: &Pins) -> Vec<PathBuf> {
    let page = pins
        .page
        .iter()
        .filter_map(|page| Some(page.file.as_ref()?.sha256));
    let files = pins
        .toolchain
        .sha256
        .into_iter()
        .chain(page)
        .chain(pins.patches.iter().copied())
        .map(|hash| store.file_path(&hash));
    let sources = [&pins.source]
        .into_iter()
        .chain(&pins.rocwmma_headers)
        .map(|pin| store.repository_path(&pin.asked.location()));
    files
        .chain(sources)
        .chain(
            pins.toolchain
                .sha256
                .map(|hash| store.toolchain_path(&hash)),
        )
        .collect()
}

/// Tells of other users' processes too, whose maps cannot be read: a running program cannot be opened for writing.
fn is_running(build: &Path) -> bool {
    let mut refusals = entries(&build.join("bin"))
        .into_iter()
        .filter_map(|file| File::options().write(true).open(file).err());
    refusals.any(|error| error.kind() == ErrorKind::ExecutableFileBusy)
}

/// The paths below `root` that a running process has mapped, runs from, works in or was given as its ROCm.
fn paths_in_use(root: &Path) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    for process in entries("/proc".as_ref())
        .iter()
        .filter(|path| file_name(path).parse::<u32>().is_ok())
    {
        let read = |file| {
            String::from_utf8_lossy(&std::fs::read(process.join(file)).unwrap_or_default())
                .into_owned()
        };
        let (maps, environment) = (read("maps"), read("environ"));
        let mapped = maps
            .lines()
            .filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
        let given = environment
            .split('\0')
            .filter_map(|variable| variable.strip_prefix("ROCM_PATH="))
            .map(PathBuf::from);
        let linked = ["exe", "cwd"]
            .into_iter()
            .filter_map(|link| process.join(link).read_link().ok());
        paths.extend(
            mapped
                .chain(given)
                .chain(linked)
                .filter(|path| path.starts_with(root)),
        );
    }
    paths
}
