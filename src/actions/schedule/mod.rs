//! A systemd user timer, or a cron line, that runs `rocbake nightly`.

mod command;
mod installed;

use std::path::PathBuf;

use jiff::civil::Time;

pub use command::{ScheduledVariant, require_a_model};
pub use installed::{Installed, builds_to_keep};

use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::Host;
use crate::base::store::remove;
use crate::base::types::text::quote_sh;
use crate::base::types::{Invalid, holds_a_secret};
use crate::deploy::systemd::{self, Launch, SystemctlError, Unit, own_program, systemctl};
use crate::server::models::CACHE_VARIABLES;

const SERVICE: &str = "rocbake-nightly.service";
const VERB: &str = "nightly";
const TIMER: &str = "rocbake-nightly.timer";
/// A night needs these to find the tools, and to reach the network as the user's shell does.
const PASSED_ON: [&str; 11] = [
    "PATH",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{failure}")]
#[diagnostic(help("the units are in {}; without systemd, `rocbake schedule --cron` prints a line for crontab", folder.display()))]
pub struct InstallError {
    failure: SystemctlError,
    folder: PathBuf,
}

impl Problem for InstallError {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// A timer has no working folder and no shell, so every path in this is absolute.
pub struct Schedule {
    at: Time,
    launch: Launch,
}

impl Schedule {
    /// `words` follow `rocbake nightly`. A variable that the `installed` timer has stays, whatever this shell says.
    pub fn new(cx: &Context, at: Time, words: Vec<String>, installed: Option<&Installed>) -> Self {
        let host = &cx.host;
        let mut env = vec![("XDG_CONFIG_HOME", host.config_home().display().to_string())];
        for name in PASSED_ON.into_iter().chain(CACHE_VARIABLES) {
            let before = installed
                .and_then(|timer| timer.variables.get(name))
                .map(String::as_str);
            if let Some(value) = before.or(host.var(name)) {
                env.push((name, value.to_owned()));
            }
        }
        let launch = Launch {
            store: cx.store.root().to_owned(),
            variables: env,
            command: [own_program(host), vec![VERB.to_owned()], words].concat(),
            has_lowest_priority: true,
            ..Launch::default()
        };
        Self { at, launch }
    }

    pub fn units(&self, host: &Host) -> [Unit; 2] {
        [self.service(host), self.timer()]
    }

    fn service(&self, host: &Host) -> Unit {
        let head = "[Unit]\nDescription=Rebuild and check llama.cpp\n\n[Service]\nType=oneshot\n";
        // By default systemd ends the whole night when the kernel kills one compiler.
        self.launch
            .to_unit(host, SERVICE.into(), head, "OOMPolicy=continue\n")
    }

    fn timer(&self) -> Unit {
        let time = self.at.strftime("%H:%M:00");
        // `Persistent` makes up for a night that was slept through.
        let text = format!(
            "[Unit]\nDescription=Rebuild and check llama.cpp every night\n\n\
             [Timer]\nOnCalendar=*-*-* {time}\nPersistent=true\nRandomizedDelaySec=10min\n\n\
             [Install]\nWantedBy=timers.target\n"
        );
        Unit::new(TIMER.into(), &text)
    }

    pub fn cron_line(&self) -> Result<String, Invalid> {
        let store = self.launch.store.to_string_lossy();
        let mut words = vec![format!("ROCBAKE_HOME={}", quote_for_cron(&store)?)];
        for (name, value) in self
            .launch
            .variables
            .iter()
            .filter(|(name, value)| !holds_a_secret(name, value))
        {
            words.push(format!("{name}={}", quote_for_cron(value)?));
        }
        words.push("nice -n 19".to_owned());
        for word in &self.launch.command {
            words.push(quote_for_cron(word)?);
        }
        Ok(format!(
            "{} {} * * * {}",
            self.at.minute(),
            self.at.hour(),
            words.join(" ")
        ))
    }

    /// The variables that hold a secret. The line for crontab is printed, so it leaves them out.
    pub fn secret_variables(&self) -> Vec<&'static str> {
        let variables = self.launch.variables.iter();
        variables
            .filter(|(name, value)| holds_a_secret(name, value))
            .map(|(name, _)| *name)
            .collect()
    }

    /// Installs and enables the timer. Returns whether its units have changed.
    pub fn install(&self, host: &Host) -> Result<bool> {
        let is_there = |unit: &Unit| {
            Unit::read(host, &unit.name).is_some_and(|old| old.files(host) == unit.files(host))
        };
        let was_in_place = self.units(host).iter().all(is_there);
        for unit in self.units(host) {
            unit.write(host)?;
        }
        let advise = |failure| InstallError {
            failure,
            folder: systemd::folder(host),
        };
        systemctl(host, &["daemon-reload"]).map_err(advise)?;
        systemctl(host, &["enable", "--now", TIMER]).map_err(advise)?;
        Ok(!was_in_place)
    }
}

/// To cron a bare `%` ends the command, and a backslash may take away the meaning of what follows it.
fn quote_for_cron(word: &str) -> Result<String, Invalid> {
    if word.contains(['\n', '\r']) {
        return Err(Invalid::new(word, "one line, as all in a crontab must be"));
    }
    if !word.contains(['%', '\\']) {
        return Ok(quote_sh(word));
    }
    let mut quoted = String::new();
    for c in word.chars() {
        match c {
            '\\' => quoted += r"\''",
            '\'' => quoted += r#"'"'"'"#,
            // Put the `\%` outside the quotes, so that the line means the same when it is typed into a shell.
            '%' => quoted += r"'\%'",
            c => quoted.push(c),
        }
    }
    Ok(format!("'{quoted}'"))
}

/// The timer as it is on this machine.
pub struct TimerState {
    pub units: Option<[Unit; 2]>,
    pub next_run: Result<Option<String>, SystemctlError>,
    pub needs_lingering: bool,
}

impl TimerState {
    pub fn of(host: &Host) -> Self {
        Self {
            units: installed(host),
            next_run: systemd::next_run(host, TIMER),
            needs_lingering: systemd::needs_lingering(host),
        }
    }
}

fn installed(host: &Host) -> Option<[Unit; 2]> {
    Some([Unit::read(host, SERVICE)?, Unit::read(host, TIMER)?])
}

pub fn is_installed(host: &Host) -> bool {
    installed(host).is_some()
}

/// Returns whether there was a timer.
pub fn uninstall(host: &Host) -> Result<bool> {
    let was_installed = is_installed(host);
    Unit::remove(host, &[TIMER, SERVICE], "timers.target")?;
    // systemd notes here when the timer last fired.
    remove(
        &host
            .data_home()
            .join(format!("systemd/timers/stamp-{TIMER}")),
    )?;
    Ok(was_installed)
}

/// Whether a timer is installed, and runs its nights in this store.
pub fn is_installed_for(cx: &Context) -> bool {
    Unit::read(&cx.host, SERVICE).is_some_and(|unit| unit.belongs_to(cx.store.root()))
}
