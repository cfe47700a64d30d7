//! Repairs the store's copy of a git source, without losing what upstream no longer has.

use super::partial::WITHOUT_FILES;
use super::repository::BRANCHES_AND_TAGS;
use super::{Repository, SourceError};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::store::Area;
use crate::base::types::{PatchSetRequest, Recipe, SourceRequest};

/// If damage explains the error, repairs it. Returns whether anything was repaired.
pub fn repair(cx: &Context, recipe: &Recipe, error: &Error) -> Result<bool> {
    let check: &[&str] = match error.downcast() {
        Some(SourceError::Git { .. }) => &["fsck"],
        Some(SourceError::Fetch { reason, .. }) if speaks_of_damage(reason) => &["fsck"],
        // These errors mostly have other causes, so run only the quick check. Reading every object of llama.cpp takes a
        // minute.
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
    /// Makes a new copy of the repository. The damaged copy stays until the new one is whole.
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
            // Git refuses to copy a pin whose objects are damaged, so such a pin is lost.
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
