//! The work folder: `src`, `build`, the kept objects, links to ROCm and Vulkan's SDK, and rocbake's helpers.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use walkdir::WalkDir;

use super::compile_cache;
use super::launcher::{self, hip, kernels, objects, precompiled, scans};
use crate::base::error::Result;
use crate::base::host::Tools;
use crate::base::store::{remove, replace_link, write_atomically};
use crate::build::pipeline::Compilers;
use crate::build::pipeline::plan::LAUNCHER;
use crate::build::source::{Kind, Tree};

/// Makes `folder` equal to `tree`, and writes only the files that are not right already.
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
            if !is_right(&path, content) {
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

/// Whether a file can stay as it is. A file dated in the future cannot, since ninja would run CMake over and over.
fn is_right(path: &Path, content: &[u8]) -> bool {
    let modified = path.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|time| time <= SystemTime::now())
        && std::fs::read(path).is_ok_and(|old| old == content)
}

fn set_mode(path: &Path, is_program: bool) -> std::io::Result<()> {
    let wanted = if is_program { 0o755 } else { 0o644 };
    if fs_err::metadata(path)?.permissions().mode() & 0o7777 != wanted {
        fs_err::set_permissions(path, PermissionsExt::from_mode(wanted))?;
    }
    Ok(())
}

/// Sets up everything in the work folder except the sources. Whatever CMake or ninja left is removed, so their time
/// stamps decide nothing.
pub fn prepare(work: &Path, compilers: &Compilers, exe: &Path, tools: &Tools) -> Result<()> {
    for stale in [
        "build",
        "tools",
        "tmp",
        "rocm",
        "vulkan",
        precompiled::FOLDER,
        objects::REUSED,
        kernels::REUSED,
        scans::SHARED,
        compile_cache::LOG,
    ] {
        remove(&work.join(stale))?;
    }
    fs_err::create_dir_all(work.join("tmp"))?;
    write_atomically(&work.join("project.cmake"), include_str!("project.cmake"))?;
    if let Some(rocm) = &compilers.rocm {
        // The second link is where the linker looks when it follows a library's RPATH from build/bin.
        for link in ["rocm", "build/rocm"] {
            replace_link(&work.join(link), &rocm.root)?;
        }
    }
    if let Some(sdk) = &compilers.vulkan_sdk {
        replace_link(&work.join("vulkan"), &sdk.root)?;
    }
    // The build's PATH is the system's, so a ninja that was found elsewhere needs a link.
    let mut helpers = vec![(LAUNCHER, exe), (hip::ROLE, exe), ("ninja", &tools.ninja)];
    if tools.glslc.is_some() || compilers.vulkan_sdk.is_some() {
        helpers.push((launcher::SHADER_ROLE, exe));
    }
    if let Some(loader) = &tools.vulkan_loader {
        helpers.push(("libvulkan.so", loader));
    }
    for (name, target) in helpers {
        replace_link(&work.join("tools").join(name), target)?;
    }
    Ok(())
}

/// Copies the log, and marks the objects that were reused. Ninja says "Building" of every object that it asks for.
pub fn copy_log(work: &Path, log: &Path, to: &Path) -> Result<()> {
    let reused = objects::listed_in(&work.join(objects::REUSED));
    let around_kept_code = objects::listed_in(&work.join(kernels::REUSED));
    let mut copy = String::new();
    for line in String::from_utf8_lossy(&fs_err::read(log)?).split_inclusive('\n') {
        match line.trim_end().split_once(" object ") {
            Some((_, object)) if reused.contains(object) => {
                copy += &line.replacen("Building", "Reusing", 1)
            }
            Some((_, object)) if around_kept_code.contains(object) => {
                copy += &line.replacen('\n', " around kept GPU code\n", 1)
            }
            _ => copy += line,
        }
    }
    Ok(fs_err::write(to, copy)?)
}

/// Makes a log name the files of a working copy, and not their copies in the work folder.
pub fn name_the_users_files(work: &Path, log: &Path, working_copy: &Path) -> Result<()> {
    let work = regex::escape(&work.to_string_lossy());
    let copy = format!(r"(?m)(^|\s)({work}/build/\.\./|{work}/|\.\./)src/");
    let copy = regex::Regex::new(&copy).map_err(std::io::Error::other)?;
    let text = fs_err::read(log)?;
    let own = |found: &regex::Captures<'_>| format!("{}{}/", &found[1], working_copy.display());
    let plain = String::from_utf8_lossy(&text);
    Ok(fs_err::write(
        log,
        copy.replace_all(&console::strip_ansi_codes(&plain), own)
            .as_bytes(),
    )?)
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
