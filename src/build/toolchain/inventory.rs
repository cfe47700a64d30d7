//! A list of an unpacked tree's files, which shows at little cost whether one has been lost or changed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::ByteSlice;

use super::Layout;
use crate::base::error::Result;

/// The inventory's file in the tree. It holds a stamp, a tab, a path and a zero byte for each file.
const FILE: &str = ".rocbake-inventory";

pub fn write(root: &Path) -> Result<()> {
    let mut inventory = Vec::new();
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry?;
        if !entry.file_type().is_dir()
            && let Ok(name) = entry.path().strip_prefix(root)
            && name != FILE
        {
            let stamp = stamp(entry.path())?;
            inventory
                .extend([stamp.as_bytes(), b"\t", name.as_os_str().as_bytes(), b"\0"].concat());
        }
    }
    // The tarball could hold a link of this name.
    crate::base::store::remove(&root.join(FILE))?;
    Ok(fs_err::write(root.join(FILE), inventory)?)
}

/// What is wrong with a tree, in words. In a tree without an inventory, only the main parts are checked.
pub fn damage(root: &Path) -> Option<String> {
    if !root.exists() {
        return Some("it is gone".into());
    }
    if let Err(part) = Layout::of(root)
        && !root.join(FILE).exists()
    {
        return Some(format!("it has no {part}"));
    }
    changed_file(root)
}

/// The first file that is not as the inventory has it, in words.
pub fn changed_file(root: &Path) -> Option<String> {
    let inventory = std::fs::read(root.join(FILE)).unwrap_or_default();
    for (expected, name) in inventory
        .split_str("\0")
        .filter_map(|entry| entry.split_once_str("\t"))
    {
        let stamp = stamp(&root.join(OsStr::from_bytes(name)));
        if !stamp.is_ok_and(|stamp| stamp.as_bytes() == expected) {
            return Some(format!("{} is missing or changed", name.as_bstr()));
        }
    }
    None
}

fn stamp(path: &Path) -> std::io::Result<String> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_symlink() {
        return Ok("link".into());
    }
    Ok(format!(
        "{} {}.{}",
        metadata.len(),
        metadata.mtime(),
        metadata.mtime_nsec()
    ))
}
