//! A working copy as it is right now, recorded in the store without writing to it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Repository, SourceError};
use crate::context::Context;
use crate::error::Result;
use crate::model::{GitId, Location, SourcePin, SourceRequest};

pub fn take(cx: &Context, folder: &Path) -> Result<SourcePin> {
    let place = Location::from(folder);
    if !folder.is_dir() {
        return Err(SourceError::NoFolder(place).into());
    }
    let mirror = Repository::open(cx, &place)?;
    let (git, scratch) = (&mirror.git, cx.store.scratch()?);
    let ours = |arguments: &[&str], input: &[u8]| {
        let mut command = git.command(arguments);
        command
            .current_dir(folder)
            .env("GIT_WORK_TREE", folder)
            .env("GIT_INDEX_FILE", scratch.path().join("index"));
        git.output(&mut command, input)
    };
    // Only the folder's own repository counts, never one that it happens to lie in.
    let theirs = |arguments: &[&str]| {
        let mut command = git.command(["-c", "core.fsmonitor=false"]);
        command
            .args(arguments)
            .current_dir(folder)
            .env("GIT_DIR", folder.join(".git"));
        git.output(&mut command, &[])
    };
    let line = |output: Vec<u8>| String::from_utf8_lossy(&output).trim().to_owned();

    let list = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ];
    let listing = theirs(&list).or_else(|_| ours(&list, &[]))?;
    let files = listing.split_inclusive(|byte| *byte == 0).filter(|name| {
        let path = folder.join(OsStr::from_bytes(&name[..name.len() - 1]));
        path.symlink_metadata().is_ok_and(|entry| !entry.is_dir())
            && !path.starts_with(cx.store.root())
    });
    ours(
        &["update-index", "--add", "-z", "--stdin"],
        &files.collect::<Vec<_>>().concat(),
    )?;
    let tree: GitId = line(ours(&["write-tree"], &[])?).parse()?;
    mirror.keep(&tree)?;

    let fact = |arguments: &[&str]| theirs(arguments).map(line).unwrap_or_default();
    let nearest = fact(&["describe", "--tags", "--abbrev=0", "--match", "b[0-9]*"]);
    Ok(SourcePin {
        resolved: cx.host.today,
        reference: "working copy".into(),
        commit: fact(&["rev-parse", "--verify", "HEAD"])
            .parse()
            .unwrap_or_else(|_| tree.clone()),
        build_number: fact(&["rev-list", "--count", "HEAD"]).parse().unwrap_or(0),
        nearest_tag: nearest
            .strip_prefix('b')
            .and_then(|number| number.parse().ok()),
        tree,
        asked: SourceRequest::Folder {
            path: folder.to_owned(),
        },
    })
}
