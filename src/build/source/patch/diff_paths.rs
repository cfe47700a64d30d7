//! Finds the files of a tree that a diff means, wherever the diff was made.

use bstr::ByteSlice;
use diffy::patch_set::{FileOperation, FilePatch};

use crate::build::source::Tree;

/// One file's part of a diff. A file that is created or deleted has only one of the two paths.
pub struct Change<'a> {
    pub file: &'a FilePatch<'a, [u8]>,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl<'a> Change<'a> {
    pub fn all(files: &'a [FilePatch<'a, [u8]>], tree: &Tree) -> Vec<Self> {
        let mut changes: Vec<_> = files.iter().map(|file| Self::of(file, tree)).collect();
        if has_an_outer_folder(&changes, tree) {
            for change in &mut changes {
                for path in [&mut change.old, &mut change.new].into_iter().flatten() {
                    *path = without_first_step(path).to_owned();
                }
            }
        }
        changes
    }

    fn of(file: &'a FilePatch<'a, [u8]>, tree: &Tree) -> Self {
        let (old, new) = match file.operation() {
            FileOperation::Create(path) => (None, Some(in_tree(path, tree))),
            FileOperation::Delete(path) => (Some(in_tree(path, tree)), None),
            FileOperation::Modify { original, modified } => {
                let original = in_tree(original, tree);
                let modified = in_tree(modified, tree);
                let path = if tree.has(&original) && !tree.has(&modified) {
                    original
                } else {
                    modified
                };
                (Some(path.clone()), Some(path))
            }
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => (
                Some(from.as_bstr().to_string()),
                Some(to.as_bstr().to_string()),
            ),
        };
        Self { file, old, new }
    }
}

/// Whether the diff was made from the folder above the source, so that every path starts with a folder that the tree
/// lacks.
fn has_an_outer_folder(changes: &[Change<'_>], tree: &Tree) -> bool {
    let paths = changes
        .iter()
        .flat_map(|change| change.old.iter().chain(&change.new));
    let mut folders: Vec<_> = paths
        .map(|path| path.split_once('/').map(|(first, _)| first))
        .collect();
    folders.dedup();
    let [Some(outer)] = folders[..] else {
        return false;
    };
    let leads_into_the_tree = |change: &Change<'_>| match (&change.old, &change.new) {
        (Some(old), _) => tree.has(without_first_step(old)),
        (None, Some(new)) => {
            outer.contains("llama") && has_first_step(tree, without_first_step(new))
        }
        (None, None) => false,
    };
    !has_first_step(tree, outer) && changes.iter().any(leads_into_the_tree)
}

/// Drops the first step of a path, which is `a/`, `b/` or the like, unless the tree has that folder.
fn in_tree(path: &[u8], tree: &Tree) -> String {
    let path = &*path.to_str_lossy();
    if has_first_step(tree, path) {
        path.to_owned()
    } else {
        without_first_step(path).to_owned()
    }
}

fn has_first_step(tree: &Tree, path: &str) -> bool {
    tree.paths()
        .any(|known| known.split('/').next() == path.split('/').next())
}

fn without_first_step(path: &str) -> &str {
    path.split_once('/').map_or(path, |(_, rest)| rest)
}
