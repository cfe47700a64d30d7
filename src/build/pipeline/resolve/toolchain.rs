//! Pins ROCm.

use super::Resolver;
use crate::base::context::KeptDownload;
use crate::base::error::Result;
use crate::base::types::{Location, ToolchainChoice, ToolchainPin, ToolchainRequest};
use crate::build::toolchain::{self, Catalog, Layout, ToolchainError};

impl Resolver<'_> {
    pub(super) fn toolchain(&self, asked: &ToolchainRequest) -> Result<ToolchainPin> {
        let known = self.versions.known.iter().flat_map(|pins| &pins.toolchain);
        let known: Vec<_> = known.filter(|pin| pin.asked == *asked).collect();
        if !self.versions.refresh.rocm
            && let Some(pin) = known.iter().find(|pin| self.still_serves(asked, pin))
        {
            // Only the recipe has the credentials, so its own address replaces the one in the lock.
            return Ok(ToolchainPin {
                asked: asked.clone(),
                ..(*pin).clone()
            });
        }

        let mut fresh = self.look_up(asked)?;
        // The date is taken over but not the hash, so that a file which was replaced under its name is noticed.
        if let Some(unmoved) = known
            .iter()
            .find(|pin| pin.url == fresh.url && pin.size == fresh.size)
        {
            fresh.resolved = unmoved.resolved;
        }
        Ok(fresh)
    }

    fn still_serves(&self, asked: &ToolchainRequest, pin: &ToolchainPin) -> bool {
        match &asked.choice {
            ToolchainChoice::Version(_) => {
                let families = toolchain::families(asked, &self.recipe.targets);
                pin.family
                    .as_ref()
                    .is_some_and(|family| families.contains(family))
            }
            // The lock omits the values in a URL's query, so only the server can tell whether the URL now names another
            // file.
            ToolchainChoice::Url(url) if url.has_query() && !self.versions.locked => {
                !KeptDownload::is_replaced(self.cx, url, pin.size, pin.sha256)
            }
            ToolchainChoice::Url(_) => true,
            // An installed ROCm is always looked at again, since a package manager may have changed it.
            ToolchainChoice::Path(_) => false,
        }
    }

    fn look_up(&self, asked: &ToolchainRequest) -> Result<ToolchainPin> {
        let cx = self.cx;
        match &asked.choice {
            ToolchainChoice::Path(root) => {
                if !root.is_dir() {
                    return Err(ToolchainError::NoSuchPath(root.clone()).into());
                }
                Ok(ToolchainPin {
                    version: Layout::version(root),
                    ..self.pin_at(asked, root.as_path().into())
                })
            }
            ToolchainChoice::Url(url) => {
                self.require_unlocked("the toolchain")?;
                let mut pin = self.pin_at(asked, url.clone());
                if let Some((family, version)) = toolchain::split_name(&url.file_name()) {
                    pin.family = Some(family.to_owned());
                    pin.version = Some(version);
                }
                if !cx.http.offline {
                    pin.size = cx.http.probe(url)?.found().and_then(|remote| remote.size);
                }
                Ok(pin)
            }
            ToolchainChoice::Version(version) => {
                self.require_unlocked("the toolchain")?;
                let (offer, size) = Catalog::new(cx, asked, &self.recipe.targets).find(version)?;
                Ok(ToolchainPin {
                    version: Some(offer.version),
                    family: Some(offer.family),
                    size,
                    ..self.pin_at(asked, offer.url)
                })
            }
        }
    }

    /// A pin of which only the place is known so far.
    fn pin_at(&self, asked: &ToolchainRequest, url: Location) -> ToolchainPin {
        ToolchainPin {
            resolved: self.cx.host.today,
            version: None,
            family: None,
            url,
            size: None,
            sha256: asked.sha256,
            asked: asked.clone(),
        }
    }
}
