//! Which tarball a version and a set of targets stand for.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{ToolchainError, index};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{
    Channel, GfxTarget, Location, RocmVersion, ToolchainRequest, VersionRequest, text,
};
use crate::diagnose::versions;

/// A nightly older than this suggests that its family goes on under another name.
const STALE_AFTER_DAYS: i32 = 14;

#[derive(Deserialize)]
struct Base {
    url: Location,
    channels: Vec<Channel>,
    #[serde(default)]
    frozen: bool,
}

impl Base {
    fn official() -> Vec<Self> {
        #[derive(Deserialize)]
        struct Table {
            base: Vec<Base>,
        }
        toml::from_str::<Table>(include_str!("bases.toml"))
            .expect("the embedded table is valid")
            .base
    }

    /// A mirror may hold any channel.
    fn mirror(url: &Location) -> Self {
        Self {
            url: url.clone(),
            channels: vec![Channel::Stable, Channel::Candidate, Channel::Nightly],
            frozen: false,
        }
    }

    fn may_hold(&self, request: &VersionRequest) -> bool {
        match request {
            VersionRequest::Stable => self.channels.contains(&Channel::Stable),
            VersionRequest::Nightly => self.channels.contains(&Channel::Nightly) && !self.frozen,
            VersionRequest::Series(_) => true,
            VersionRequest::Exact(version) => version
                .channel()
                .is_none_or(|channel| self.channels.contains(&channel)),
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Offer {
    pub version: RocmVersion,
    pub family: String,
    pub url: Location,
}

/// The families that hold all of `targets`, in the order to try them.
pub fn families(request: &ToolchainRequest, targets: &[GfxTarget]) -> Vec<String> {
    if let Some(family) = &request.family {
        return vec![family.to_string()];
    }
    let mut families = targets.first().map(GfxTarget::families).unwrap_or_default();
    families.retain(|family| {
        targets
            .iter()
            .all(|target| target.families().contains(family))
    });
    if targets.len() > 1 {
        families.push("multiarch".to_owned());
    }
    families
}

pub struct Catalog<'a> {
    cx: &'a Context,
    bases: Vec<Base>,
    families: Vec<String>,
    targets: Vec<GfxTarget>,
}

impl<'a> Catalog<'a> {
    pub fn new(cx: &'a Context, request: &ToolchainRequest, targets: &[GfxTarget]) -> Self {
        let bases = match Self::mirrors(cx, request) {
            [] => Base::official(),
            mirrors => mirrors.iter().map(Base::mirror).collect(),
        };
        Self {
            cx,
            bases,
            families: families(request, targets),
            targets: targets.to_vec(),
        }
    }

    pub(super) fn mirrors<'b>(cx: &'b Context, request: &'b ToolchainRequest) -> &'b [Location] {
        request
            .mirror
            .as_ref()
            .map_or(&cx.config.mirrors.rocm.0, std::slice::from_ref)
    }

    /// The tarball to use, and its size where the server tells it.
    pub fn find(&self, request: &VersionRequest) -> Result<(Offer, Option<u64>)> {
        let bases: Vec<_> = self
            .bases
            .iter()
            .filter(|base| base.may_hold(request))
            .collect();
        for offer in self.candidates(&bases, request)? {
            if let Some(remote) = self.cx.http.probe(&offer.url)?.found() {
                self.remark_on(&offer, request);
                return Ok((offer, remote.size));
            }
        }
        let error = ToolchainError::NotOffered {
            request: request.to_string(),
            families: self.families.join(" or "),
            bases: text::join(bases.iter().map(|base| &base.url), ", "),
        };
        Err(error.into())
    }

    /// An exact version needs no index: its address on each base is simply tried.
    fn candidates(&self, bases: &[&Base], request: &VersionRequest) -> Result<Vec<Offer>> {
        let VersionRequest::Exact(version) = request else {
            return Ok(Vec::from_iter(self.newest(bases, request)?));
        };
        let mut candidates = Vec::new();
        for base in bases {
            for family in &self.families {
                candidates.push(offer(base, family, version));
            }
        }
        Ok(candidates)
    }

    /// The rank of the offer's family. A lower rank is better.
    fn place_of(&self, offer: &Offer) -> Option<usize> {
        self.families
            .iter()
            .position(|family| *family == offer.family)
    }

    /// In a series a release beats a candidate, and a candidate a nightly. Bases are listed newest first.
    fn newest(&self, bases: &[&Base], request: &VersionRequest) -> Result<Option<Offer>> {
        let mut best: Option<Offer> = None;
        for base in bases {
            let to_beat = best.as_ref().and_then(|best| best.version.channel());
            if to_beat.is_some() && !matches!(request, VersionRequest::Series(_)) {
                break;
            }
            if base
                .channels
                .iter()
                .all(|channel| Some(*channel) <= to_beat)
            {
                continue;
            }
            let mut offers = self.offers(base)?;
            offers.retain(|offer| {
                request.accepts(&offer.version) && offer.version.channel() > to_beat
            });
            if *request == VersionRequest::Stable {
                offers.retain(|offer| !self.is_to_be_avoided(offer));
            }
            let rank = |offer: &Offer| {
                (
                    offer.version.channel(),
                    Reverse(self.place_of(offer)),
                    offer.version.clone(),
                )
            };
            best = offers.into_iter().max_by_key(rank).or(best);
        }
        Ok(best)
    }

    fn is_to_be_avoided(&self, offer: &Offer) -> bool {
        let reason =
            versions::reason_to_avoid(&offer.version, &self.targets, self.cx.host.is_wsl());
        if let Some(reason) = reason {
            self.cx
                .progress
                .note(format!("{reason} So that one is passed over."));
        }
        reason.is_some()
    }

    fn offers(&self, base: &Base) -> Result<Vec<Offer>> {
        let names = index::names(&self.cx.http, &base.url)?;
        let parts = names.iter().filter_map(|name| index::split_name(name));
        let ours = parts.filter(|(family, _)| self.families.iter().any(|ours| ours == family));
        Ok(ours
            .map(|(family, version)| offer(base, family, &version))
            .collect())
    }

    /// Every version on offer, oldest first.
    pub fn all(&self) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for base in &self.bases {
            offers.extend(self.offers(base)?);
        }
        offers.sort_by_key(|offer| (offer.version.clone(), self.place_of(offer)));
        offers.dedup_by_key(|offer| offer.version.clone());
        Ok(offers)
    }

    fn remark_on(&self, offer: &Offer, request: &VersionRequest) {
        let progress = &self.cx.progress;
        if offer.family == "multiarch" {
            progress.note("no single family holds all the targets, so this takes the multiarch tarball (about 9 GB)");
        }
        let age = offer
            .version
            .date()
            .map_or(0, |date| (self.cx.host.today - date).get_days());
        if *request == VersionRequest::Nightly && age > STALE_AFTER_DAYS {
            progress.warn(format!(
                "the newest nightly for {} is {age} days old; AMD may have renamed the family, which `family` under \
                 [toolchain] can follow",
                offer.family
            ));
        }
    }
}

fn offer(base: &Base, family: &str, version: &RocmVersion) -> Offer {
    Offer {
        version: version.clone(),
        family: family.to_owned(),
        url: base.url.join(&index::tarball_name(family, version)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_version_looks_only_where_it_can_be() {
        let looks_at = |request: &str| -> Vec<usize> {
            let bases = Base::official().into_iter().enumerate();
            bases
                .filter(|(_, base)| base.may_hold(&request.parse().unwrap()))
                .map(|(index, _)| index)
                .collect()
        };
        assert_eq!(looks_at("nightly"), [1], "never a frozen base");
        assert_eq!(looks_at("stable"), [0, 3, 4]);
        assert_eq!(looks_at("7.9.0rc20251008"), [1, 5, 6]);
        assert_eq!(looks_at("7.9.0rc1"), [2, 4]);
        assert_eq!(looks_at("10.1").len(), 7);
    }
}
