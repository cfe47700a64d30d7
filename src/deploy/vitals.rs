//! What is known of a service's running process. The watch, a night and `status` all add what they see.

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::Server;
use crate::base::context::Context;
use crate::base::process::family;
use crate::server::client::Look;
use crate::server::pulse::{Patience, Pulse, Stall};

/// All times here are by the clock of [`now`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// The process and its start time. If this changes, all other fields are reset.
    process: String,
    pub pulse: Pulse,
    /// Whether the service's record already has the conditions that this process started under.
    pub has_a_stint: bool,
    pub has_lost_its_device: bool,
    /// The watch has recorded an incident, and restarts the server at this time.
    pub restart_at: Option<Duration>,
    /// Until this time, requests count as the gates' own and not as real use.
    pub asked_by_gates_until: Option<Duration>,
}

/// The time since the boot, without the time that the machine was suspended.
pub fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

impl Server {
    pub fn stall(&self, cx: &Context, process: &Path, vitals: &Vitals) -> Option<Stall> {
        let patience = Patience {
            stuck_after: cx.config.service.stuck_after(),
            time_to_load: self.timeout,
        };
        vitals
            .pulse
            .stall(now(), patience, || is_computing(process))
    }

    /// Whether the server is stuck or has lost its GPU, so that no more answers will come.
    pub(super) fn is_hopeless(&self, cx: &Context, process: &Path, vitals: &Vitals) -> bool {
        vitals.has_lost_its_device || self.stall(cx, process, vitals).is_some()
    }

    pub fn note_looks(&self, cx: &Context, process: &Path, looks: &[Look]) -> Vitals {
        self.update_vitals(cx, process, |vitals| vitals.pulse.take(looks, now()))
    }

    /// Notes that this process's stint is recorded. Returns whether the note was saved.
    /// Without the note, the watch would take the process for a new one again and again.
    pub fn claim_the_stint(&self, cx: &Context, process: &Path) -> bool {
        self.update_vitals(cx, process, |vitals| vitals.has_a_stint = true);
        self.vitals(cx, process).has_a_stint
    }

    pub fn vitals(&self, cx: &Context, process: &Path) -> Vitals {
        self.update_vitals(cx, process, |_| {})
    }

    /// The file changes every few seconds and is useless after a reboot, so it is locked but not synced.
    ///
    /// If the file cannot be written, no look is remembered, and so no server is ever called stuck.
    pub fn update_vitals(
        &self,
        cx: &Context,
        process: &Path,
        change: impl FnOnce(&mut Vitals),
    ) -> Vitals {
        let mut options = fs_err::OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600);
        let mut file = options.open(cx.store.pulse_path(&self.name)).ok();
        let mut json = Vec::new();
        if let Some(file) = &mut file {
            let _ = file.lock().and_then(|()| file.read_to_end(&mut json));
        }
        let process = format!("{process:?} {:?}", family::start_time(process));
        let noted = serde_json::from_slice::<Vitals>(&json).ok();
        let before = noted
            .filter(|noted| noted.process == process)
            .unwrap_or(Vitals {
                process,
                ..Vitals::default()
            });
        let mut vitals = before.clone();
        change(&mut vitals);
        if vitals != before
            && let Some(file) = file
        {
            let _ = write_over(file, &vitals);
        }
        vitals
    }
}

fn write_over(mut file: fs_err::File, vitals: &Vitals) -> std::io::Result<()> {
    let json = serde_json::to_vec(vitals)?;
    file.rewind()?;
    file.write_all(&json)?;
    file.set_len(json.len() as u64)
}

/// Whether the process is using the CPU.
/// A server that writes an answer keeps a core busy even with a GPU, and an idle server uses almost none.
pub(super) fn is_computing(process: &Path) -> bool {
    /// The kernel counts a hundred ticks a second, so five ticks in half a second are a tenth of a core.
    const BUSY_TICKS: u64 = 5;
    let before = family::ticks_used(process);
    std::thread::sleep(Duration::from_millis(500));
    family::ticks_used(process) >= before + BUSY_TICKS
}
