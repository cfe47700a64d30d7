//! Puts each submodule's files into a tree, at the commit that the tree pins.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::git::Git;
use super::partial::lender_of;
use super::{Repository, Tree};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{entries, file_name};
use crate::base::store::write_atomically;
use crate::base::types::{GitId, Location, SourceRequest};

/// This folder of a repository has an empty file for each repository that has served it as a submodule.
const USED: &str = "rocbake-submodules";
/// llama.cpp had this one until July 2025, for a back end that is off unless it is asked for.
const NEVER_BUILT: &str = "kompute";

/// Adds the submodules to `tree`, and returns the commit of each by its path.
pub fn add_to(
    cx: &Context,
    tree: &mut Tree,
    source: &SourceRequest,
) -> Result<BTreeMap<String, GitId>> {
    let mut added = BTreeMap::new();
    for (path, commit) in std::mem::take(&mut tree.submodules) {
        if file_name(path.as_ref()) == NEVER_BUILT {
            continue;
        }
        let parent = Repository::open(cx, &source.location())?;
        let Some(written) = address_of(&parent.git, tree, &path)? else {
            cx.progress.warn(format!(
                "the submodule {path} is left out, since .gitmodules gives no address for it"
            ));
            continue;
        };
        let repo = absolute(&written, &origin(cx, source)?)?;
        let repository = Repository::open(cx, &repo)?;
        write_atomically(
            &parent
                .git
                .dir
                .join(USED)
                .join(file_name(&repository.git.dir)),
            "",
        )?;

        let reference = commit.parse()?;
        repository.require_commit(&commit, &reference)?;
        let mut inner = Tree::at(&repository, &commit)?;
        add_to(cx, &mut inner, &SourceRequest::Git { repo, reference })?;
        tree.graft(&path, inner);
        added.insert(path, commit);
    }
    Ok(added)
}

fn address_of(git: &Git, tree: &Tree, path: &str) -> Result<Option<String>> {
    let file = tree.bytes(".gitmodules")?.unwrap_or_default();
    let listing = git.output(
        &mut git.command(["config", "--file", "-", "--list", "-z"]),
        &file,
    )?;
    let listing = String::from_utf8_lossy(&listing);
    let settings: BTreeMap<_, _> = listing
        .split('\0')
        .filter_map(|entry| entry.split_once('\n'))
        .collect();
    let section = settings
        .iter()
        .find_map(|(key, value)| key.strip_suffix(".path").filter(|_| *value == path));
    let address = section.and_then(|section| settings.get(format!("{section}.url").as_str()));
    Ok(address.map(|address| (*address).to_owned()))
}

/// Where a source has come from, which is what a relative address starts from.
fn origin(cx: &Context, source: &SourceRequest) -> Result<Location> {
    match source {
        SourceRequest::Git { repo, .. } => Ok(cx.config.mirrors.for_repo(repo).clone()),
        SourceRequest::Folder { path } => {
            let remote =
                Git::new(&cx.host, &path.join(".git"))?.run(&["config", "remote.origin.url"]);
            Ok(remote
                .ok()
                .and_then(|address| address.parse().ok())
                .unwrap_or_else(|| source.location()))
        }
    }
}

fn absolute(address: &str, origin: &Location) -> Result<Location> {
    if !address.starts_with("./") && !address.starts_with("../") {
        return Ok(address.parse()?);
    }
    let mut whole = origin.reveal().trim_end_matches('/').to_owned() + "/";
    for step in address.split('/') {
        match step {
            "." | "" => {}
            ".." => whole.truncate(
                whole
                    .trim_end_matches('/')
                    .rfind(['/', ':'])
                    .map_or(0, |at| at + 1),
            ),
            name => whole += &format!("{name}/"),
        }
    }
    Ok(whole.trim_end_matches('/').parse()?)
}

/// The other repositories of the store that this one cannot do without.
pub fn needed_by(repository: &Path) -> Vec<PathBuf> {
    let used = entries(&repository.join(USED));
    let submodules = used
        .iter()
        .map(|marker| repository.with_file_name(file_name(marker)));
    submodules.chain(lender_of(repository)).collect()
}
