//! Sends commands to systemd. Only the rocbake that holds the store's one [`Control`] may do so.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::before_start::NoGpu;
use super::server::{state_of_unit, unit_name};
use super::suspects::Suspects;
use super::unit::{Files, SECONDS_TO_STOP};
use super::{Server, ServiceError, StartFailure};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::host::Distro;
use crate::base::store::{Reservation, remove, write_privately};
use crate::base::types::{Name, Step};
use crate::deploy::systemd::{self, ActiveState, Ending, Unit};
use crate::diagnose;

const POLL: Duration = Duration::from_millis(100);
const TIME_TO_STOP: Duration = Duration::from_secs(SECONDS_TO_STOP);
/// This target starts a user's units at boot.
pub const BOOT: &str = "default.target";

pub struct Control<'a> {
    pub cx: &'a Context,
    reservation: Reservation,
}

impl<'a> Control<'a> {
    /// Waits until no other rocbake pauses or changes a server.
    pub fn take(cx: &'a Context) -> Result<Self> {
        let activity = match cx.store.state()?.pending {
            Some(pending) => format!("keeping the server paused while {}", pending.reason),
            None => "switching builds".to_owned(),
        };
        let reservation = cx
            .store
            .reserve(&cx.store.services_path(), &activity, &*cx.progress)?;
        Ok(Self { cx, reservation })
    }

    /// Runs `systemctl`, which shares the reservation. If rocbake is killed, the recovery thus waits for this command.
    pub fn order(&self, arguments: &[&str]) -> Result<()> {
        let stdin = Stdio::from(self.reservation.share()?);
        systemd::systemctl_with(&self.cx.host, stdin, arguments).map_err(ServiceError::from)?;
        Ok(())
    }

    /// Writes or removes the files. Returns whether any of them changed.
    pub fn write(&self, files: &Files) -> Result<bool> {
        let mut any_differed = false;
        for (path, text) in files {
            any_differed |= std::fs::read_to_string(path).ok() != *text;
            match text {
                Some(text) => write_privately(path, text)?,
                None => remove(path)?,
            }
        }
        Ok(any_differed)
    }

    /// Makes a unit start with the machine.
    pub fn enable(&self, unit: &str) -> Result<()> {
        let link = Unit::wanted_path(&self.cx.host, unit, BOOT);
        if link.is_symlink() {
            return Ok(());
        }
        self.order(&["enable", unit])?;
        sync_folders_of(&link)
    }

    /// `systemctl disable` refuses a unit whose file is gone, so this removes the link itself.
    pub fn disable(&self, unit: &str) -> Result<()> {
        let link = Unit::wanted_path(&self.cx.host, unit, BOOT);
        if !link.is_symlink() {
            return Ok(());
        }
        remove(&link)?;
        sync_folders_of(&link)
    }

    /// Stops a server, and waits until its process is gone. A server that does not end in time is killed.
    pub fn stop(&self, service: &Name) -> Result<()> {
        let unit = unit_name(service);
        if self.is_gone(service)? {
            return Ok(());
        }
        self.order(&["stop", "--no-block", &unit])?;
        if self.wait_until_gone(service)? {
            return Ok(());
        }
        self.kill(service)
    }

    /// Kills a server at once, and waits until its process is gone. This is for stuck servers, which would not end.
    pub fn kill(&self, service: &Name) -> Result<()> {
        let unit = unit_name(service);
        self.order(&["stop", "--no-block", &unit])?;
        // This fails if the process has ended just now.
        let _ = self.order(&["kill", "--signal=KILL", &unit]);
        if self.wait_until_gone(service)? {
            return Ok(());
        }
        Err(ServiceError::WillNotStop.into())
    }

    fn is_gone(&self, service: &Name) -> Result<bool> {
        let state = state_of_unit(&self.cx.host, service)?.active;
        if state == ActiveState::Failed {
            // systemd marks a unit as failed if it had to kill it. Clear the mark, or it would later look like a crash.
            let _ = self.order(&["reset-failed", &unit_name(service)]);
        }
        Ok(matches!(state, ActiveState::Inactive | ActiveState::Failed))
    }

    fn wait_until_gone(&self, service: &Name) -> Result<bool> {
        let start = Instant::now();
        while !self.is_gone(service)? {
            if start.elapsed() > TIME_TO_STOP {
                return Ok(false);
            }
            std::thread::sleep(POLL);
        }
        Ok(true)
    }

    /// Starts a server that is stopped, and waits until it has loaded its model.
    pub fn start(&self, server: &Server) -> Result<()> {
        let cx = self.cx;
        let what = format!("the server at {}", server.address);
        let _step = cx.progress.start(Step::Serve, what);
        let client = server.client()?;
        // If another program has this address, its answer would be mistaken for the server's.
        if client.answers() {
            return Err(ServiceError::AddressTaken(server.address.to_string()).into());
        }
        fs_err::create_dir_all(cx.store.services_path())?;
        remove(&cx.store.start_fault_path(&server.name))?;
        let since = jiff::Timestamp::now();
        let start = Instant::now();
        if let Err(error) = self.order(&["start", &unit_name(&server.name)]) {
            return Err(self.failure(server, since, StartFailure::Refused(error)));
        }
        while !client.is_healthy() {
            let unit = server.unit_state(&cx.host)?;
            if unit.active != ActiveState::Active {
                let what = match unit.crash.map(|crash| crash.ending) {
                    Some(Ending::Signal(number)) => StartFailure::Signalled(number),
                    Some(Ending::ExitCode(_)) | None => StartFailure::Ended,
                };
                return Err(self.failure(server, since, what));
            }
            if start.elapsed() > server.timeout {
                let what = StartFailure::TimedOut(server.timeout.as_secs());
                return Err(self.failure(server, since, what));
            }
            std::thread::sleep(POLL);
        }
        if server.workload.key().is_some() && client.refuses_strangers() != Some(true) {
            return Err(ServiceError::IgnoresItsKey.into());
        }
        let try_its_models = || server.has_a_model_that_answers(cx, server.timeout);
        if server.workload.is_a_router() && !server.with_own_requests(cx, try_its_models)? {
            return Err(self.failure(server, since, StartFailure::NoModelAnswers));
        }
        Ok(())
    }

    fn failure(&self, server: &Server, since: jiff::Timestamp, what: StartFailure) -> Error {
        if let Some(no_gpu) = NoGpu::noted_for(&self.cx.store, &server.name) {
            let state = self.cx.store.state().ok();
            let undo = state.and_then(|state| state.pending?.undo);
            if undo.is_some_and(|before| !before.services.contains_key(&server.name)) {
                return no_gpu.at_a_first_install().into();
            }
            return no_gpu.into();
        }
        let mut journal = server.journal();
        journal.arg(format!(
            "--since=@{}.{:06}",
            since.as_second(),
            since.subsec_microsecond()
        ));
        let log = journal.output().map(|output| output.stdout);
        let log = log.unwrap_or_default();
        let diagnosis = diagnose::explain(log.as_slice(), &Distro::of(&self.cx.host));
        let suspects = self
            .cx
            .store
            .state()
            .map(|state| Suspects::of(&state, server));
        ServiceError::Unhealthy {
            unit: unit_name(&server.name),
            what,
            diagnosis: diagnosis.unwrap_or_default().into(),
            suspects: suspects.unwrap_or_default().into(),
        }
        .into()
    }
}

/// Makes a change to a unit's link last through a power cut.
fn sync_folders_of(link: &Path) -> Result<()> {
    for folder in link.ancestors().skip(1).take(2) {
        if let Ok(folder) = std::fs::File::open(folder) {
            folder.sync_all()?;
        }
    }
    Ok(())
}
