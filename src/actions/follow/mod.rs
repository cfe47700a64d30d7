//! `follow`: takes finished builds from a publisher, with no compiler.

mod admit;

use jiff::{SignedDuration, Timestamp};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::State;
use crate::base::types::text::join;
use crate::base::types::{Location, Name, PublicKey, Publisher};
use crate::build::pipeline::Built;
use crate::build::published::{Index, Publication, PublicationError};
use crate::build::recipe::Variant;

/// After this long without a new index, `status` says so.
const SILENCE: SignedDuration = SignedDuration::from_hours(21 * 24);
/// A publisher may prune a file between the reading of the index and its download.
const MOST_READINGS: u32 = 3;

pub struct FollowCommand<'a> {
    pub folder: Location,
    pub key: PublicKey,
    /// Without one, it is the only one that fits this machine.
    pub variant: Option<&'a str>,
}

impl FollowCommand<'_> {
    /// Takes the newest build, and gives it with its variant and the time of the index. It does not become current.
    pub fn take_newest(self, cx: &Context) -> Result<(Variant, Built, Timestamp)> {
        cx.store.require_usable_path()?;
        let (publisher, built, time) = again_if_pruned(|| {
            let index = read_index(cx, &self.folder, &self.key)?;
            let publisher = Publisher {
                folder: self.folder.clone(),
                key: self.key.clone(),
                variant: self.choose(cx, &index)?,
            };
            let built = take(cx, &publisher, &newest_in(cx, &index, &publisher)?)?;
            Ok((publisher, built, index.time))
        })?;
        let Built { build, .. } = &built;
        let variant = Variant::followed(
            &cx.host,
            build.variant.clone(),
            publisher,
            build.manifest.recipe.clone(),
        );
        Ok((variant, built, time))
    }

    fn choose(&self, cx: &Context, index: &Index) -> Result<Name> {
        let mut names = index.variants.keys();
        if let Some(typed) = self.variant {
            let others = join(index.variants.keys(), ", ");
            let found = names.find(|name| &***name == typed).cloned();
            return found.ok_or_else(|| {
                PublicationError::NoSuchVariant {
                    name: typed.into(),
                    others,
                }
                .into()
            });
        }
        let mut fitting = Vec::new();
        let mut reasons = Vec::new();
        for (name, newest) in names.filter_map(|name| Some((name, index.newest(name)?))) {
            match &unmet(cx, name, newest)[..] {
                [] => fitting.push((name, newest)),
                unmet => reasons.extend_from_slice(unmet),
            }
        }
        match fitting[..] {
            [] => Err(PublicationError::Unfit(reasons.join("\n")).into()),
            [(only, _)] => Ok(only.clone()),
            _ => {
                let lines = fitting
                    .iter()
                    .map(|(name, newest)| format!("{name}: {}", newest.pins));
                Err(PublicationError::Several(join(lines, "\n")).into())
            }
        }
    }
}

fn again_if_pruned<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 1..MOST_READINGS {
        match attempt() {
            Err(error) if matches!(error.downcast(), Some(PublicationError::Gone(_))) => {}
            outcome => return outcome,
        }
    }
    attempt()
}

fn read_index(cx: &Context, folder: &Location, key: &PublicKey) -> Result<Index> {
    Index::read(cx, folder, key)?.ok_or_else(|| PublicationError::Nothing(folder.clone()).into())
}

fn unmet(cx: &Context, name: &Name, publication: &Publication) -> Vec<String> {
    let unmet = publication.requires.unmet_on(&cx.host);
    unmet
        .iter()
        .map(|reason| format!("{name} {reason}"))
        .collect()
}

/// An index that is older than one seen before could hold a build back, or bring a withdrawn one again.
fn newest_in(cx: &Context, index: &Index, publisher: &Publisher) -> Result<Publication> {
    let state = cx.store.state()?;
    if let Some(known) = state.variants.get(&publisher.name_here(&state)?)
        && known
            .selection
            .publisher()
            .is_some_and(|old| old.key == publisher.key)
        && let Some(seen) = known.last_published.filter(|seen| index.time < *seen)
    {
        let folder = publisher.folder.clone();
        return Err(PublicationError::Replayed {
            folder,
            offered: index.time,
            seen,
        }
        .into());
    }
    let missing = || PublicationError::NoSuchVariant {
        name: publisher.variant.to_string(),
        others: join(index.variants.keys(), ", "),
    };
    Ok(index
        .newest(&publisher.variant)
        .ok_or_else(missing)?
        .clone())
}

/// The publisher's newest build, and the time of the index that names it. This changes nothing.
pub fn newest(cx: &Context, publisher: &Publisher) -> Result<(Publication, Timestamp)> {
    again_if_pruned(|| {
        let index = read_index(cx, &publisher.folder, &publisher.key)?;
        Ok((newest_in(cx, &index, publisher)?, index.time))
    })
}

pub fn note_time(cx: &Context, name: &Name, time: Timestamp) -> Result<()> {
    cx.store.update(|state| {
        if let Some(variant) = state.variants.get_mut(name) {
            variant.last_published = Some(time);
        }
        Ok(())
    })
}

/// Puts a published build into the store, unless it is there. It does not become current.
pub fn take(cx: &Context, publisher: &Publisher, publication: &Publication) -> Result<Built> {
    let reasons = unmet(cx, &publisher.variant, publication);
    if !reasons.is_empty() {
        return Err(PublicationError::Unfit(reasons.join("\n")).into());
    }
    admit::build(
        cx,
        &publisher.folder,
        publication,
        &publisher.name_here(&cx.store.state()?)?,
    )
}

/// The build that the variant is on, which is taken again if it is damaged. Once that is pruned, the newest will do.
pub fn take_again(cx: &Context, name: &Name, publisher: &Publisher) -> Result<Built> {
    let state = cx.store.state()?;
    let head = state.head_of(name).map(|head| &head.id);
    if let Some(build) = head.and_then(|id| admit::sound_build(cx, id, name)) {
        return Ok(Built::reused(build));
    }
    let index = read_index(cx, &publisher.folder, &publisher.key)?;
    let newest = newest_in(cx, &index, publisher)?;
    let same = index.publications().find(|it| Some(&it.id) == head);
    take(cx, publisher, same.unwrap_or(&newest))
}

/// The bytes that taking it would download.
pub fn download_size(cx: &Context, publication: &Publication) -> u64 {
    let lacking = publication
        .archives()
        .filter(|archive| !cx.store.toolchain_path(&archive.sha256).exists());
    lacking.fold(0, |sum, archive| sum.saturating_add(archive.size))
}

/// The followed variants of which nothing new has been seen for weeks, each with the time of the last.
pub fn silent(state: &State) -> Vec<(Name, Timestamp)> {
    let mut silent = Vec::new();
    for (name, variant) in &state.variants {
        if let Some(time) = variant.last_published
            && Timestamp::now().duration_since(time) > SILENCE
        {
            silent.push((name.clone(), time));
        }
    }
    silent
}
