//! Pins the patches that can move: pull requests, and URLs without a hash. They move when the source does.

use super::Resolver;
use crate::base::context::KeptDownload;
use crate::base::error::Result;
use crate::base::types::{FilePin, PatchBody, Pins, PullPin, SourcePin};
use crate::build::source::Repository;

impl Resolver<'_> {
    pub(super) fn patch_files(&self) -> Result<Vec<FilePin>> {
        let mut pins = Vec::new();
        for patch in &self.recipe.patches {
            let PatchBody::Unpinned { url } = &patch.body else {
                continue;
            };
            let mut known = self.still_pinned().flat_map(|pins| &pins.patch_files);
            if let Some(pin) = known.find(|pin| pin.url == *url) {
                pins.push(pin.clone());
                continue;
            }
            self.require_unlocked("a patch")?;
            let mut download = KeptDownload::reserve(self.cx, url, None)?;
            // Download the patch again, since a server that makes a diff on demand gives no sign that it has changed.
            if !self.cx.http.offline {
                download.sha256 = None;
            }
            pins.push(download.read(0, &mut |_| Ok(()))?.0);
        }
        Ok(pins)
    }

    pub(super) fn pull_requests(&self, source: &SourcePin) -> Result<Vec<PullPin>> {
        let repo = self.recipe.source.home_of_pull_requests();
        let mut pins: Vec<PullPin> = Vec::new();
        for patch in &self.recipe.patches {
            let PatchBody::PullRequest { number } = patch.body else {
                continue;
            };
            // A pull request's base depends on the requests before it, so reuse a pin only if those are the same.
            let earlier = self.still_pinned().find_map(|known| {
                let pin = known.pull_requests.strip_prefix(&pins[..])?.first()?;
                (pin.number == number && pin.repo == repo).then_some(pin)
            });
            let pin = match earlier {
                Some(pin) => pin.clone(),
                None => {
                    self.require_unlocked("a pull request")?;
                    Repository::open(self.cx, &repo)?.pin_pull_request(
                        number,
                        &pins,
                        &source.commit,
                    )?
                }
            };
            pins.push(pin);
        }
        Ok(pins)
    }

    fn still_pinned(&self) -> impl Iterator<Item = &Pins> {
        let known = if self.versions.refresh.source {
            &[][..]
        } else {
            &self.versions.known
        };
        known.iter()
    }
}
