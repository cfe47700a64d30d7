//! The user's own systemd: its units, and `systemctl`.

mod launch;
mod state;
mod unit;

use std::process::{Command, Stdio};

pub use launch::{FIND_ROCBAKE, Launch, own_program};
pub use state::{ActiveState, Ending, UnitState, next_run, signal_in_words, unit_state};
pub use unit::{Unit, folder};

use crate::base::context::Context;
use crate::base::host::Host;
use crate::base::types::Sha256;

/// This error has no help text, since each command adds its own advice.
#[derive(Debug, thiserror::Error)]
#[error("`systemctl --user {arguments}` failed: {reason}")]
pub struct SystemctlError {
    arguments: String,
    reason: String,
}

/// Runs `systemctl --user`, and returns what it printed.
pub fn systemctl(host: &Host, arguments: &[&str]) -> Result<String, SystemctlError> {
    systemctl_with(host, Stdio::null(), arguments)
}

pub fn systemctl_with(
    host: &Host,
    stdin: Stdio,
    arguments: &[&str],
) -> Result<String, SystemctlError> {
    let failed = |reason: &str| SystemctlError {
        arguments: arguments.join(" "),
        reason: reason.trim().to_owned(),
    };
    let mut command = Command::new("systemctl");
    command.arg("--user").args(arguments).stdin(stdin);
    // cron and `su` do not set this variable. Without it, `systemctl` cannot reach systemd to see a running server.
    if host.var("XDG_RUNTIME_DIR").is_none() {
        let user = rustix::process::getuid().as_raw();
        command.env("XDG_RUNTIME_DIR", host.system(format!("/run/user/{user}")));
    }
    let output = command
        .output()
        .map_err(|error| failed(&error.to_string()))?;
    if !output.status.success() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The name of this store's helper unit, such as the watch. The dot avoids a clash, since no service's name has one.
pub fn name_of_own_unit(cx: &Context, kind: &str) -> String {
    let store = Sha256::of(cx.store.root().as_os_str().as_encoded_bytes());
    format!("rocbake-{kind}.{:.8}.service", store.prefix())
}

pub const HOW_TO_LINGER: &str =
    "rocbake stops at logout, so run: sudo loginctl enable-linger $USER";

/// Without lingering, a user's units run only while that user is logged in.
pub fn needs_lingering(host: &Host) -> bool {
    let Some(user) = host.var("USER").or(host.var("LOGNAME")) else {
        return true;
    };
    !host.system("/var/lib/systemd/linger").join(user).exists()
}

/// Turns lingering on, or else warns. Most distributions let a user do that for themselves.
pub fn see_to_lingering(cx: &Context) {
    if !needs_lingering(&cx.host) {
        return;
    }
    let asked = Command::new("loginctl")
        .args(["--no-ask-password", "enable-linger"])
        .output();
    if !asked.is_ok_and(|output| output.status.success()) {
        cx.progress.warn(HOW_TO_LINGER);
    }
}
