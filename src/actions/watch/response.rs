//! What the watch does about a trouble: record it, tell the user, and restart the server or go back.

use super::report;
use super::watcher::{Run, Sighting, Trouble};
use crate::actions::announce::{self, Announcer};
use crate::actions::schedule::Installed;
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::day_of;
use crate::base::store::State;
use crate::base::types::{BuildId, Check, Sha256, ShellLine};
use crate::deploy::{self, Policy, Server, Transaction, vitals};
use crate::history::incident::{delay_of_the_restart, place_in_its_run};
use crate::history::probation::{self, INCIDENTS_TO_GO_BACK, Verdict};
use crate::history::{Incident, IncidentKind, Night, NightOutcome, ServiceRecord, bans, nights};
use crate::judge::Hooks;

pub struct Responder<'a> {
    pub cx: &'a Context,
    pub server: &'a Server,
    /// config.toml's `[check]`, which may have an `on_failure`.
    pub machine_check: Check,
}

impl Responder<'_> {
    pub fn respond(&self, sighting: Sighting) -> Result<()> {
        match sighting {
            Sighting::Started(run) => {
                let state = self.cx.store.state()?;
                if let Some(build) = self.build_of(Some(&run), &state) {
                    self.server.note_stint(self.cx, build);
                }
                Ok(())
            }
            Sighting::RestartIsDue(run) => self.restart(&run),
            Sighting::Trouble(trouble, run) => self.deal_with(&trouble, run.as_ref()),
        }
    }

    /// The build that the server runs. `None` while a change is under way, since the change may have caused what was
    /// seen.
    fn build_of<'s>(&self, run: Option<&'s Run>, state: &'s State) -> Option<&'s BuildId> {
        if state.pending.is_some() {
            return None;
        }
        let running = run.and_then(|run| run.build.as_ref());
        running.or(state.build_of(&self.server.service))
    }

    fn deal_with(&self, trouble: &Trouble, run: Option<&Run>) -> Result<()> {
        let cx = self.cx;
        let state = cx.store.state()?;
        let Some(build) = self.build_of(run, &state) else {
            return Ok(());
        };
        let mut incident = report::incident(cx, self.server, build.clone(), trouble);
        let earlier = ServiceRecord::read(&cx.store, &self.server.name).incidents;
        let place = place_in_its_run(earlier.iter().map(|it| it.time), incident.time);
        if place > 0
            && earlier
                .last()
                .is_some_and(|last| is_one_more_failed_start(&incident, last))
        {
            return Ok(());
        }

        // The server must come back even if the disk is too full for the record.
        let verdict = self.record(&mut incident).unwrap_or(Verdict::Stay);
        cx.progress.warn(incident.detail.clone());
        let mut outcome = Ok(());
        match &verdict {
            Verdict::GoBackTo(earlier) => match self.go_back(&incident, earlier) {
                Ok(()) => return Ok(()),
                Err(error) => {
                    incident.detail +=
                        &format!("\nrocbake could not go back to the build before: {error}")
                }
            },
            Verdict::LiftTheBan(_, ban) => outcome = self.lift(*ban),
            _ => {}
        }
        if let (Trouble::Stuck(_) | Trouble::LostDevice, Some(run)) = (trouble, run) {
            outcome = outcome.and(self.restart_in_time(run, place));
        }
        let is_the_first_try_to_go_back =
            matches!(verdict, Verdict::GoBackTo(_)) && place < INCIDENTS_TO_GO_BACK;
        if place == 0 || is_the_first_try_to_go_back || matches!(verdict, Verdict::LiftTheBan(..)) {
            self.announcer(&state).announce_incident(&incident);
        }
        outcome
    }

    /// Records the incident, and returns the verdict. The verdict's explanation is added to the incident's detail.
    fn record(&self, incident: &mut Incident) -> Result<Verdict> {
        self.server.note_stint(self.cx, &incident.build);
        ServiceRecord::update(&self.cx.store, &self.server.name, |record| {
            let mut verdict = Verdict::Stay;
            if !incident.blames_no_build
                && let Some(stint) = record.stints.last_mut()
            {
                stint.incidents += 1;
                verdict = probation::verdict(&record.stints, incident.time);
            }
            if let Some(words) = in_words(&verdict) {
                incident.detail += &format!("\n{words}");
            }
            record.requests.note_incident(incident);
            record.incidents.push(incident.clone());
            verdict
        })
    }

    fn restart_in_time(&self, run: &Run, place: u32) -> Result<()> {
        let delay = delay_of_the_restart(place);
        self.server.update_vitals(self.cx, &run.process, |noted| {
            noted.restart_at = Some(vitals::now() + delay);
        });
        if delay.is_zero() {
            return self.restart(run);
        }
        Ok(())
    }

    fn restart(&self, run: &Run) -> Result<()> {
        let restarted = Transaction::run(self.cx, Policy::Restart, |transaction| {
            transaction.take_its_turn()?;
            // Somebody else may have stopped or restarted it meanwhile.
            if !run.goes_on() {
                return Ok(());
            }
            transaction.commit(|draft| {
                draft.start(&self.server.name);
                Ok(())
            })
        });
        if restarted.is_err() && run.goes_on() {
            self.server.update_vitals(self.cx, &run.process, |noted| {
                noted.restart_at = Some(vitals::now() + delay_of_the_restart(u32::MAX));
            });
        }
        restarted
    }

    fn go_back(&self, incident: &Incident, earlier: &BuildId) -> Result<()> {
        let cx = self.cx;
        let name = &self.server.name;
        let variant = self.server.service.variant.as_ref();
        let reason = format!(
            "on {} it failed {INCIDENTS_TO_GO_BACK} times in use",
            day_of(incident.time)
        );
        let way = deploy::change(cx, Policy::Restart, |draft| {
            let way = draft.go_back(variant, &reason)?;
            if way.left.id != incident.build || way.earlier.id != *earlier {
                return Err(NoWayBack.into());
            }
            deploy::require_fit(
                cx,
                &cx.store
                    .require_build(&way.earlier.id, &way.earlier.variant)?,
            )?;
            Ok(way)
        })?;

        let detail = format!(
            "went back to the build before, since the server failed {INCIDENTS_TO_GO_BACK} times on the new one\n{}",
            incident.summary()
        );
        let night = Night {
            id: Some(way.left.id.clone()),
            ..Night::new(&way.left.variant, NightOutcome::Held, detail)
        };
        let noted = ServiceRecord::update(&cx.store, name, |record| {
            if let Some(stint) = record.stints.iter_mut().rfind(|it| it.build == way.left.id) {
                stint.was_taken_back = true;
                stint.ban = way.ban;
            }
        });
        if let Err(error) = noted.and(nights::append(&cx.store, &night)) {
            cx.progress.warn(error.to_string());
        }
        self.announcer(&cx.store.state()?).announce(&night);
        Ok(())
    }

    fn lift(&self, ban: Sha256) -> Result<()> {
        bans::lift_everywhere(&self.cx.store, ban)?;
        ServiceRecord::update(&self.cx.store, &self.server.name, |record| {
            for stint in &mut record.stints {
                stint.ban.take_if(|own| *own == ban);
            }
        })
    }

    /// An announcer with the same `on_failure` hook that a night would have.
    fn announcer(&self, state: &State) -> Announcer<'_> {
        let cx = self.cx;
        let variant = state.followed_by(&self.server.service).map(|name| &**name);
        let of_the_recipe = announce::last_known(cx, variant).map(|(_, check)| check);
        let of_the_timer = Check {
            on_failure: Installed::read(cx)
                .and_then(|timer| timer.value_of("--on-failure"))
                .map(ShellLine::new),
            ..Check::default()
        };
        let check = of_the_timer
            .over(of_the_recipe.unwrap_or_default())
            .over(self.machine_check.clone());
        Announcer {
            cx,
            hooks: Hooks::of(&check, variant.unwrap_or_default()),
            is_unattended: true,
        }
    }
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("it is no longer in the store, or the service was moved meanwhile")]
struct NoWayBack;

impl Problem for NoWayBack {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// Whether the incident repeats a failed start. Those are not recorded, since one would come every few seconds.
fn is_one_more_failed_start(incident: &Incident, last: &Incident) -> bool {
    incident.kind == IncidentKind::Crash
        && incident.blames_no_build
        && incident.depth.is_none()
        && incident.detail == last.detail
}

fn in_words(verdict: &Verdict) -> Option<String> {
    Some(match verdict {
        Verdict::Stay | Verdict::GoBackTo(_) => return None,
        Verdict::OtherCause(changes) => format!(
            "No build is blamed, since this has changed: {}.",
            changes.join(", ")
        ),
        Verdict::NothingBetter => "The build before failed too, so this one stays.".to_owned(),
        Verdict::LiftTheBan(build, _) => {
            format!("It fails without the build {build:.8} too, so nights may take that again.")
        }
    })
}
