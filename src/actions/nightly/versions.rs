//! Which versions a night tries.

use std::time::{Duration, Instant};

use crate::base::context::Context;
use crate::base::error::{Blame, Result};
use crate::base::types::{Pins, SourcePin, SourceRequest, ToolchainChoice, ToolchainPin};
use crate::build::pipeline::BuildRequest;
use crate::build::source::Repository;

const PAUSE: Duration = Duration::from_secs(5);

/// Retries `ask` after network errors until `timeout`. A machine that has just woken may have no network yet.
pub fn once_online<T>(cx: &Context, timeout: Duration, ask: impl Fn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let mut has_said_so = false;
    loop {
        match ask() {
            Err(error) if error.blame() == Blame::Network && start.elapsed() < timeout => {}
            answer => return answer,
        }
        if !has_said_so {
            cx.progress.note("waiting for the network");
            has_said_so = true;
        }
        // The pauses grow, so that a server which is really down is asked only a few times.
        std::thread::sleep(PAUSE.max(start.elapsed() / 2));
    }
}

/// Resolves afresh.
pub fn newest(cx: &Context, request: &BuildRequest<'_>, timeout: Duration) -> Result<Pins> {
    let mut pins = once_online(cx, timeout, || request.resolve(cx))?;
    // Keep the known hash. In an unattended run, a tarball that changed under the same name must fail and not count as
    // an update.
    let mut known = request
        .versions
        .known
        .iter()
        .flat_map(|pins| &pins.toolchain);
    if let Some(new) = &mut pins.toolchain
        && let Some(old) = known.find(|old| old.url == new.url && old.asked == new.asked)
    {
        new.sha256 = old.sha256;
    }
    Ok(pins)
}

/// Replaces each version that is older than the last good build's with the last good version.
///
/// Returns `None` if the recipe itself, the patch set or the installed ROCm has gone back.
pub fn without_downgrades(cx: &Context, mut new: Pins, good: &Pins) -> Result<Option<Pins>> {
    if let (Some(offered), Some(in_use)) = (&new.toolchain, &good.toolchain)
        && is_older_rocm(offered, in_use)
    {
        let is_installed = matches!(offered.asked.choice, ToolchainChoice::Path(_));
        if is_installed || offered.asked != in_use.asked {
            return Ok(None);
        }
        cx.progress.note(format!(
            "{offered} is older than the one in use, which stays"
        ));
        new = with_toolchain_of(new, good);
    }
    // Compare the patch set's own commits, since a newer patch set may be based on an older llama.cpp.
    if let Some(offered) = new.leading_patch_set() {
        if let Some(in_use) = good.leading_patch_set()
            && offered.name() == in_use.name()
            && is_older_source(cx, &offered.source, &in_use.source)?
        {
            return Ok(None);
        }
    } else if is_older_source(cx, &new.source, &good.source)? {
        if new.source.asked != good.source.asked {
            return Ok(None);
        }
        cx.progress.note(format!(
            "llama.cpp {} is older than the one in use, which stays",
            new.source
        ));
        new.source = SourcePin {
            asked: new.source.asked,
            ..good.source.clone()
        };
        new.fallback = good.fallback.clone();
        new.page = good.page.clone();
    }
    Ok(Some(new))
}

fn is_older_rocm(new: &ToolchainPin, good: &ToolchainPin) -> bool {
    matches!((&new.version, &good.version), (Some(new), Some(good)) if new < good)
}

fn is_older_source(cx: &Context, new: &SourcePin, good: &SourcePin) -> Result<bool> {
    let SourceRequest::Git { repo, reference } = &new.asked else {
        return Ok(false);
    };
    if new.build_number >= good.build_number {
        return Ok(false);
    }
    // A branch that was squashed has fewer commits, and is newer all the same.
    let follows_tags = reference.is_channel() && *repo == good.asked.location();
    Ok(follows_tags || Repository::open(cx, repo)?.is_ancestor(&new.commit, &good.commit))
}

/// Pairs the new source with the last good ROCm. `None` unless both have moved, since the pair would not be new.
pub fn on_last_good_toolchain(new: Pins, good: &Pins) -> Option<Pins> {
    // A recipe that now asks for another ROCm must not be given the old one.
    if good.toolchain.as_ref()?.asked != new.toolchain.as_ref()?.asked {
        return None;
    }
    let rocm_moved = !has_same_rocm(&new, good);
    if !rocm_moved || new.has_the_code_of(good) {
        return None;
    }
    Some(with_toolchain_of(new, good))
}

pub fn has_same_rocm(a: &Pins, b: &Pins) -> bool {
    a.toolchain.as_ref().map(|pin| &pin.url) == b.toolchain.as_ref().map(|pin| &pin.url)
}

fn with_toolchain_of(mut new: Pins, good: &Pins) -> Pins {
    if let (Some(pin), Some(good)) = (&mut new.toolchain, &good.toolchain) {
        // Keep the new request, since only the recipe has the mirror's credentials.
        *pin = ToolchainPin {
            asked: pin.asked.clone(),
            ..good.clone()
        };
    }
    new.rocwmma_headers = good.rocwmma_headers.clone();
    new
}
