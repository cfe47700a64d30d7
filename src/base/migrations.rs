//! Reads what earlier releases of rocbake wrote, where that meant something else than it would today.

use std::path::PathBuf;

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

/// rocbake 0.1.0 named a night's logs only in its detail.
pub fn logs_named_by_version_0_1(detail: &str) -> Vec<PathBuf> {
    let named = detail
        .lines()
        .filter_map(|line| line.split_once("the whole log is "));
    named.map(|(_, log)| log.into()).collect()
}

/// Adds the `--no-model` that a timer of rocbake 0.1.0 left out. Such a timer is recognised by `--rocm-every` just
/// before `--wait-for-network`, an order that no later timer has.
pub fn words_of_a_timer(mut words: Vec<String>) -> Vec<String> {
    let is_the_old_order =
        |four: &[String]| four[0] == "--rocm-every" && four[2..] == ["--wait-for-network", "600"];
    if let Some(place) = words.windows(4).position(is_the_old_order)
        && !words.iter().any(|word| word == "--model")
    {
        words.insert(place, "--no-model".to_owned());
    }
    words
}
