//! The user's own systemd: where its units lie, how words are quoted in them, and `systemctl`.

use std::path::PathBuf;
use std::process::Command;

use crate::host::Host;
use crate::store::write_privately;

pub struct Unit {
    pub name: &'static str,
    pub text: String,
}

impl Unit {
    pub fn read(host: &Host, name: &'static str) -> Option<Self> {
        let text = std::fs::read_to_string(folder(host).join(name)).ok()?;
        Some(Self { name, text })
    }

    /// A unit may hold a proxy's password or a server's key.
    pub fn write(&self, host: &Host) -> std::io::Result<()> {
        write_privately(&folder(host).join(self.name), &self.text)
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
