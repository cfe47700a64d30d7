//! Pins a patch set, and the commit of llama.cpp that it names.

use super::Resolver;
use super::source::PinRequest;
use crate::base::error::Result;
use crate::base::types::{PatchSetPin, SourcePin, SourceRequest};
use crate::build::source::patch_set::{PatchSetError, Series};
use crate::build::source::{Fetch, Repository, SourceError};

impl Resolver<'_> {
    pub(super) fn patch_set(&self) -> Result<Option<PatchSetPin>> {
        let Some(asked) = &self.recipe.patch_set else {
            return Ok(None);
        };
        let known = self.versions.known.iter().flat_map(|pins| &pins.patch_set);
        let known: Vec<_> = known.filter(|pin| pin.folder == asked.folder).collect();
        Repository::open(self.cx, &asked.repo)?.set_apart()?;
        let pinned = self.pin(&PinRequest {
            what: "the patch set",
            asked: &asked.as_source(),
            known: known.iter().map(|pin| &pin.source).collect(),
            refresh: self.versions.refresh.patch_set,
            fetch: Fetch::Always,
        });
        let source = match pinned {
            Err(error) if matches!(error.downcast(), Some(SourceError::NoSuchRef { .. })) => {
                return Err(PatchSetError::NoSuchRef(asked.clone()).into());
            }
            pinned => pinned?,
        };
        if let Some(&pin) = known.iter().find(|pin| pin.source.commit == source.commit) {
            return Ok(Some(PatchSetPin {
                source,
                ..pin.clone()
            }));
        }
        Ok(Some(Series::read(self.cx, &source, &asked.folder)?.pin))
    }

    /// The commit that the set names, or else the recipe's own source.
    pub(super) fn base_of(&self, set: &PatchSetPin) -> Result<SourcePin> {
        let Some(base) = &set.base else {
            return self.llama_cpp();
        };
        let repo = match &self.recipe.source {
            SourceRequest::Git { repo, .. } if !self.versions.has_a_typed_ref => repo.clone(),
            _ => return Err(PatchSetError::HasItsOwnBase { name: set.name() }.into()),
        };
        // If the base is a branch, it is looked up again only when the patch set's commit changes.
        let with_this_set = self.versions.known.iter().filter(|pins| {
            pins.patch_set
                .as_ref()
                .is_some_and(|known| known.source.commit == set.source.commit)
        });
        let is_a_commit = base.bytes().all(|byte| byte.is_ascii_hexdigit());
        let pinned = self.pin(&PinRequest {
            what: "the patch set's base",
            asked: &SourceRequest::Git {
                repo: repo.clone(),
                reference: base.clone(),
            },
            known: with_this_set.map(|pins| &pins.source).collect(),
            refresh: false,
            fetch: if is_a_commit {
                Fetch::IfMissing
            } else {
                Fetch::Always
            },
        });
        match pinned {
            Err(error) if matches!(error.downcast(), Some(SourceError::NoSuchRef { .. })) => {
                let reason = format!("it is for commit {base}, which {repo} does not have");
                Err(PatchSetError::broken(set, reason).into())
            }
            pinned => pinned,
        }
    }
}
