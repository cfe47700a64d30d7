//! Reads what earlier releases of rocbake wrote, where that meant something else than it would today.

use crate::base::types::{GitRef, SourcePin, SourceRequest};

/// rocbake 0.1.0 pinned the newest release of a fork with no ref. This gives the request that such a pin answers.
pub fn release_request_of_version_0_1(
    fork: &SourceRequest,
    pinned: &SourcePin,
) -> Option<SourceRequest> {
    let release = SourceRequest::Git {
        repo: fork.location(),
        reference: GitRef::fixed("release"),
    };
    (pinned.asked == release).then_some(release)
}
