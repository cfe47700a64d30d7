//! The user's own systemd: where its units lie, how words are quoted in them, and `systemctl`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::context::Context;
use crate::host::Host;
use crate::store::{remove, write_privately};

pub struct Unit {
    pub name: String,
    pub text: String,
}

impl Unit {
    pub fn read(host: &Host, name: &str) -> Option<Self> {
        let text = std::fs::read_to_string(folder(host).join(name)).ok()?;
        Some(Self {
            name: name.to_owned(),
            text,
        })
    }

    /// A unit may hold a proxy's password or a server's key.
    pub fn write(&self, host: &Host) -> std::io::Result<()> {
        write_privately(&folder(host).join(&self.name), &self.text)
    }

    /// Stops a unit and takes its file away, with the link by which `target` wants it.
    pub fn remove(host: &Host, name: &str, target: &str) -> std::io::Result<()> {
        // Where systemd does not answer, it runs nothing either.
        let _ = systemctl(&["disable", "--now", name]);
        remove(&folder(host).join(format!("{target}.wants/{name}")))?;
        remove(&folder(host).join(name))?;
        let _ = systemctl(&["daemon-reload"]);
        let _ = systemctl(&["reset-failed", name]);
        Ok(())
    }
}

/// Each command adds its own advice to this.
#[derive(Debug, thiserror::Error)]
#[error("`systemctl --user {arguments}` failed: {reason}")]
pub struct SystemctlError {
    arguments: String,
    reason: String,
}

/// Runs `systemctl --user`, and returns what it printed.
pub fn systemctl(arguments: &[&str]) -> Result<String, SystemctlError> {
    let failed = |reason: &str| SystemctlError {
        arguments: arguments.join(" "),
        reason: reason.trim().to_owned(),
    };
    let output = Command::new("systemctl")
        .arg("--user")
        .args(arguments)
        .output()
        .map_err(|error| failed(&error.to_string()))?;
    if !output.status.success() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn folder(host: &Host) -> PathBuf {
    host.config_home().join("systemd/user")
}

/// Without lingering, a user's units run only while that user is logged in.
pub fn needs_lingering(host: &Host) -> bool {
    let Some(user) = host.var("USER").or(host.var("LOGNAME")) else {
        return true;
    };
    !host.system("/var/lib/systemd/linger").join(user).exists()
}

/// Most distributions let a user turn lingering on for themselves.
pub fn see_to_lingering(cx: &Context) {
    if !needs_lingering(&cx.host) {
        return;
    }
    let asked = Command::new("loginctl")
        .args(["--no-ask-password", "enable-linger"])
        .output();
    if !asked.is_ok_and(|output| output.status.success()) {
        cx.progress.warn(
            "this runs only while you are logged in; to change that, run: sudo loginctl enable-linger $USER",
        );
    }
}

/// systemd's word for what a unit is doing, such as `active` or `failed`.
pub fn active_state(unit: &str) -> String {
    systemctl(&["show", "--value", "--property=ActiveState", unit]).unwrap_or_default()
}

/// A setting whose value is one path, which systemd takes without quotes.
pub fn path_line(setting: &str, path: &Path) -> String {
    let path = path.to_string_lossy().replace('%', "%%");
    format!("{setting}{}\n", path.replace(char::is_control, "?"))
}

pub fn environment_line(name: &str, value: &str) -> String {
    format!("Environment={}\n", quote(&format!("{name}={value}")))
}

pub fn exec_start_line(program: &str, arguments: &[String]) -> String {
    let mut words = vec![quote(program)];
    // systemd expands `$` in the arguments, and not in the program.
    for argument in arguments {
        words.push(quote(&argument.replace('$', "$$")));
    }
    format!("ExecStart={}\n", words.join(" "))
}

fn quote(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
        .replace('\r', r"\r")
        .replace('%', "%%");
    format!("\"{escaped}\"")
}
