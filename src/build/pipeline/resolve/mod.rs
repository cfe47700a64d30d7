//! From a recipe's requests to pins. What is pinned already, and still asked for, stays.

mod cures;
mod patch_set;
mod patches;
mod source;
mod toolchain;
mod vulkan_sdk;

use std::cell::RefCell;

use super::{BuildRequest, Versions};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::types::{PatchBody, Pins, Recipe, SourcePin, SourceRequest, Warning};
use crate::build::source::{Tree, rocwmma};
use crate::build::toolchain::Toolchain;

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
    Resolver::new(cx, request).resolve(request)
}

/// The pins, and the tree that will be built. Resolving has often listed that tree already.
pub fn pins_and_tree(cx: &Context, request: &BuildRequest<'_>) -> Result<(Pins, Tree)> {
    let resolver = Resolver::new(cx, request);
    let pins = resolver.resolve(request)?;
    let tree = resolver.tree(pins.built_source())?;
    Ok((pins, tree))
}

/// Adds what only the unpacked ROCm can tell: its hash, its version, and whether it has rocWMMA's headers.
pub fn with_rocm(
    cx: &Context,
    request: &BuildRequest<'_>,
    mut pins: Pins,
    rocm: &Toolchain,
) -> Result<Pins> {
    let resolver = Resolver::new(cx, request);
    if request.recipe.rocwmma && pins.rocwmma_headers.is_none() && !rocm.has_rocwmma() {
        pins.rocwmma_headers = Some(resolver.headers(&SourceRequest::rocwmma())?);
    }
    let was_version_known = pins.rocm_version() == rocm.pin.version.as_ref();
    pins.toolchain = Some(rocm.pin.clone());
    if was_version_known {
        return Ok(pins);
    }
    resolver.with_cures(pins)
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
    last_listed: RefCell<Option<(SourcePin, Tree)>>,
}

impl<'a> Resolver<'a> {
    fn new(cx: &'a Context, request: &'a BuildRequest<'_>) -> Self {
        Self {
            cx,
            recipe: request.recipe,
            versions: &request.versions,
            last_listed: RefCell::default(),
        }
    }

    fn resolve(&self, request: &BuildRequest<'_>) -> Result<Pins> {
        if let Some(pins) = &request.pins {
            return self.with_cures(pins.clone());
        }
        let pins = self.pins()?;
        if pins.fallback.is_some() {
            warn_of_fallback(self.cx, &pins);
        }
        self.with_cures(pins)
    }

    fn tree(&self, pin: &SourcePin) -> Result<Tree> {
        if let Some((listed, tree)) = &*self.last_listed.borrow()
            && listed == pin
        {
            return Ok(tree.clone());
        }
        let tree = Tree::of(self.cx, pin)?;
        self.last_listed.replace(Some((pin.clone(), tree.clone())));
        Ok(tree)
    }

    fn pins(&self) -> Result<Pins> {
        let recipe = self.recipe;
        if recipe.rocwmma {
            rocwmma::require_a_target(self.cx, &recipe.targets)?;
        }
        let patch_set = self.patch_set()?;
        let source = match &patch_set {
            Some(set) => self.base_of(set)?,
            None => self.llama_cpp()?,
        };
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
        let pull_requests = self.pull_requests(fallback.as_ref().unwrap_or(&source))?;
        let toolchain = recipe.toolchain.as_ref().map(|asked| self.toolchain(asked));
        Ok(Pins {
            patches: hashes
                .chain(patch_files.iter().map(|file| file.sha256))
                .collect(),
            patch_files,
            cures: Vec::new(),
            pull_requests,
            toolchain: toolchain.transpose()?,
            vulkan_sdk: self.vulkan_sdk(fallback.as_ref().unwrap_or(&source))?,
            source,
            patch_set,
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
