//! The work folder: `src`, `build`, a `rocm` link and rocbake's helpers.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::WalkDir;

use super::{compile_cache, precompiled};
use crate::error::Result;
use crate::host::Tools;
use crate::pipeline::plan::LAUNCHER;
use crate::source::{Kind, Tree};
use crate::store::{remove, replace_link, write_atomically};

/// Makes `folder` equal to `tree`, and leaves alone each file that is right already, so that ninja does too.
///
/// Contents are compared, not times or sizes, so nothing that an earlier run left half done can survive.
pub fn sync(tree: &Tree, folder: &Path) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    for entry in WalkDir::new(folder).min_depth(1).contents_first(true) {
        let entry = entry?;
        let name = entry
            .path()
            .strip_prefix(folder)
            .ok()
            .and_then(Path::to_str)
            .unwrap_or_default();
        if entry.file_type().is_dir() {
            let _only_if_empty = std::fs::remove_dir(entry.path());
        } else if entry.file_type().is_symlink()
            || tree.kind(name).is_none_or(|kind| kind == Kind::Link)
        {
            fs_err::remove_file(entry.path())?;
        }
    }
    let mut links = Vec::new();
    tree.each(
        |_| true,
        |name, kind, content| {
            let path = folder.join(name);
            fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
            if kind == Kind::Link {
                links.push((path, std::ffi::OsStr::from_bytes(content).to_owned()));
                return Ok(());
            }
            if !std::fs::read(&path).is_ok_and(|old| old == content) {
                fs_err::write(&path, content)?;
            }
            Ok(set_mode(&path, kind == Kind::Program)?)
        },
    )?;
    // Links come last, so that no file is written through a link.
    for (path, target) in links {
        fs_err::os::unix::fs::symlink(target, path)?;
    }
    Ok(())
}

fn set_mode(path: &Path, is_program: bool) -> std::io::Result<()> {
    let wanted = if is_program { 0o755 } else { 0o644 };
    if fs_err::metadata(path)?.permissions().mode() & 0o7777 != wanted {
        fs_err::set_permissions(path, PermissionsExt::from_mode(wanted))?;
    }
    Ok(())
}

/// Puts in all but the sources, and clears what must not outlive a run.
pub fn furnish(work: &Path, rocm: &Path, exe: &Path, tools: &Tools) -> Result<()> {
    for stale in [
        "tools",
        "tmp",
        "build.log",
        precompiled::FOLDER,
        compile_cache::LOG,
    ] {
        remove(&work.join(stale))?;
    }
    fs_err::create_dir_all(work.join("tmp"))?;
    write_atomically(&work.join("project.cmake"), include_str!("project.cmake"))?;
    // The second link is where the linker looks when it follows a library's RPATH from build/bin.
    for link in ["rocm", "build/rocm"] {
        replace_link(&work.join(link), rocm)?;
    }
    // The build's PATH is the system's, so a tool that was found elsewhere needs a link.
    let mut helpers = vec![
        (LAUNCHER, exe),
        (precompiled::ROLE, exe),
        ("ninja", &tools.ninja),
    ];
    helpers.extend(tools.glslc.as_deref().map(|glslc| ("glslc", glslc)));
    for (name, target) in helpers {
        replace_link(&work.join("tools").join(name), target)?;
    }
    Ok(())
}

/// Copies with links kept, and with modes that do not depend on the umask.
pub fn copy_programs(from: &Path, to: &Path) -> Result<()> {
    fs_err::create_dir_all(from)?;
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        if entry.file_type().is_symlink() {
            fs_err::os::unix::fs::symlink(fs_err::read_link(entry.path())?, copy)?;
            continue;
        }
        if entry.file_type().is_dir() {
            fs_err::create_dir_all(&copy)?;
        } else {
            fs_err::copy(entry.path(), &copy)?;
        }
        set_mode(
            &copy,
            fs_err::metadata(entry.path())?.permissions().mode() & 0o100 != 0,
        )?;
    }
    Ok(())
}
