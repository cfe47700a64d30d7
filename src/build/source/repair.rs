//! Repairs the store's copy of a git source, without losing what upstream no longer has.

use super::partial::WITHOUT_FILES;
use super::repository::BRANCHES_AND_TAGS;
use super::{Repository, SourceError};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::store::Area;
use crate::base::types::{PatchSetRequest, Recipe, SourceRequest};

/// Looks whether damage explains an error, and repairs it. Says whether it has repaired anything.
pub fn repair(cx: &Context, recipe: &Recipe, error: &Error) -> Result<bool> {
    let check: &[&str] = match error.downcast() {
        Some(SourceError::Git { .. }) => &["fsck"],
        Some(SourceError::Fetch { reason, .. }) if speaks_of_damage(reason) => &["fsck"],
        // These mostly have other causes, and reading every object of llama.cpp takes a minute.
        Some(
            SourceError::Fetch { .. }
            | SourceError::Vanished { .. }
            | SourceError::NoSuchRef { .. },
        ) => &["fsck", "--connectivity-only"],
        _ => return Ok(false),
    };
    let headers = recipe
        .rocwmma_headers
        .clone()
        .unwrap_or_else(SourceRequest::rocwmma);
    let mut has_repaired = false;
    let patch_set = recipe.patch_set.as_ref().map(PatchSetRequest::as_source);
    for source in [&recipe.source, &headers].into_iter().chain(&patch_set) {
        if let Some(repository) = Repository::existing(cx, &source.location())?
            && repository.git.run_partial(check).is_err()
        {
            repository.replace(source)?;
            has_repaired = true;
        }
    }
    Ok(has_repaired)
}

fn speaks_of_damage(reason: &str) -> bool {
    ["corrupt", "inflate", "unresolved delta"]
        .iter()
        .any(|word| reason.contains(word))
}

impl Repository<'_> {
    /// The damaged one stays until the new one is whole.
    fn replace(&self, source: &SourceRequest) -> Result<()> {
        let cx = self.cx;
        cx.progress.warn(format!(
            "the store's copy of {} is damaged, so it is made again",
            self.repo
        ));
        let _reservation = self.reserve()?;
        let folder = cx.store.scratch_for(Area::Repositories)?;
        let new = Repository::create(cx, &self.repo, folder.path())?;
        if let SourceRequest::Git { .. } = source {
            new.fetch(&BRANCHES_AND_TAGS)?;
        }

        for pinned in self.names(&["refs/pins"]).unwrap_or_default().lines() {
            // What the damage has reached is lost, and git refuses it.
            let _ = self.hand_over(pinned, &new);
        }
        Ok(cx.store.publish_over(folder, &self.git.dir)?)
    }

    /// Keeps a pinned commit or snapshot in `new`. If the server no longer has it, it is copied from here.
    fn hand_over(&self, pinned: &str, new: &Repository<'_>) -> Result<()> {
        if new.git.run(&["cat-file", "-e", pinned]).is_err() {
            let history = (WITHOUT_FILES, pinned.to_owned());
            let files = ("--missing=allow-any", format!("{pinned}^{{tree}}"));
            for (choice, revision) in [history, files] {
                let mut command = self
                    .git
                    .command(["pack-objects", "--revs", "--stdout", choice]);
                let pack = self
                    .git
                    .output(&mut command, format!("{revision}\n").as_bytes())?;
                new.git.output(
                    &mut new.git.command(["index-pack", "--stdin", "--promisor"]),
                    &pack,
                )?;
            }
        }
        new.git
            .run(&["update-ref", &format!("refs/pins/{pinned}"), pinned])?;
        Ok(())
    }
}
