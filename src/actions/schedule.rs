//! A systemd user timer, or a cron line, that runs `rocbake nightly`.

use std::path::PathBuf;
use std::process::Command;

use jiff::civil::Time;

use crate::error::{Blame, Problem, Result};
use crate::host::Host;
use crate::model::text::{join, quote_sh};
use crate::store::{remove, write_atomically};

pub const SERVICE: &str = "rocbake-nightly.service";
pub const TIMER: &str = "rocbake-nightly.timer";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("`systemctl --user {arguments}` failed: {reason}")]
#[diagnostic(help("the units are in {}; without systemd, `rocbake schedule --cron` prints a line for crontab", folder.display()))]
pub struct SystemdError {
    arguments: String,
    reason: String,
    folder: PathBuf,
}

impl Problem for SystemdError {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// A timer has no working folder and no shell, so every path in this is absolute.
pub struct Schedule {
    pub at: Time,
    pub command: Vec<String>,
    pub env: Vec<(&'static str, String)>,
}

impl Schedule {
    /// Each unit's name and text.
    pub fn units(&self) -> [(&'static str, String); 2] {
        let quote = |text: &str| {
            format!(
                "\"{}\"",
                text.replace('\\', r"\\")
                    .replace('"', "\\\"")
                    .replace('\n', r"\n")
                    .replace('%', "%%")
            )
        };
        let env: String = self
            .env
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))))
            .collect();
        // systemd expands `$` in the arguments, and not in the program.
        let words = self.command.iter().enumerate().map(|(index, word)| {
            quote(&if index == 0 {
                word.clone()
            } else {
                word.replace('$', "$$")
            })
        });
        let service = format!(
            "[Unit]\nDescription=Rebuild and check llama.cpp\n\n[Service]\nType=oneshot\n{env}ExecStart={}\n\
             Nice=19\nCPUSchedulingPolicy=batch\nIOSchedulingClass=idle\n",
            join(words, " ")
        );
        // Persistent makes up for a night that was slept through; the delay lets the network come back first.
        let timer = format!(
            "[Unit]\nDescription=Rebuild and check llama.cpp every night\n\n[Timer]\nOnCalendar=*-*-* {}\n\
             Persistent=true\nRandomizedDelaySec=10min\n\n[Install]\nWantedBy=timers.target\n",
            self.at.strftime("%H:%M:00")
        );
        [(SERVICE, service), (TIMER, timer)]
    }

    pub fn cron_line(&self) -> String {
        let env = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={}", quote_sh(value)));
        let words = env
            .chain(["nice -n 19".to_owned()])
            .chain(self.command.iter().map(|word| quote_sh(word)));
        format!(
            "{} {} * * * {}",
            self.at.minute(),
            self.at.hour(),
            join(words, " ").replace('%', r"\%")
        )
    }

    pub fn install(&self, host: &Host) -> Result<()> {
        self.units()
            .iter()
            .try_for_each(|(name, text)| write_atomically(&folder(host).join(name), text))?;
        systemctl(host, &["daemon-reload"])?;
        systemctl(host, &["enable", "--now", TIMER]).map(drop)
    }
}

pub fn folder(host: &Host) -> PathBuf {
    host.config_home().join("systemd/user")
}

/// The units as they are on the disk.
pub fn installed(host: &Host) -> Option<[(&'static str, String); 2]> {
    let read = |name| Some((name, std::fs::read_to_string(folder(host).join(name)).ok()?));
    Some([read(SERVICE)?, read(TIMER)?])
}

pub fn uninstall(host: &Host) -> Result<()> {
    // Where systemd does not answer, it runs no timer either.
    let _ = systemctl(host, &["disable", "--now", TIMER]);
    let enabling_link = format!("timers.target.wants/{TIMER}");
    [SERVICE, TIMER, &enabling_link]
        .iter()
        .try_for_each(|name| remove(&folder(host).join(name)))?;
    let _ = systemctl(host, &["daemon-reload"]);
    Ok(())
}

pub fn next_run(host: &Host) -> Option<String> {
    systemctl(
        host,
        &[
            "show",
            "--value",
            "--property=NextElapseUSecRealtime",
            TIMER,
        ],
    )
    .ok()
    .filter(|time| !time.is_empty())
}

/// Without lingering, a user's timers run only while that user is logged in.
pub fn needs_lingering(host: &Host) -> bool {
    let user = host.var("USER").or(host.var("LOGNAME"));
    user.is_none_or(|user| !host.system("/var/lib/systemd/linger").join(user).exists())
}

fn systemctl(host: &Host, arguments: &[&str]) -> Result<String> {
    let failed = |reason: &str| SystemdError {
        arguments: arguments.join(" "),
        reason: reason.trim().into(),
        folder: folder(host),
    };
    let output = Command::new("systemctl")
        .arg("--user")
        .args(arguments)
        .output()
        .map_err(|error| failed(&error.to_string()))?;
    if !output.status.success() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
