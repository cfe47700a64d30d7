//! What a night would find, told without a download and without a change.

use super::bans::Bans;
use super::{Nightly, versions};
use crate::actions::{diff, setup};
use crate::context::Context;
use crate::error::Result;
use crate::pipeline::{BuildRequest, Download};
use crate::recipe::Variant;
use crate::store::Rejected;
use crate::types::{Pins, Recipe};

pub struct AvailableUpgrade {
    /// The versions of the variant's newest build, if it has one.
    pub from: Option<Pins>,
    pub to: Pins,
    /// Why a night would pass over the new versions.
    pub ban: Option<String>,
    /// The size of the new ROCm and Vulkan SDK, unless the store has them.
    pub download: Option<u64>,
    /// The new commits, in short.
    pub commits: Vec<String>,
}

impl AvailableUpgrade {
    pub fn is_newer(&self) -> bool {
        self.from.as_ref().map(Rejected::pair) != Some(Rejected::pair(&self.to))
    }

    pub fn is_available(&self) -> bool {
        self.is_newer() && self.ban.is_none()
    }
}

impl Nightly {
    pub fn available_upgrade(&self, cx: &Context, variant: &Variant) -> Result<AvailableUpgrade> {
        // Looking up the web page would download it.
        let recipe = Recipe {
            ui: false,
            ..variant.recipe.clone()
        };
        let request = BuildRequest {
            recipe: &recipe,
            ..BuildRequest::of(&cx.store, variant, self.refresh, false)?
        };
        let mut to = versions::newest(cx, &request, self.timeout)?;
        let state = cx.store.state()?;
        let from = state
            .head_of(&variant.name)
            .map(|head| Pins::from(head.pins.clone()));
        if let Some(from) = &from {
            to = versions::without_downgrades(cx, to, from)?.unwrap_or_else(|| from.clone());
        }

        let setup = setup::without_a_download(cx, &variant.name, variant.settings.clone())?;
        let ban = Bans::new(cx, variant, &setup).find(&to)?;
        let mut downloads = Download::all_for(&cx.store, &to);
        downloads.retain(|download| !download.is_stored);
        let download = downloads
            .iter()
            .filter_map(|it| it.size)
            .reduce(|a, b| a + b);
        let commits = from
            .as_ref()
            .map(|from| diff::commits_in_short(cx, from, &to));
        Ok(AvailableUpgrade {
            commits: commits.unwrap_or_default(),
            from,
            to,
            ban: ban.map(|ban| ban.reason),
            download,
        })
    }
}
