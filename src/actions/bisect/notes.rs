//! Keeps each verdict on the disk, so that an interrupted bisection goes on where it stopped.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{BisectVerdict, Bisection, Test, Version};
use crate::base::error::Result;
use crate::base::store::{Rejected, read_note, remove, write_atomically};
use crate::base::types::Sha256;

pub struct Notes {
    path: PathBuf,
    tests: BTreeMap<String, Test>,
}

impl Notes {
    pub fn open(bisection: &Bisection<'_>) -> Self {
        let cx = bisection.cx;
        let key = Sha256::of_value(&(
            Rejected::pair(&bisection.good),
            Rejected::pair(&bisection.bad),
            bisection.recipe(),
            &bisection.setup.settings,
            &bisection.setup.workload,
        ));
        let path = cx.store.bisection_path(&key);
        let tests: BTreeMap<_, _> = read_note(&path).unwrap_or_default();
        if !tests.is_empty() {
            cx.progress
                .note(format!("going on from {} earlier tests", tests.len()));
        }
        Self { path, tests }
    }

    /// The place for another file about the same bisection.
    pub fn path_beside(&self, subject: &str) -> PathBuf {
        self.path.with_extension(format!("{subject}.json"))
    }

    pub fn verdict_on(&self, version: &Version) -> Option<BisectVerdict> {
        Some(self.tests.get(&version.to_string())?.verdict)
    }

    pub fn add(&mut self, version: &Version, test: Test) -> Result<()> {
        self.tests.insert(version.to_string(), test);
        write_atomically(&self.path, serde_json::to_vec(&self.tests)?)?;
        Ok(())
    }

    /// Removes the file, and hands over what it held.
    pub fn close(self) -> Result<BTreeMap<String, Test>> {
        remove(&self.path)?;
        Ok(self.tests)
    }
}
