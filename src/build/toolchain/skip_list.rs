//! Decides which files of a tarball to leave out. skip_list.toml has the list.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::RegexSet;
use serde::{Deserialize, Serialize};

use super::elf;
use crate::base::error::Result;
use crate::base::host::file_name;
use crate::base::store::{read_note, remove};

/// A lean tree has this file, and a whole one does not.
const RECORD: &str = ".rocbake-left-out";

/// The names of libraries, programs and CMake packages. All the files of one of these share a name: see `name_of`.
pub type Names = BTreeSet<String>;

/// What a lean tree lacks, and what it was made to keep.
#[derive(Default, Serialize, Deserialize)]
pub struct LeftOut {
    pub paths: BTreeSet<PathBuf>,
    pub named: Names,
}

impl LeftOut {
    pub fn of(root: &Path) -> Option<Self> {
        read_note(&root.join(RECORD))
    }

    pub fn has_any_of(&self, names: &Names) -> bool {
        self.paths.iter().any(|path| names.contains(&name_of(path)))
    }
}

pub fn package(name: &str) -> String {
    format!("package {}", name.to_lowercase())
}

/// `libfoo.so.1.2` goes by `libfoo.so`, and a file in a CMake package by that package.
fn name_of(path: &Path) -> String {
    let mut below_cmake = path.iter().skip_while(|step| *step != "cmake").skip(1);
    if let Some(folder) = below_cmake.next() {
        return package(&folder.to_string_lossy());
    }
    let file = file_name(path);
    file.split_inclusive(".so")
        .next()
        .unwrap_or(file)
        .to_owned()
}

pub struct SkipList {
    skipped: RegexSet,
    removed: RegexSet,
    named: Names,
}

impl SkipList {
    pub fn sparing(named: Names) -> Self {
        #[derive(Deserialize)]
        struct Lists {
            skipped: Vec<String>,
            removed: Vec<String>,
        }
        let lists: Lists =
            toml::from_str(include_str!("skip_list.toml")).expect("the embedded lists are valid");
        let compile = |patterns| RegexSet::new(patterns).expect("the embedded patterns are valid");
        Self {
            skipped: compile(lists.skipped),
            removed: compile(lists.removed),
            named,
        }
    }

    pub fn is_to_be_written(&self, path: &Path) -> bool {
        !self.holds(&self.skipped, path)
    }

    fn holds(&self, list: &RegexSet, path: &Path) -> bool {
        path.to_str().is_some_and(|text| list.is_match(text))
            && !self.named.contains(&name_of(path))
    }

    /// Removes from a new tree the removable files that no kept file refers to.
    ///
    /// Returns false if a kept file refers to something that was skipped. The next unpacking will then write that too.
    pub fn settle(&mut self, root: &Path, mut skipped: BTreeSet<PathBuf>) -> Result<bool> {
        let mut waiting = Vec::new();
        for entry in walkdir::WalkDir::new(root) {
            let entry = entry?;
            if !entry.file_type().is_dir()
                && let Ok(path) = entry.path().strip_prefix(root)
            {
                waiting.push(path.to_owned());
            }
        }
        let named_before = self.named.clone();
        // Each file that is kept may name more, which are then kept in turn.
        loop {
            let kept: Vec<_> = waiting
                .extract_if(.., |path| !self.holds(&self.removed, path))
                .collect();
            if kept.is_empty() {
                break;
            }
            self.named
                .extend(kept.iter().flat_map(|path| names_in(&root.join(path))));
        }
        let is_newly_named =
            |name: String| self.named.contains(&name) && !named_before.contains(&name);
        if skipped.iter().map(|path| name_of(path)).any(is_newly_named) {
            return Ok(false);
        }

        for path in waiting {
            remove(&root.join(&path))?;
            skipped.insert(path);
        }
        // The tarball could hold a link of this name.
        remove(&root.join(RECORD))?;
        if !skipped.is_empty() {
            let paths = skipped
                .iter()
                .map(|path| path.to_string_lossy().into_owned().into())
                .collect();
            let record = LeftOut {
                paths,
                named: self.named.clone(),
            };
            fs_err::write(root.join(RECORD), serde_json::to_vec(&record)?)?;
        }
        Ok(true)
    }
}

/// What a library loads, and what a CMake file points at or depends on.
fn names_in(path: &Path) -> Vec<String> {
    let file = file_name(path);
    if file.contains(".so") {
        let mut files = elf::needs(path).unwrap_or_default().libraries;
        files.extend(path.read_link().map(|target| file_name(&target).to_owned()));
        return files.iter().map(|file| name_of(file.as_ref())).collect();
    }
    if !file.ends_with(".cmake") {
        return Vec::new();
    }
    let script = std::fs::read(path).unwrap_or_default();
    let script = String::from_utf8_lossy(&script);
    let words: Vec<_> = script
        .split(|c: char| c.is_whitespace() || "\"();".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let mut names = Vec::new();
    for pair in words.windows(2) {
        if pair[0] == "find_dependency" {
            names.push(package(pair[1]));
        } else if pair[1].contains('/') {
            names.push(name_of(file_name(pair[1].as_ref()).as_ref()));
        }
    }
    names
}
