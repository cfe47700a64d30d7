//! The unit that runs `rocbake watch`. Each store has one such unit, for all its services.

use super::control::{BOOT, Control};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::State;
use crate::deploy::systemd::{self, ActiveState, Launch, Unit, name_of_own_unit, own_program};

/// This variable is set for the rocbake inside the watch's unit, which must not stop its own unit.
const INSIDE: &str = "ROCBAKE_WATCHING";

fn unit_name(cx: &Context) -> String {
    name_of_own_unit(cx, "watch")
}

pub fn is_watch_running(cx: &Context) -> Result<bool, systemd::SystemctlError> {
    let state = systemd::unit_state(&cx.host, &unit_name(cx))?.active;
    Ok(matches!(
        state,
        ActiveState::Active | ActiveState::Activating
    ))
}

fn unit(cx: &Context) -> Unit {
    let host = &cx.host;
    let mut variables = vec![
        ("XDG_CONFIG_HOME", host.config_home().display().to_string()),
        (INSIDE, "1".to_owned()),
    ];
    // Pass on PATH, so that the `on_failure` hook finds the same programs as it does under the nightly timer.
    variables.extend(host.var("PATH").map(|path| ("PATH", path.to_owned())));
    let launch = Launch {
        store: cx.store.root().to_owned(),
        variables,
        command: [own_program(host), vec!["watch".to_owned()]].concat(),
        ..Launch::default()
    };
    let head = "[Unit]\nDescription=Bring llama-server back if it gets stuck\n\
                StartLimitIntervalSec=0\n\n[Service]\n";
    // The watch exits on purpose to start afresh, so systemd always restarts it.
    // The exceptions are a rocbake that is too old for the command (exit code 2) or is gone (127).
    let tail = "Restart=always\nRestartSec=2\nRestartPreventExitStatus=2 127\n\n\
                [Install]\nWantedBy=default.target\n";
    launch.to_unit(host, unit_name(cx), head, tail)
}

impl Control<'_> {
    /// Starts the watch if config.toml asks for it and a service exists. Otherwise removes the watch.
    pub(super) fn see_to_the_watch(&self, state: &State) {
        let cx = self.cx;
        if cx.host.var(INSIDE).is_some() {
            return;
        }
        let outcome = if cx.config.service.watch && !state.services.is_empty() {
            self.start_the_watch()
        } else {
            self.remove_the_watch()
        };
        if let Err(error) = outcome {
            cx.progress.warn(format!(
                "the watch over the server could not be changed: {error}"
            ));
        }
    }

    fn start_the_watch(&self) -> Result<()> {
        let cx = self.cx;
        let unit = unit(cx);
        // Compare only the command. PATH differs from shell to shell, which is no reason to rewrite the unit.
        let command = |unit: &Unit| Launch::read(unit).0;
        let installed = Unit::read(&cx.host, &unit.name);
        let is_new = installed.as_ref().map(command) != Some(command(&unit));
        if is_new {
            self.write(&unit.files(&cx.host).into())?;
            self.order(&["daemon-reload"])?;
        }
        self.enable(&unit.name)?;
        if is_new || !is_watch_running(cx).unwrap_or(false) {
            self.order(&["restart", &unit.name])?;
        }
        Ok(())
    }

    fn remove_the_watch(&self) -> Result<()> {
        let name = unit_name(self.cx);
        if Unit::read(&self.cx.host, &name).is_none() {
            return Ok(());
        }
        Unit::remove(&self.cx.host, &[&name], BOOT)
    }
}
