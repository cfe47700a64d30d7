//! The store's builds, and what points at each.

use crate::base::error::Result;
use crate::base::store::{Build, State, Store, disk_usage};
use crate::base::types::Name;

pub struct Listed {
    pub build: Build,
    pub is_current: bool,
    pub size: u64,
    /// The variants whose link points at this build.
    pub newest_of: Vec<Name>,
}

/// Every build, oldest first.
pub fn builds(store: &Store) -> Result<Vec<Listed>> {
    let state = store.state()?;
    let builds = store.builds().into_iter();
    Ok(builds.map(|build| describe(&state, build)).collect())
}

fn describe(state: &State, mut build: Build) -> Listed {
    let mut newest_of = Vec::new();
    for (name, variant) in &state.variants {
        if variant.head().is_some_and(|head| head.id == *build.id()) {
            newest_of.push(name.clone());
        }
    }
    // A build that several variants share is listed under the current variant, or else the first whose newest build it
    // is.
    if let Some(current) = &state.current
        && current.id == *build.id()
    {
        build.variant = current.variant.clone();
    } else if let Some(first) = newest_of.first() {
        build.variant = first.clone();
    }
    Listed {
        is_current: state.is_current(build.id()),
        size: disk_usage(&build.path),
        newest_of,
        build,
    }
}
