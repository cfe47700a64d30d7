//! Pins llama.cpp, its web page and rocWMMA's headers.

use super::Resolver;
use crate::base::error::Result;
use crate::base::migrations;
use crate::base::types::{GitRef, PagePin, SourcePin, SourceRequest};
use crate::build::source::rocwmma::{self, RocwmmaError};
use crate::build::source::{self, Fetch, Options, SourceError, page};

/// One repository or working copy to pin.
pub(super) struct PinRequest<'a> {
    /// Its name in a message.
    pub what: &'static str,
    pub asked: &'a SourceRequest,
    pub known: Vec<&'a SourcePin>,
    pub refresh: bool,
    pub fetch: Fetch,
}

impl Resolver<'_> {
    pub(super) fn llama_cpp(&self) -> Result<SourcePin> {
        let pinned_release = self.pinned_release();
        self.pin(&PinRequest {
            what: "the source",
            asked: pinned_release.as_ref().unwrap_or(&self.recipe.source),
            known: self
                .versions
                .known
                .iter()
                .map(|pins| &pins.source)
                .collect(),
            refresh: self.versions.refresh.source,
            fetch: Fetch::Always,
        })
    }

    /// The request for a fork's release that rocbake 0.1.0 pinned. That pin holds until the source is updated.
    fn pinned_release(&self) -> Option<SourceRequest> {
        if !self.versions.accepts_pinned_release || self.versions.refresh.source {
            return None;
        }
        let pinned = &self.versions.known.first()?.source;
        migrations::release_request_of_version_0_1(&self.recipe.source, pinned)
    }

    /// The last source that has rocWMMA, for a recipe that follows a channel which has dropped it.
    pub(super) fn fallback(&self, source: &SourcePin) -> Result<Option<SourcePin>> {
        let SourceRequest::Git { repo, reference } = &source.asked else {
            return Ok(None);
        };
        if !self.recipe.rocwmma || !reference.is_channel() {
            return Ok(None);
        }
        if Options::of(&self.tree(source)?)?.reads(rocwmma::OPTION) {
            return Ok(None);
        }
        let known = self.versions.known.iter();
        let pinned = self.pin(&PinRequest {
            what: "the last source with rocWMMA",
            asked: &SourceRequest::Git {
                repo: repo.clone(),
                reference: GitRef::fixed(rocwmma::LAST_TAG),
            },
            known: known
                .flat_map(|pins| pins.fallback.iter().chain([&pins.source]))
                .collect(),
            refresh: self.versions.refresh.source,
            fetch: Fetch::IfMissing,
        });
        match pinned {
            Err(error) if matches!(error.downcast(), Some(SourceError::NoSuchRef { .. })) => {
                Err(RocwmmaError::NoFallback(source.reference.clone()).into())
            }
            pinned => pinned.map(Some),
        }
    }

    pub(super) fn headers(&self, asked: &SourceRequest) -> Result<SourcePin> {
        let known = self.versions.known.iter();
        self.pin(&PinRequest {
            what: "rocWMMA's headers",
            asked,
            known: known
                .filter_map(|pins| pins.rocwmma_headers.as_ref())
                .collect(),
            // The headers move with the toolchain, not with llama.cpp.
            refresh: self.versions.refresh.rocm,
            fetch: Fetch::Always,
        })
    }

    pub(super) fn page(&self, source: &SourcePin) -> Result<Option<PagePin>> {
        let Some(tag) = source.nearest_tag else {
            return Ok(None);
        };
        if !self.recipe.ui {
            return Ok(None);
        }
        // A page that was not available is looked for again whenever the source is refreshed.
        let still_holds = |pin: &&PagePin| {
            pin.tag == tag && (pin.file.is_some() || !self.versions.refresh.source)
        };
        let mut known = self
            .versions
            .known
            .iter()
            .filter_map(|pins| pins.page.as_ref());
        if let Some(pin) = known.find(still_holds) {
            return Ok(Some(pin.clone()));
        }
        if !page::is_downloaded_by(&self.tree(source)?) {
            return Ok(None);
        }
        self.require_unlocked("the web page")?;
        page::pin(self.cx, tag).map(Some)
    }

    pub(super) fn pin(&self, request: &PinRequest<'_>) -> Result<SourcePin> {
        // Only the recipe has the credentials, so its own address replaces the one in the lock.
        let renew = |pin: &SourcePin| SourcePin {
            asked: request.asked.clone(),
            ..pin.clone()
        };
        // A working copy can change at any time, so it is always read again.
        if let SourceRequest::Git { .. } = request.asked {
            if !request.refresh
                && let Some(pin) = request.known.iter().find(|pin| pin.asked == *request.asked)
            {
                return Ok(renew(pin));
            }
            self.require_unlocked(request.what)?;
        }
        let fresh = source::pin(self.cx, request.asked, request.fetch)?;
        if let Some(unmoved) = request
            .known
            .iter()
            .find(|pin| differs_only_in_date(pin, &fresh))
        {
            return Ok(renew(unmoved));
        }
        self.require_unlocked(request.what)?;
        Ok(fresh)
    }
}

fn differs_only_in_date(old: &SourcePin, fresh: &SourcePin) -> bool {
    let redated = SourcePin {
        resolved: fresh.resolved,
        ..old.clone()
    };
    redated == *fresh
}
