//! One variant's night: resolve afresh, build, judge, and only then move anything.

use std::path::Path;

use super::{Nightly, versions, with_room_made};
use crate::actions::{diff, follow, gc};
use crate::base::context::Context;
use crate::base::error::{Blame, Error, Result};
use crate::base::store::{Build, Entry, Origin};
use crate::base::types::{Pins, Publisher};
use crate::build::pipeline::{BuildRequest, Built, Refresh};
use crate::build::published::PublicationError;
use crate::build::recipe::Variant;
use crate::build::runtime;
use crate::deploy::Snapshot;
use crate::history::bans::{Bans, Offer, Rejection};
use crate::history::{Night, NightOutcome, nights};
use crate::judge::{GateResult, measured_speed};
use crate::server::models::refuse_unusable_model;

const LOST_PAGE: &str = "this llama-server has no web page, and the one before had; the next \
                         night looks again, and `ui = false` under [build] does without";

pub struct UpgradeRun<'a> {
    pub cx: &'a Context,
    pub variant: &'a Variant,
    pub nightly: &'a Nightly,
    pub bans: Bans<'a>,
    pub model: Option<&'a Path>,
}

/// How one pair of versions fared.
pub struct Attempt {
    pub night: Night,
    /// Whose fault each failure was.
    pub blames: Vec<Blame>,
}

impl Attempt {
    pub fn failed(variant: &str, error: &Error) -> Self {
        Self {
            night: Night::failed(variant, error),
            blames: vec![error.blame()],
        }
    }
}

impl UpgradeRun<'_> {
    pub fn run(&self) -> Night {
        match self
            .decide()
            .and_then(|night| self.see_to_new_drivers(night))
        {
            Ok(mut night) => {
                night.changes.extend(self.change_of_mesa());
                night
            }
            Err(error) => Night::failed(&self.variant.name, &error),
        }
    }

    fn decide(&self) -> Result<Night> {
        // Without a usable model, the gates that need it would be skipped, and a build with wrong output could be
        // promoted.
        if let Err(missing) = refuse_unusable_model(self.model) {
            return Ok(self.night(NightOutcome::Deferred, missing.to_string()));
        }
        if let Some(publisher) = self.variant.selection.publisher() {
            return self.take_from(publisher);
        }
        let mut request = BuildRequest {
            recorded_for: None,
            ..BuildRequest::of(&self.cx.store, self.variant, self.nightly.refresh, false)?
        };
        let refresh = self
            .nightly
            .refresh_for(self.cx, request.versions.known.first());
        request.versions.refresh = refresh;
        let head = self.head()?;
        let found = versions::newest(self.cx, &request, self.nightly.timeout)?;
        let pins = match &head {
            None => found,
            Some(head) => match versions::without_downgrades(self.cx, found.clone(), &head.pins)? {
                Some(pins) => pins,
                None => return Ok(self.not_going_back(&found, head)),
            },
        };
        let first = self.try_pins(&request, &pins, head.as_ref())?;
        let Some(head) = head else {
            return Ok(first);
        };
        if !self.went_wrong(&first, &pins)? {
            return Ok(first);
        }

        // If both the source and ROCm have moved, try the new source on the old ROCm. If `--rocm-every` held ROCm back,
        // try the new source on the newest ROCm.
        let other = if refresh == self.nightly.refresh {
            versions::on_last_good_toolchain(pins, &head.pins)
        } else {
            self.on_the_next_rocm(&request, &pins, &head)?
        };
        let Some(other) = other else {
            return Ok(first);
        };
        let rocm = other.rocm_name().unwrap_or_default();
        self.cx
            .progress
            .note(format!("trying the same source on ROCm {rocm}"));
        let second = self.try_pins(&request, &other, Some(&head))?;
        if second.outcome == NightOutcome::Unchanged {
            return Ok(first.mentioning(second));
        }
        Ok(second.mentioning(first))
    }

    fn take_from(&self, publisher: &Publisher) -> Result<Night> {
        let cx = self.cx;
        let newest =
            versions::once_online(cx, self.nightly.timeout, || follow::newest(cx, publisher));
        let (publication, time) = match newest {
            Ok(newest) => newest,
            Err(error) => return Ok(self.after_error(&error).night),
        };
        follow::note_time(cx, &self.variant.name, time)?;
        let head = self.head()?;
        let offer = Offer {
            pins: &publication.pins,
            published: Some(&publication.id),
        };
        let take = || follow::take(cx, publisher, &publication);
        let mut night = self.try_versions(offer, head.as_ref(), || with_room_made(cx, take))?;
        if night.outcome == NightOutcome::Unchanged && follow::is_silent_since(time) {
            night.outcome = NightOutcome::Deferred;
            night.detail = format!(
                "its publisher has been silent since {}",
                time.strftime("%F")
            );
        } else if night.id.is_some()
            && head.is_some_and(|head| publication.pins.is_behind(&head.pins))
        {
            night.detail = format!("its publisher has gone back to {}", night.detail);
        }
        Ok(night)
    }

    fn not_going_back(&self, found: &Pins, head: &Entry) -> Night {
        let detail = format!(
            "{found} is older than {}; to go back to it, run: rocbake build {}",
            head.pins, self.variant.name
        );
        self.night(NightOutcome::Deferred, detail)
    }

    fn on_the_next_rocm(
        &self,
        request: &BuildRequest<'_>,
        tried: &Pins,
        head: &Entry,
    ) -> Result<Option<Pins>> {
        let mut request = request.clone();
        request.versions.known.insert(0, tried.clone());
        request.versions.refresh = Refresh {
            rocm: true,
            ..Refresh::default()
        };
        let found = versions::newest(self.cx, &request, self.nightly.timeout)?;
        let next = versions::without_downgrades(self.cx, found, &head.pins)?;
        Ok(next.filter(|pins| !versions::has_same_rocm(pins, tried)))
    }

    /// The variant's last good build.
    pub(super) fn head(&self) -> Result<Option<Entry>> {
        Ok(self.cx.store.state()?.head_of(&self.variant.name).cloned())
    }

    /// Whether these versions failed, tonight or on an earlier night.
    fn went_wrong(&self, night: &Night, pins: &Pins) -> Result<bool> {
        if matches!(night.outcome, NightOutcome::Held | NightOutcome::Failed) {
            return Ok(true);
        }
        // A ban from a rollback does not count as a failure. The user may have disliked the new source on any ROCm.
        let ban = self.bans.find(Offer::to_compile(pins))?;
        Ok(ban.is_some_and(|ban| ban.rejection == Rejection::Failed))
    }

    fn try_pins(
        &self,
        request: &BuildRequest<'_>,
        pins: &Pins,
        head: Option<&Entry>,
    ) -> Result<Night> {
        let request = BuildRequest {
            pins: Some(pins.clone()),
            ..request.clone()
        };
        self.try_versions(Offer::to_compile(pins), head, || {
            with_room_made(self.cx, || request.build(self.cx))
        })
    }

    /// Tries versions unless they are banned, and bans them if they would fail again. `obtain` gives their build.
    fn try_versions(
        &self,
        offer: Offer<'_>,
        head: Option<&Entry>,
        obtain: impl FnOnce() -> Result<Built>,
    ) -> Result<Night> {
        let bans = &self.bans;
        let pins = offer.pins;
        // Ignore a ban on the versions in use, since the user has chosen them after it was imposed.
        let is_in_use = head.is_some_and(|head| offer.is(head));
        if let Some(ban) = bans.find(offer)?
            && !self.nightly.retries
            && !is_in_use
        {
            return Ok(Night::skipping(&self.variant.name, pins, ban.reason));
        }
        let Attempt { night, blames } = match self.obtain_and_judge(obtain, head) {
            Ok(attempt) => attempt,
            Err(error) => self.after_error(&error),
        };
        // Ban only if other versions gave a good build, which shows that the recipe and the machine are not at fault.
        if blames.contains(&Blame::Versions) && head.is_some() && !is_in_use {
            bans.impose(offer, night.summary())?;
        } else if night.outcome == NightOutcome::Promoted {
            bans.lift(offer)?;
        }
        Ok(night.about(pins))
    }

    /// A full disk or a half-copied published folder defers the night, and is not blamed on the versions.
    fn after_error(&self, error: &Error) -> Attempt {
        let detail = match gc::how_to_make_room(self.cx, error) {
            Some(advice) => format!("{error}\n{advice}"),
            None if error.downcast().is_some_and(PublicationError::may_pass) => error.with_hint(),
            None => return Attempt::failed(&self.variant.name, error),
        };
        Attempt {
            night: self.night(NightOutcome::Deferred, detail),
            blames: Vec::new(),
        }
    }

    fn obtain_and_judge(
        &self,
        obtain: impl FnOnce() -> Result<Built>,
        head: Option<&Entry>,
    ) -> Result<Attempt> {
        let snapshot = Snapshot::of(&self.cx.store, self.variant)?;
        let built = obtain()?;
        let build = &built.build;
        let mut baseline = None;
        if let Some(head) = head {
            if head.id == *build.id() {
                let detail = self
                    .variant
                    .note_on_being_pinned(&built.pins)
                    .unwrap_or("nothing is newer".into());
                return Ok(self.attempt(build, NightOutcome::Unchanged, &detail, &[]));
            }
            baseline = self.cx.store.build(&head.id, &self.variant.name)?;
        }
        if let Some(old) = &baseline
            && self.lost_its_page(old, build)
        {
            return Ok(self.attempt(build, NightOutcome::Deferred, LOST_PAGE, &[]));
        }

        let mut attempt = self.judge_and_switch(&built, baseline.as_ref(), &snapshot)?;
        if let Some(old) = &baseline {
            attempt.night.changes = diff::inputs(old, build);
            if build.origin == Origin::CompiledHere {
                let commits = diff::commits_in_short(self.cx, &old.manifest.pins, &built.pins);
                attempt.night.changes.extend(commits);
            }
        }
        Ok(attempt)
    }

    fn lost_its_page(&self, old: &Build, new: &Build) -> bool {
        self.variant.recipe.ui && old.manifest.has_page() && !new.manifest.has_page()
    }

    pub(super) fn attempt(
        &self,
        build: &Build,
        outcome: NightOutcome,
        detail: &str,
        gates: &[GateResult],
    ) -> Attempt {
        Attempt {
            night: Night {
                id: Some(build.id().clone()),
                gates: gates.iter().map(GateResult::record).collect(),
                speed: measured_speed(gates),
                ..self.night(outcome, detail.to_owned())
            },
            blames: gates.iter().filter_map(GateResult::blame).collect(),
        }
    }

    fn night(&self, outcome: NightOutcome, detail: String) -> Night {
        Night {
            mesa: self.mesa(),
            ..Night::new(&self.variant.name, outcome, detail)
        }
    }

    fn mesa(&self) -> Option<String> {
        runtime::mesa_under(&self.cx.host, &self.variant.recipe)
    }

    /// A new driver changes the speed of every build, so the record says when one has come.
    fn change_of_mesa(&self) -> Option<String> {
        let now = self.mesa()?;
        let nights = nights::read(&self.cx.store, &[self.variant.name.to_string()]);
        let before = nights.into_iter().rev().find_map(|night| night.mesa)?;
        (before != now).then(|| format!("Mesa: {before} -> {now}"))
    }
}
