//! Which versions a night tries.

use std::time::{Duration, Instant};

use crate::base::context::Context;
use crate::base::error::{Blame, Result};
use crate::base::types::{Pins, SourcePin, SourceRequest, ToolchainChoice, ToolchainPin};
use crate::build::pipeline::BuildRequest;
use crate::build::source::Repository;

const PAUSE: Duration = Duration::from_secs(5);

/// `timeout` is for a machine that has just woken, and whose network is not up yet.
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
    // With nobody watching, a tarball that changed under its name is an error and no update.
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

/// Keeps each of the last good versions where the server now offers only an older one.
///
/// Gives `None` where the recipe itself, the patch set or the installed ROCm has gone back.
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
    // A patch set may move to an earlier base and be newer all the same.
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

/// Pairs the new source with the old ROCm. That is a new pair only where both have moved.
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
        // Only the recipe has the credentials.
        *pin = ToolchainPin {
            asked: pin.asked.clone(),
            ..good.clone()
        };
    }
    new.rocwmma_headers = good.rocwmma_headers.clone();
    new
}
