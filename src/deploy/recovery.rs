//! Brings the servers back after rocbake was killed, or the power was cut.
//!
//! A separate unit runs `rocbake recover`. The unit starts before any server is stopped, and at every boot.
//! It waits for the reservation, which the kernel drops when a rocbake dies, and then plays back any undo record.

use std::collections::BTreeSet;

use super::control::{BOOT, Control};
use super::{ServiceError, installed_names};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::Name;
use crate::deploy::systemd::{Launch, Unit, name_of_own_unit, own_program};

/// This variable is set for the rocbake inside the recovery unit, which must not stop its own unit.
const INSIDE: &str = "ROCBAKE_RECOVERING";

pub fn recover(cx: &Context) -> Result<()> {
    Control::take(cx)?.undo().into_result()
}

fn unit_name(cx: &Context) -> String {
    name_of_own_unit(cx, "recover")
}

fn unit(cx: &Context) -> Unit {
    let host = &cx.host;
    let launch = Launch {
        store: cx.store.root().to_owned(),
        variables: vec![
            ("XDG_CONFIG_HOME", host.config_home().display().to_string()),
            (INSIDE, "1".to_owned()),
        ],
        command: [own_program(host), vec!["recover".to_owned()]].concat(),
        ..Launch::default()
    };
    let head = "[Unit]\nDescription=Bring llama-server back if rocbake is interrupted\n\
                StartLimitIntervalSec=0\n\n[Service]\n";
    // The unit restarts after a kill, since `pkill rocbake` ends it too.
    // It does not restart after an error of its own (exit code 1 or 2), since a second try would fail too.
    let tail = "Restart=on-failure\nRestartSec=2\nRestartPreventExitStatus=1 2\n\n\
                [Install]\nWantedBy=default.target\n";
    launch.to_unit(host, unit_name(cx), head, tail)
}

impl<'a> Control<'a> {
    /// Takes control, and first undoes an interrupted change. This rocbake may get its turn before the recovery unit.
    pub(super) fn take_and_recover(cx: &'a Context) -> Result<Self> {
        let control = Self::take(cx)?;
        if cx.store.state()?.pending.is_some() {
            cx.progress
                .note("an earlier rocbake was interrupted, so the server is first put back");
            // A server that does not start is only a warning, since the user's command may be what fixes it.
            match control.undo().into_result() {
                Ok(()) => control.close_record()?,
                Err(error) if cx.store.state()?.pending.is_some() => return Err(error),
                Err(error) => cx.progress.warn(error.to_string()),
            }
        }
        Ok(control)
    }

    pub(super) fn start_recovery_unit(&self) -> Result<()> {
        let cx = self.cx;
        let unit = unit(cx);
        let start = || {
            if self.write(&unit.files(&cx.host).into())? {
                self.order(&["daemon-reload"])?;
            }
            self.enable(&unit.name)?;
            // Use `restart`: the unit may still be running for an earlier change, and be about to end.
            self.order(&["restart", &unit.name])
        };
        let started = start();
        if let Err(error) = &started
            && error.downcast::<ServiceError>().is_some()
            && installed_names(cx).is_empty()
        {
            Unit::remove_files(&cx.host, &unit.name, BOOT)?;
        }
        started
    }

    /// Failures are ignored, since the change or its undo is complete by now.
    pub(super) fn stop_recovery_unit(&self) {
        let name = unit_name(self.cx);
        if self.cx.host.var(INSIDE).is_none() {
            let _ = self.order(&["stop", &name]);
            // A rocbake that is stopped does not exit with 0, so systemd marks the unit as failed.
            let _ = self.order(&["reset-failed", &name]);
        }
    }

    /// Removes the recovery unit once the last service is gone.
    pub(super) fn remove_unneeded_recovery_unit(&self, changed: &BTreeSet<Name>) {
        let cx = self.cx;
        if !changed.is_empty() && installed_names(cx).is_empty() {
            let _ = Unit::remove_files(&cx.host, &unit_name(cx), BOOT);
            let _ = self.order(&["daemon-reload"]);
        }
    }
}
