//! From a recipe's requests to pins. What is pinned already, and still asked for, stays.

mod cures;
mod patches;
mod source;
mod toolchain;

use super::{BuildRequest, Versions};
use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::source::rocwmma;
use crate::toolchain::Toolchain;
use crate::types::{FinishedPins, PatchBody, Pins, Recipe, SourceRequest, Warning};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "the lock does not hold {0} as the recipe now asks for it, and --locked forbids resolving it"
)]
#[diagnostic(help("run this once without --locked"))]
struct NotInLock(&'static str);

impl Problem for NotInLock {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub fn pins(cx: &Context, request: &BuildRequest<'_>) -> Result<Pins> {
    let resolver = Resolver::new(cx, request);
    if let Some(pins) = &request.pins {
        return resolver.with_cures(pins.clone());
    }
    let pins = resolver.pins()?;
    if pins.fallback.is_some() {
        warn_of_fallback(cx, &pins);
    }
    resolver.with_cures(pins)
}

/// Adds what only the unpacked toolchain can tell: its hash, its version, and whether it has rocWMMA's headers.
pub fn finish(
    cx: &Context,
    request: &BuildRequest<'_>,
    mut pins: Pins,
    toolchain: &Toolchain,
) -> Result<FinishedPins> {
    let resolver = Resolver::new(cx, request);
    let mut headers = pins.rocwmma_headers.clone();
    if request.recipe.rocwmma && headers.is_none() && !toolchain.has_rocwmma() {
        headers = Some(resolver.headers(&SourceRequest::rocwmma())?);
    }
    if pins.toolchain.version != toolchain.pin.version {
        pins.toolchain = toolchain.pin.clone();
        pins = resolver.with_cures(pins)?;
    }
    Ok(pins.finish(toolchain.pin.clone(), headers))
}

fn warn_of_fallback(cx: &Context, pins: &Pins) {
    let newest = &pins.source.reference;
    let tag = rocwmma::LAST_TAG;
    let patch = rocwmma::LAST_TAG_PATCH;
    let text = format!(
        "llama.cpp {newest} no longer has rocWMMA, so this is {tag} of July 2026, the last that does, \
         with the patch {patch}"
    );
    cx.progress
        .warn(Warning::known("rocwmma-source", text, None));
}

struct Resolver<'a> {
    cx: &'a Context,
    recipe: &'a Recipe,
    versions: &'a Versions,
}

impl<'a> Resolver<'a> {
    fn new(cx: &'a Context, request: &'a BuildRequest<'_>) -> Self {
        Self {
            cx,
            recipe: request.recipe,
            versions: &request.versions,
        }
    }

    fn pins(&self) -> Result<Pins> {
        let recipe = self.recipe;
        if recipe.rocwmma {
            rocwmma::require_a_target(self.cx, &recipe.targets)?;
        }
        let source = self.llama_cpp()?;
        let fallback = self.fallback(&source)?;
        let page = self.page(fallback.as_ref().unwrap_or(&source))?;
        let rocwmma_headers = match &recipe.rocwmma_headers {
            Some(asked) if recipe.rocwmma => Some(self.headers(&rocwmma::widen(asked))?),
            _ => None,
        };
        let patch_files = self.patch_files()?;
        let hashes = recipe.patches.iter().filter_map(|patch| match patch.body {
            PatchBody::Remote { sha256, .. } => Some(sha256),
            _ => None,
        });
        Ok(Pins {
            patches: hashes
                .chain(patch_files.iter().map(|file| file.sha256))
                .collect(),
            patch_files,
            cures: Vec::new(),
            pull_requests: self.pull_requests(fallback.as_ref().unwrap_or(&source))?,
            toolchain: self.toolchain()?,
            source,
            fallback,
            page,
            rocwmma_headers,
        })
    }

    fn require_unlocked(&self, what: &'static str) -> Result<()> {
        if self.versions.locked {
            return Err(NotInLock(what).into());
        }
        Ok(())
    }
}
