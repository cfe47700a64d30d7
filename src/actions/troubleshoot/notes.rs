//! Keeps each trial on the disk, so that a search that was interrupted goes on where it stopped.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::case::Case;
use super::search::{Change, Outcome};
use crate::base::context::Context;
use crate::base::host::Drivers;
use crate::base::store::{read_note, write_privately};
use crate::base::types::Sha256;
use crate::history::Speed;
use crate::judge::Kind;
use crate::judge::workout::Mishap;

const TIME_TO_KEEP: SignedDuration = SignedDuration::from_hours(24);

#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    key: Option<Sha256>,
    since: Timestamp,
    pub is_finished: bool,
    /// What went wrong with the unchanged setup, the first time that anything did.
    pub failure: Option<Mishap>,
    /// The kinds of question that the unchanged setup has got right.
    pub right: Vec<Kind>,
    /// The kinds of question that neither the unchanged setup nor any control gets right.
    pub too_hard: Vec<Kind>,
    /// The size of the unchanged setup's context.
    pub context: Option<u32>,
    pub trials: Vec<Trial>,
    /// What the unchanged setup can do, as far as it gets.
    pub ability: Option<Ability>,
}

/// One load of the model.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub change: Change,
    pub outcome: Outcome,
    /// What went wrong, where the outcome is another failure.
    pub detail: Option<String>,
    /// This is measured only at the end of a confirmation.
    pub ability: Option<Ability>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Ability {
    pub context: Option<usize>,
    pub speed: Option<Speed>,
}

impl Notes {
    /// Resumes the notes of the same search. A finished search is resumed only to apply what it found.
    pub fn open(cx: &Context, case: &Case, applies: bool) -> Self {
        let key = Some(Sha256::of_value(&(
            case.build.id(),
            case.workload.fingerprint(),
            (&case.request, &case.settings.command, case.depth),
            Drivers::of(&cx.host),
        )));
        let now = Timestamp::now();
        let noted = read_note::<Self>(&cx.store.last_troubleshooting_path()).filter(|notes| {
            let is_wanted = !notes.is_finished || (applies && notes.failure.is_some());
            notes.key == key && now.duration_since(notes.since) < TIME_TO_KEEP && is_wanted
        });
        let Some(notes) = noted else {
            return Self {
                key,
                since: now,
                ..Self::default()
            };
        };
        cx.progress.note(format!(
            "going on from {} earlier trials",
            notes.trials.len()
        ));
        notes
    }

    /// A failure to write is ignored, since it only means that the search cannot be resumed.
    pub fn save(&self, cx: &Context) {
        if let Ok(json) = serde_json::to_vec(self) {
            let _ = write_privately(&cx.store.last_troubleshooting_path(), json);
        }
    }

    pub fn trials_of(&self, change: &Change) -> impl Iterator<Item = &Trial> {
        self.trials
            .iter()
            .filter(move |trial| trial.change == *change)
    }
}
