//! An archive's links. They are made last, so that no file is ever written through one.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::{ArchiveError, ConsumeError};

/// Linux follows no more links than this.
const MOST_HOPS: u32 = 40;

/// Links by their path in the tree.
#[derive(Default)]
pub struct Links {
    pub symbolic: BTreeMap<PathBuf, PathBuf>,
    pub hard: Vec<(PathBuf, PathBuf)>,
}

impl Links {
    /// Makes the links that stay in the tree, and gives the paths of the others. Their folders must exist already.
    pub fn create(mut self, root: &Path) -> Result<Vec<PathBuf>, ConsumeError> {
        let mut left_out = Vec::new();
        for (path, target) in self.hard {
            let Some(target) = below_root(&target) else {
                left_out.push(path);
                continue;
            };
            if let Some(target) = self.symbolic.get(&target).cloned() {
                self.symbolic.insert(path, target);
            } else if root.join(&target).is_file() {
                fs_err::hard_link(root.join(target), vacant(root, &path)?)?;
            } else {
                return Err(refuse(&path, "is a hard link to no file of the archive").into());
            }
        }
        for (path, target) in &self.symbolic {
            let place = vacant(root, path)?;
            if resolve(&self.symbolic, PathBuf::new(), path, &mut 0).is_some() {
                fs_err::os::unix::fs::symlink(target, place)?;
            } else {
                left_out.push(path.clone());
            }
        }
        Ok(left_out)
    }
}

/// The full path for a link. Fails if something already exists there.
fn vacant(root: &Path, path: &Path) -> Result<PathBuf, ArchiveError> {
    let place = root.join(path);
    if place.symlink_metadata().is_ok() {
        return Err(refuse(path, "is both a link and something else"));
    }
    Ok(place)
}

fn refuse(path: &Path, reason: &'static str) -> ArchiveError {
    ArchiveError::Unsafe {
        path: path.to_owned(),
        reason,
    }
}

/// A member's name without its `./`. `None` if the name is absolute or has a `..`.
pub fn below_root(name: &Path) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for step in name.components() {
        match step {
            Component::CurDir => {}
            Component::Normal(name) => path.push(name),
            _ => return None,
        }
    }
    Some(path)
}

/// Where `path` leads from `place`, unless that is outside the tree or nowhere.
fn resolve(
    links: &BTreeMap<PathBuf, PathBuf>,
    mut place: PathBuf,
    path: &Path,
    hops: &mut u32,
) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                place = place.parent()?.to_owned();
            }
            Component::Normal(name) => match links.get(&place.join(name)) {
                None => place.push(name),
                Some(_) if *hops == MOST_HOPS => return None,
                Some(target) => {
                    *hops += 1;
                    place = resolve(links, place, target, hops)?;
                }
            },
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(place)
}
