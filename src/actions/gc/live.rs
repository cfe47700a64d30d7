//! Decides what must stay. Nothing here removes anything.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{age, processes};
use crate::base::error::Result;
use crate::base::host::file_name;
use crate::base::store::{Area, Build, Origin, State, Store};
use crate::base::types::{GitId, Pins};
use crate::build::pipeline::plan::{METHOD, work_name};
use crate::build::recipe::Lock;
use crate::build::source;
use crate::history::{ServiceRecord, nights, probation};

/// How many of the latest nights keep their logs.
const NIGHTS_WITH_LOGS: usize = 60;

/// What the state, the stable paths and the locks ask for.
pub struct Live {
    builds: BTreeSet<PathBuf>,
    /// The kept builds whose ROCm stays unpacked.
    ready: BTreeSet<PathBuf>,
    /// The builds that a rollback or the next night would take. Their ROCm stays unpacked too, while there is room.
    next_in_line: BTreeSet<PathBuf>,
    locked: Vec<Pins>,
}

impl Live {
    /// Fails if a lock cannot be read, since it is then unknown which files that lock needs.
    pub fn mark(store: &Store, state: &State, keep: usize) -> Result<Self> {
        let mut builds = BTreeSet::new();
        let previous = state.previous.iter().rev().take(keep);
        for activation in state.current.iter().chain(previous) {
            builds.insert(store.build_path(&activation.id));
        }
        for variant in state.variants.values() {
            for entry in variant.history.iter().rev().take(keep.saturating_add(1)) {
                builds.insert(store.build_path(&entry.id));
            }
        }
        for service in state.services.keys() {
            let stints = ServiceRecord::read(store, service).stints;
            let proven = probation::builds_to_keep(&stints).into_iter();
            // A build that the user has given up is in no history any more.
            let reachable = proven.filter(|id| state.can_go_back_to(id));
            builds.extend(reachable.map(|id| store.build_path(id)));
        }
        // A change that is under way may yet go back to these.
        if let Some(undo) = state.pending.as_ref().and_then(|it| it.undo.as_ref()) {
            builds.extend(undo.builds().map(|id| store.build_path(id)));
        }
        // The links lead to the same builds as the state does, unless state.json was lost.
        builds.extend(store.linked_builds());
        let locked = locked_pins(store, state)?;

        let nights = nights::read(store, &[]);
        let deferred = state
            .variants
            .keys()
            .filter_map(|name| nights::deferred_build(&nights, name));
        let previous = state.previous.last().map(|earlier| &earlier.id);
        let mut next_in_line: BTreeSet<_> = deferred.map(|id| store.build_path(id)).collect();
        builds.extend(next_in_line.iter().cloned());
        next_in_line.extend(previous.map(|id| store.build_path(id)));

        Ok(Self {
            builds,
            ready: ready_through_links(store, state),
            next_in_line,
            locked,
        })
    }

    /// Keeps a ROCm unpacked only if a stable path leads to a build that needs it.
    pub fn with_only_the_links_ready(self) -> Self {
        Self {
            next_in_line: BTreeSet::new(),
            ..self
        }
    }

    pub fn has_build(&self, path: &Path) -> bool {
        // A manifest that cannot be read may be a newer rocbake's.
        self.builds.contains(path) || Build::open(path).is_err() || processes::is_running(path)
    }

    /// The files that the locks and the kept builds need.
    pub fn needs(&self, store: &Store, kept_builds: &[PathBuf]) -> Needs {
        let mut needs = Needs::default();
        needs.paths.extend(store.last_failure());
        let nights = nights::read(store, &[]);
        let recent = &nights[nights.len().saturating_sub(NIGHTS_WITH_LOGS)..];
        // Only the file's name counts, since the store may have been moved.
        let logs = recent.iter().flat_map(|night| &night.logs);
        let names: BTreeSet<_> = logs.map(|log| file_name(log)).collect();
        for log in store.contents(Area::Logs) {
            if names.contains(file_name(&log)) {
                needs.paths.insert(log);
            }
        }
        for pins in &self.locked {
            needs.add_pins(store, pins);
        }
        for build in kept_builds {
            let is_ready = self.ready.contains(build)
                || self.next_in_line.contains(build)
                || processes::is_running(build);
            needs.add_build(store, build, is_ready);
        }
        needs
    }
}

/// The builds that the stable paths lead to, except trials that nobody has used for a long time.
fn ready_through_links(store: &Store, state: &State) -> BTreeSet<PathBuf> {
    let mut trials = BTreeSet::new();
    let mut others = BTreeSet::new();
    for (name, variant) in &state.variants {
        let head = variant.head().map(|head| store.build_path(&head.id));
        if variant.selection.trial.is_some() && !state.is_in_use(name) {
            trials.extend(head);
        } else {
            others.extend(head);
        }
    }
    others.extend(state.current.iter().map(|it| store.build_path(&it.id)));
    let is_idle_trial = |build: &PathBuf| {
        trials.contains(build) && !others.contains(build) && !age::is_recently_used(build)
    };
    store
        .linked_builds()
        .filter(|build| !is_idle_trial(build))
        .collect()
}

#[derive(Default)]
pub struct Needs {
    paths: BTreeSet<PathBuf>,
    /// The source trees of the kept builds. A lock adds none, since a working copy is read anew for each build.
    pub trees: BTreeSet<GitId>,
    /// The short hash of each kept build's ROCm, which may lie outside the store.
    toolchain_names: Vec<String>,
}

impl Needs {
    pub fn has(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    /// A cache is named after its toolchain, and stays while that is installed or a build uses it.
    pub fn has_cache(&self, cache: &Path, kept_toolchains: &[PathBuf]) -> bool {
        let belongs_to = |toolchain: &str| file_name(cache).starts_with(toolchain);
        kept_toolchains
            .iter()
            .any(|path| belongs_to(file_name(path)))
            || self.toolchain_names.iter().any(|name| belongs_to(name))
    }

    fn add_build(&mut self, store: &Store, path: &Path, is_ready: bool) {
        let build = Build::open(path).ok().flatten();
        let is_from_a_publisher = build
            .as_ref()
            .is_some_and(|it| it.origin == Origin::Publisher);
        let manifest = build.map(|build| build.manifest);
        let tarball = manifest
            .as_ref()
            .and_then(|manifest| manifest.pins.tarball());
        let can_be_unpacked_again = tarball.is_some_and(|hash| store.file_path(&hash).exists());
        if is_ready || !can_be_unpacked_again || is_from_a_publisher {
            self.paths
                .extend(tarball.map(|hash| store.toolchain_path(&hash)));
            // The link names the toolchain even where the manifest cannot be read.
            self.paths.extend(path.join("rocm").canonicalize());
        }
        if let Some(manifest) = manifest {
            self.add_pins(store, &manifest.pins);
            self.trees.insert(manifest.inputs.tree.clone());
            self.trees.extend(manifest.inputs.rocwmma_headers.clone());
            if is_ready && manifest.inputs.version == METHOD {
                self.paths
                    .insert(store.work_path(&work_name(&manifest.inputs)));
            }
            if is_ready && let Some(sdk) = &manifest.inputs.vulkan_sdk {
                self.paths.insert(store.vulkan_sdk_path(sdk));
            }
            self.toolchain_names
                .extend(manifest.inputs.toolchain.map(|hash| hash.prefix()));
        }
    }

    /// Adds what it takes to build from these pins with no network.
    fn add_pins(&mut self, store: &Store, pins: &Pins) {
        if let Some(sdk) = pins.vulkan_sdk.as_ref().and_then(|sdk| sdk.sha256) {
            self.paths.insert(store.file_path(&sdk));
        }
        if let Some(tarball) = &pins.tarball() {
            self.paths.insert(store.file_path(tarball));
            if !store.file_path(tarball).exists() {
                self.paths.insert(store.toolchain_path(tarball));
            }
        }
        if let Some(page) = &pins.page
            && let Some(file) = &page.file
        {
            self.paths.insert(store.file_path(&file.sha256));
        }
        for patch in &pins.patches {
            self.paths.insert(store.file_path(patch));
        }
        for pull in &pins.pull_requests {
            self.add_repository(store.repository_path(&pull.repo));
        }
        let patch_set = pins.patch_set.as_ref().map(|set| &set.source);
        for source in std::iter::once(&pins.source)
            .chain(patch_set)
            .chain(&pins.rocwmma_headers)
        {
            self.add_repository(store.repository_path(&source.asked.location()));
        }
    }

    fn add_repository(&mut self, repository: PathBuf) {
        if self.paths.insert(repository.clone()) {
            for other in source::needed_by(&repository) {
                self.add_repository(other);
            }
        }
    }
}

/// The pins in every lock that the store knows of.
pub fn locked_pins(store: &Store, state: &State) -> Result<Vec<Pins>> {
    let mut paths: BTreeSet<_> = store.own_locks().collect();
    let mut pins = Vec::new();
    for (name, variant) in &state.variants {
        let path = Lock::path(store, name, &variant.recipe, &variant.selection);
        // The lock may lie on a disk that is not mounted just now, so use the state's copy of its pins.
        if !path.exists() {
            pins.extend(variant.pinned.clone().map(Pins::from));
        }
        paths.insert(path);
    }
    for path in paths {
        let lock = Lock::read(&path)?;
        pins.extend(lock.variants.into_values().map(Pins::from));
    }
    Ok(pins)
}
