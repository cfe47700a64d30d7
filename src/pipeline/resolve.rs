//! From requests to pins. What is pinned already, and still asked for, stays.

use std::borrow::Cow;

use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::model::{
    GitRef, PagePin, Patch, PatchBody, Pins, Recipe, SourcePin, SourceRequest, ToolchainChoice,
    ToolchainPin,
};
use crate::recipe::{Variant, builtin};
use crate::source::rocwmma::{self, RocwmmaError};
use crate::source::{self, Fetch, Options, SourceError, Tree, page};
use crate::toolchain::{self, Catalog, Layout, Toolchain, ToolchainError};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ResolveError {
    #[error(
        "the lock does not hold {0} as the recipe now asks for it, and --locked forbids resolving it"
    )]
    #[diagnostic(help("run this once without --locked"))]
    Locked(&'static str),
}

impl Problem for ResolveError {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// Which of the two moving inputs to look up anew.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Refresh {
    pub rocm: bool,
    pub source: bool,
}

impl Refresh {
    /// A trial resolves afresh what its flags name.
    pub fn for_flags_of(variant: &Variant) -> Self {
        variant
            .selection
            .trial
            .as_ref()
            .map_or_else(Self::default, |trial| Self {
                rocm: trial.rocm.is_some(),
                source: trial.reference.is_some() || trial.repo.is_some(),
            })
    }
}

pub struct Resolver<'a> {
    pub cx: &'a Context,
    pub recipe: &'a Recipe,
    /// Pins to take over where they answer the same request, best first.
    pub known: &'a [Pins],
    pub refresh: Refresh,
    pub locked: bool,
}

impl Resolver<'_> {
    pub fn resolve(&self) -> Result<Pins> {
        if self.recipe.rocwmma {
            rocwmma::require_a_target(self.cx, &self.recipe.targets)?;
        }
        let known = self.known.iter().map(|pins| &pins.source);
        let source = self.source("the source", &self.recipe.source, known, Fetch::Always)?;
        let fallback = self.fallback(&source)?;
        let page = self.page(fallback.as_ref().unwrap_or(&source))?;
        let asked = self
            .recipe
            .rocwmma_headers
            .as_ref()
            .filter(|_| self.recipe.rocwmma);
        let rocwmma_headers = asked
            .map(|request| self.headers(&rocwmma::widen(request)))
            .transpose()?;
        let patches = self
            .recipe
            .patches
            .iter()
            .filter_map(|patch| match patch.body {
                PatchBody::Remote { sha256, .. } => Some(sha256),
                PatchBody::Text { .. } => None,
            });
        Ok(Pins {
            patches: patches.collect(),
            toolchain: self.toolchain()?,
            source,
            fallback,
            page,
            rocwmma_headers,
        })
    }

    /// Whether rocWMMA's own repository is needed shows only once the toolchain is unpacked.
    pub fn complete(&self, pins: &mut Pins, toolchain: &Toolchain) -> Result<()> {
        if self.recipe.rocwmma && pins.rocwmma_headers.is_none() && !toolchain.has_rocwmma() {
            pins.rocwmma_headers = Some(self.headers(&SourceRequest::rocwmma())?);
        }
        Ok(())
    }

    fn may_resolve(&self, what: &'static str) -> Result<(), ResolveError> {
        if self.locked {
            Err(ResolveError::Locked(what))
        } else {
            Ok(())
        }
    }

    fn source<'p>(
        &self,
        what: &'static str,
        request: &SourceRequest,
        mut known: impl Iterator<Item = &'p SourcePin> + Clone,
        fetch: Fetch,
    ) -> Result<SourcePin> {
        // The request is taken over too, since only the recipe has its credentials.
        let renew = |pin: &SourcePin| SourcePin {
            asked: request.clone(),
            ..pin.clone()
        };
        let is_git = matches!(request, SourceRequest::Git { .. });
        if let Some(pin) = known
            .clone()
            .find(|pin| is_git && !self.refresh.source && pin.asked == *request)
        {
            return Ok(renew(pin));
        }
        if is_git {
            self.may_resolve(what)?;
        }
        let fresh = source::pin(self.cx, request, fetch)?;
        match known.find(|pin| {
            SourcePin {
                resolved: fresh.resolved,
                ..(*pin).clone()
            } == fresh
        }) {
            Some(unmoved) => Ok(renew(unmoved)),
            None => Ok(self.may_resolve(what).map(|()| fresh)?),
        }
    }

    /// The last source that has rocWMMA, for a recipe that follows a channel which has dropped it.
    fn fallback(&self, source: &SourcePin) -> Result<Option<SourcePin>> {
        let has_option = || {
            Ok::<_, crate::error::Error>(
                Options::of(&Tree::of(self.cx, source)?)?.reads(rocwmma::OPTION),
            )
        };
        let (repo, follows_channel) = match &source.asked {
            SourceRequest::Git { repo, reference } => (repo, reference.is_channel()),
            SourceRequest::Folder { .. } => return Ok(None),
        };
        if !self.recipe.rocwmma || !follows_channel || has_option()? {
            return Ok(None);
        }
        let request = SourceRequest::Git {
            repo: repo.clone(),
            reference: GitRef::fixed(rocwmma::LAST_TAG),
        };
        let known = self
            .known
            .iter()
            .flat_map(|pins| pins.fallback.iter().chain([&pins.source]));
        self.source(
            "the last source with rocWMMA",
            &request,
            known,
            Fetch::IfMissing,
        )
        .map(Some)
        .map_err(|error| match error.downcast() {
            Some(SourceError::NoSuchRef { .. }) => {
                RocwmmaError::NoFallback(source.reference.clone()).into()
            }
            _ => error,
        })
    }

    fn headers(&self, request: &SourceRequest) -> Result<SourcePin> {
        let known = self
            .known
            .iter()
            .filter_map(|pins| pins.rocwmma_headers.as_ref());
        // The headers go with the toolchain, not with llama.cpp.
        let refresh = Refresh {
            source: self.refresh.rocm,
            ..self.refresh
        };
        Self { refresh, ..*self }.source("rocWMMA's headers", request, known, Fetch::Always)
    }

    fn page(&self, source: &SourcePin) -> Result<Option<PagePin>> {
        let Some(tag) = source.nearest_tag.filter(|_| self.recipe.ui) else {
            return Ok(None);
        };
        let mut known = self.known.iter().filter_map(|pins| pins.page.as_ref());
        if let Some(pin) =
            known.find(|pin| pin.tag == tag && (pin.file.is_some() || !self.refresh.source))
        {
            return Ok(Some(pin.clone()));
        }
        if !page::is_downloaded_by(&Tree::of(self.cx, source)?) {
            return Ok(None);
        }
        self.may_resolve("the web page")?;
        Ok(Some(page::pin(self.cx, tag)))
    }

    fn toolchain(&self) -> Result<ToolchainPin> {
        let (cx, request) = (self.cx, &self.recipe.toolchain);
        let families = toolchain::families(request, &self.recipe.targets);
        let renew = |pin: &ToolchainPin| ToolchainPin {
            asked: request.clone(),
            ..pin.clone()
        };
        let mut known = self
            .known
            .iter()
            .map(|pins| &pins.toolchain)
            .filter(|pin| pin.asked == *request);
        let serves = |pin: &&ToolchainPin| match request.choice {
            ToolchainChoice::Version(_) => pin
                .family
                .as_ref()
                .is_some_and(|family| families.contains(family)),
            ToolchainChoice::Url(_) => true,
            // A package manager may have changed it since.
            ToolchainChoice::Path(_) => false,
        };
        if let Some(pin) = known.clone().find(serves).filter(|_| !self.refresh.rocm) {
            return Ok(renew(pin));
        }

        let pin = |url, named: Option<(String, _)>, size| {
            let (family, version) = named.unzip();
            ToolchainPin {
                resolved: cx.host.today,
                version,
                family,
                url,
                size,
                sha256: request.sha256,
                asked: request.clone(),
            }
        };
        let fresh = match &request.choice {
            ToolchainChoice::Path(root) if !root.is_dir() => {
                return Err(ToolchainError::NoSuchPath(root.clone()).into());
            }
            ToolchainChoice::Path(root) => ToolchainPin {
                version: Layout::version(root),
                ..pin(root.as_path().into(), None, None)
            },
            ToolchainChoice::Url(url) => {
                self.may_resolve("the toolchain")?;
                let name = url.file_name();
                let named = toolchain::split_name(&name)
                    .map(|(family, version)| (family.to_owned(), version));
                let remote = if cx.http.offline {
                    None
                } else {
                    cx.http.probe(url)?
                };
                pin(url.clone(), named, remote.and_then(|remote| remote.size))
            }
            ToolchainChoice::Version(version) => {
                self.may_resolve("the toolchain")?;
                let (offer, size) =
                    Catalog::new(cx, request, &self.recipe.targets).find(version)?;
                pin(offer.url, Some((offer.family, offer.version)), size)
            }
        };
        // The hash stays open, so that a file which was replaced under its name is noticed.
        let unmoved = known.find(|pin| pin.url == fresh.url && pin.size == fresh.size);
        Ok(ToolchainPin {
            resolved: unmoved.map_or(fresh.resolved, |pin| pin.resolved),
            ..fresh
        })
    }
}

/// The recipe as it is built under these pins.
pub fn effective<'a>(recipe: &'a Recipe, pins: &Pins) -> Result<Cow<'a, Recipe>> {
    let (mut recipe, name) = (Cow::Borrowed(recipe), rocwmma::LAST_TAG_PATCH);
    if pins.fallback.is_some() && !recipe.patches.iter().any(|patch| patch.name == name) {
        let body = PatchBody::Text {
            text: builtin::PATCHES.get(name)?.text,
        };
        recipe.to_mut().patches.push(Patch {
            name: name.to_owned(),
            optional: true,
            body,
        });
    }
    Ok(recipe)
}
