//! `follow`: takes finished builds from a publisher, with no compiler.

mod admit;

use jiff::{SignedDuration, Timestamp};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{State, VariantState};
use crate::base::types::text::join;
use crate::base::types::{Location, Name, PublicKey, Publisher};
use crate::build::pipeline::Built;
use crate::build::published::{Index, Publication, PublicationError};
use crate::build::recipe::Variant;

/// After this long without a new index, `status` says so.
const SILENCE: SignedDuration = SignedDuration::from_hours(21 * 24);
/// Two clocks that are both right differ by less than this.
pub const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(1);
/// How often the index is read. A publisher may prune an archive after the index was read and before the download.
const MOST_READINGS: u32 = 3;

pub struct FollowCommand<'a> {
    pub folder: Location,
    pub key: PublicKey,
    /// The variant to follow. By default it is the one already followed there, or else the only one that fits this
    /// machine.
    pub variant: Option<&'a str>,
}

pub struct Taken {
    pub variant: Variant,
    pub built: Built,
    /// The time of the index, unless the variant was followed before.
    pub first_seen: Option<Timestamp>,
}

impl FollowCommand<'_> {
    /// Takes the newest published build, or the variant's present build if it is already followed. The build does not
    /// become current.
    pub fn take(self, cx: &Context) -> Result<Taken> {
        cx.store.require_usable_path()?;
        let state = cx.store.state()?;
        again_if_pruned(|| {
            let index = read_index(cx, &self.folder, &self.key)?;
            let publisher = Publisher {
                folder: self.folder.clone(),
                key: self.key.clone(),
                variant: self.choose(cx, &index, &state)?,
            };
            let name = publisher.name_here(&state)?;
            let is_known = known(&state, &publisher)?.is_some_and(|known| known.head().is_some());
            let built = if is_known {
                take_again(cx, &name, &publisher)?
            } else {
                take(cx, &publisher, &newest_in(cx, &index, &publisher)?)?
            };
            let recipe = built.build.manifest.recipe.clone();
            Ok(Taken {
                variant: Variant::followed(&cx.host, name, publisher, recipe),
                built,
                first_seen: (!is_known).then_some(index.time),
            })
        })
    }

    fn choose(&self, cx: &Context, index: &Index, state: &State) -> Result<Name> {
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
        let mut followed = state
            .variants
            .values()
            .filter_map(|variant| variant.selection.publisher());
        if let Some(publisher) = followed.find(|it| it.key == self.key && it.folder == self.folder)
        {
            return Ok(publisher.variant.clone());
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

/// What the state knows of this variant from the same folder and the same key.
fn known<'a>(state: &'a State, publisher: &Publisher) -> Result<Option<&'a VariantState>> {
    let known = state.variants.get(&publisher.name_here(state)?);
    Ok(known.filter(|known| known.selection.publisher() == Some(publisher)))
}

/// Whether the `offered` index is older than the one `seen` before. If only `seen` lies in the future, the publisher's
/// clock was wrong and has been set right, so the offered index is accepted.
fn is_an_old_copy(offered: Timestamp, seen: Timestamp, now: Timestamp) -> bool {
    let is_from_the_future = |time: Timestamp| time.duration_since(now) > CLOCK_SLACK;
    offered < seen && (is_from_the_future(offered) || !is_from_the_future(seen))
}

/// The variant's newest publication. Refuses an index older than one seen before, since that could hold a build back or
/// bring back a withdrawn build.
fn newest_in(cx: &Context, index: &Index, publisher: &Publisher) -> Result<Publication> {
    let state = cx.store.state()?;
    if let Some(seen) = known(&state, publisher)?.and_then(|known| known.last_published)
        && is_an_old_copy(index.time, seen, Timestamp::now())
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

/// The variant's present build, downloaded again if it is damaged. If the publisher has pruned it, takes the newest
/// build.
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

pub fn is_silent_since(time: Timestamp) -> bool {
    Timestamp::now().duration_since(time) > SILENCE
}

/// The followed variants whose publisher has written no index for weeks, each with the time of its last index.
pub fn silent(state: &State) -> Vec<(Name, Timestamp)> {
    let mut silent = Vec::new();
    for (name, variant) in &state.variants {
        if let Some(time) = variant.last_published
            && is_silent_since(time)
        {
            silent.push((name.clone(), time));
        }
    }
    silent
}
