//! What a night would find, told without a download and without a change.

use super::{Nightly, versions};
use crate::actions::{diff, follow};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Entry, Rejected};
use crate::base::types::{BuildId, Pins, Publisher, Recipe};
use crate::build::pipeline::{BuildRequest, Download};
use crate::build::recipe::Variant;
use crate::history::bans::{Bans, Offer};
use crate::judge::choice::Choice;

pub struct AvailableUpgrade {
    /// The versions of the variant's newest build, if it has one.
    pub from: Option<Pins>,
    pub to: Pins,
    published: Option<BuildId>,
    /// Why a night would pass over the new versions.
    pub ban: Option<String>,
    /// The size of the new ROCm and Vulkan SDK, unless the store has them.
    pub download: Option<u64>,
    /// The new commits, in short.
    pub commits: Vec<String>,
    pub is_newer: bool,
}

impl AvailableUpgrade {
    pub fn is_available(&self) -> bool {
        self.is_newer && self.ban.is_none()
    }
}

impl Nightly {
    pub fn available_upgrade(&self, cx: &Context, variant: &Variant) -> Result<AvailableUpgrade> {
        let head = cx.store.state()?.head_of(&variant.name).cloned();
        let mut upgrade = match variant.selection.publisher() {
            Some(publisher) => published_upgrade(cx, publisher, head)?,
            None => self.upgrade_to_compile(cx, variant, head.map(|head| head.pins.into()))?,
        };
        let choice =
            Choice::without_a_download(cx, &variant.name, &variant.settings, self.flags.clone())?;
        upgrade.ban = Bans::new(cx, variant, &choice.check, &choice.workload)
            .find(Offer {
                pins: &upgrade.to,
                published: upgrade.published.as_ref(),
            })?
            .map(|ban| ban.reason);
        Ok(upgrade)
    }

    fn upgrade_to_compile(
        &self,
        cx: &Context,
        variant: &Variant,
        from: Option<Pins>,
    ) -> Result<AvailableUpgrade> {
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
        if let Some(from) = &from {
            to = versions::without_downgrades(cx, to, from)?.unwrap_or_else(|| from.clone());
        }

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
            is_newer: from.as_ref().map(Rejected::pair) != Some(Rejected::pair(&to)),
            commits: commits.unwrap_or_default(),
            from,
            to,
            published: None,
            ban: None,
            download,
        })
    }
}

fn published_upgrade(
    cx: &Context,
    publisher: &Publisher,
    head: Option<Entry>,
) -> Result<AvailableUpgrade> {
    let (publication, _) = follow::newest(cx, publisher)?;
    let is_newer = head.as_ref().is_none_or(|head| head.id != publication.id);
    Ok(AvailableUpgrade {
        download: is_newer.then(|| follow::download_size(cx, &publication)),
        from: head.map(|head| head.pins.into()),
        to: publication.pins.into(),
        published: Some(publication.id),
        ban: None,
        commits: Vec::new(),
        is_newer,
    })
}
